"""CelebA at 64×64 by NVAE's recipe, decoded once into arrays that are then memory-mapped."""

import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from PIL import Image
from tqdm import tqdm

from vdvae_gamma.data.download import preparing
from vdvae_gamma.data.images import Images, Splits, write_rows
from vdvae_gamma.errors import UserError, reading

_ORIGINAL_SHAPE = (218, 178, 3)
_CROP_BOX = (15, 40, 163, 188)
_SIZE = 64


def read(root: Path) -> Splits:
    splits = []
    for partition, name in enumerate(Splits._fields):
        cache = root / f"celeba64-v1-{name}.npy"
        if not cache.exists():
            names = _read_partitions(_find(root, "list_eval_partition.txt", "list_eval_partition.csv"))
            with preparing(cache):
                if not cache.exists():
                    _write_cache(cache, names[partition], root)
        with reading(cache, "a NumPy array"):
            splits.append(Images.of(np.load(cache, mmap_mode="r")))
    return Splits(*splits)


def _find(root: Path, *names: str) -> Path:
    for path in (root / folder / name for folder in ("", "celeba", "CelebA") for name in names):
        if path.exists():
            return path
    raise UserError(
        "CelebA must be downloaded by hand: put img_align_celeba (zip or folder) and list_eval_partition.txt "
        f"in {root.resolve()}, or set --data_root. {names[0]} is missing"
    )


def _read_partitions(path: Path) -> list[list[str]]:
    """File names for training, validation and test. Lines that name no picture are headers."""
    partitions: list[list[str]] = [[], [], []]
    with reading(path, "CelebA's partition list"):
        for number, line in enumerate(path.read_text(encoding="utf-8-sig").lower().splitlines(), start=1):
            cells = re.findall(r"[\w.+-]+", line, re.ASCII)
            if names := [cell for cell in cells if cell.endswith(".jpg")]:
                numbers = [float(cell) for cell in cells if re.fullmatch(r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?", cell)]
                if len(names) > 1 or numbers not in ([0], [1], [2]):
                    raise ValueError(f"line {number} is not one file name and one of 0, 1 and 2: {line[:60]!r}")
                partitions[int(numbers[0])] += names
        if not all(partitions):
            raise ValueError("it must list .jpg files in each of the partitions 0, 1 and 2")
    return [sorted(set(names)) for names in partitions]


@contextmanager
def _pictures(source: Path) -> Iterator[Callable[[str], bytes]]:
    """Read pictures by name from a zip or a folder, at any depth: Kaggle's copy doubles the folder."""
    if source.is_dir():
        paths = {path.name.lower(): path for path in source.rglob("*")}
        yield lambda name: paths[name].read_bytes()
        return
    with reading(source, "a zip archive"):
        archive = zipfile.ZipFile(source)
    with archive:
        members = {member.rpartition("/")[2].lower(): member for member in archive.namelist()}
        yield lambda name: archive.read(members[name])


def _write_cache(cache: Path, names: list[str], root: Path) -> None:
    source = _find(root, "img_align_celeba", "img_align_celeba.zip")
    print(f"preparing {cache} from {len(names):,} pictures", file=sys.stderr, flush=True)
    with _pictures(source) as content_of, ThreadPoolExecutor() as pool:

        def shrink(name: str) -> np.ndarray:
            with reading(source / name, "an aligned CelebA picture"):
                try:
                    picture = iio.imread(content_of(name), plugin="pillow", mode="RGB")
                except KeyError:
                    raise ValueError("it is missing") from None
                if picture.shape != _ORIGINAL_SHAPE:
                    raise ValueError(f"it is {picture.shape[1]}×{picture.shape[0]}, not 178×218")
            face = Image.fromarray(picture).crop(_CROP_BOX)
            return np.asarray(face.resize((_SIZE, _SIZE), Image.Resampling.BILINEAR))

        write_rows(cache, tqdm(pool.map(shrink, names), total=len(names), disable=None, leave=False), len(names))
