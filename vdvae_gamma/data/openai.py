"""The ImageNet and FFHQ files that VDVAE's set-up scripts leave, with its splits."""

from pathlib import Path

import numpy as np

from vdvae_gamma.data.images import Images, Splits, hold_out
from vdvae_gamma.data.pictures import PictureFiles, mapped_array
from vdvae_gamma.errors import UserError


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
    train, valid = (_pictures(folder / part / "0") for part in ("train", "valid"))
    return Splits(train, valid, valid)


def _mapped(path: Path, script: str) -> np.ndarray:
    if not path.exists():
        raise _missing(path, script)
    return mapped_array(path)


def _pictures(folder: Path) -> Images:
    if not len(files := PictureFiles(folder)):
        raise _missing(folder / "*.png", "setup_ffhq1024.sh")
    return Images.of(files)


def _missing(path: Path, script: str) -> UserError:
    return UserError(f"there is no {path.resolve()}: make it with VDVAE's {script}, or set --data_root")
