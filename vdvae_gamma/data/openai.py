"""The ImageNet and FFHQ files that VDVAE's set-up scripts leave, with its splits."""

from collections.abc import Sequence
from pathlib import Path

import imageio.v3 as iio
import numpy as np

from vdvae_gamma.data.images import Images, Splits, hold_out
from vdvae_gamma.errors import UserError, reading


def read_imagenet32(root: Path) -> Splits:
    return _read_imagenet(root, "imagenet32")


def read_imagenet64(root: Path) -> Splits:
    return _read_imagenet(root, "imagenet64")


def _read_imagenet(root: Path, name: str) -> Splits:
    train, test = (_mapped(root / f"{name}-{part}.npy", "setup_imagenet.sh") for part in ("train", "valid"))
    return Splits(*hold_out(train, 5000, seed=42, from_end=True), Images.of(test))


def read_ffhq256(root: Path) -> Splits:
    train, valid = hold_out(_mapped(root / "ffhq-256.npy", "setup_ffhq256.sh"), 7000, seed=5, from_end=True)
    return Splits(train, valid, valid)


def read_ffhq1024(root: Path) -> Splits:
    # VDVAE's script leaves train/ in the folder that it is given, and its reader looks one level down.
    folder = root if (root / "train" / "0").is_dir() else root / "ffhq1024"
    train, valid = (Images.of(_PictureFiles(folder / part / "0")) for part in ("train", "valid"))
    return Splits(train, valid, valid)


def _mapped(path: Path, script: str) -> np.ndarray:
    """Ranks on one machine share a memory map's pages, and read only those that they use."""
    if not path.exists():
        raise _missing(path, script)
    with reading(path, "a NumPy array"):
        return np.load(path, mmap_mode="r")


class _PictureFiles:
    def __init__(self, folder: Path) -> None:
        self.paths = sorted(folder.glob("[!.]*.[pP][nN][gG]"))
        if not self.paths:
            raise _missing(folder / "*.png", "setup_ffhq1024.sh")

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Sequence[int]) -> np.ndarray:
        pictures: list[np.ndarray] = []
        for row in rows:
            with reading(self.paths[row], "a picture"):
                pictures.append(iio.imread(self.paths[row], plugin="pillow", mode="RGB"))
        return np.stack(pictures)


def _missing(path: Path, script: str) -> UserError:
    return UserError(f"there is no {path.resolve()}: make it with VDVAE's {script}, or set --data_root")
