"""Data sets that hold one 64×64 image for every combination of some known factors."""

import math
import sys
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from vdvae_gamma.data.download import Download, preparing
from vdvae_gamma.data.images import Images, Pixels, Splits, write_rows
from vdvae_gamma.data.sprites import SPRITE_FACTORS, Sprites
from vdvae_gamma.errors import reading

SIDE = 64
SHAPES3D_FACTORS = {"floor hue": 10, "wall hue": 10, "object hue": 10, "size": 8, "shape": 4, "azimuth": 15}
CARS3D_FACTORS = {"elevation": 4, "azimuth": 24, "car": 183}

DSPRITES = Download(
    "https://github.com/deepmind/dsprites-dataset/raw/master/dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz",
    "git",
    "d98996d3f8ee1550e06b9d4ed78d0beb478910d5",
)
SHAPES3D = Download(
    "https://storage.googleapis.com/3d-shapes/3dshapes.h5",
    "sha256",
    "0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785",
)
CARS3D = Download(
    "http://www.scottreed.info/files/nips2015-analogy-data.tar.gz", "md5", "4e866a7919c1beedf53964e6f7a23686"
)

_WATCHED_IMAGES = 1000


class Grid(NamedTuple):
    """An image's row is the row-major index of its factors' values."""

    pixels: Pixels
    factors: dict[str, int]  # How many values each has, the slowest-varying first.

    @property
    def sizes(self) -> list[int]:
        return list(self.factors.values())

    def splits(self) -> Splits:
        """The protocol trains on every image. Validation watches a sample of them, and there is no test split."""
        images = Images(self.pixels, np.random.default_rng(0).permutation(len(self.pixels)))
        return Splits(images, images.first(_WATCHED_IMAGES), images.first(0))


@dataclass(frozen=True)
class _Unpacked:
    bits: np.ndarray

    def __len__(self) -> int:
        return len(self.bits)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return 255 * np.unpackbits(self.bits[rows], axis=-1)[..., None]


def _cached(
    cache: Path, source: Callable[[], Path], rows: Callable[[Path], Iterator[np.ndarray]], n: int
) -> np.ndarray:
    if not cache.exists():
        path = source()
        with preparing(cache), reading(path, "the published data set"):
            if not cache.exists():
                print(f"preparing {cache}", file=sys.stderr, flush=True)
                write_rows(cache, rows(path), n)
    with reading(cache, "a NumPy array"):
        return np.load(cache, mmap_mode="r")


def _expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise ValueError(f"{what} should be {wanted}, not {found}")


def read_dsprites(root: Path) -> Grid:
    """Cached at one bit a pixel. The file's pickled `metadata` is never opened."""
    n = math.prod(SPRITE_FACTORS.values())

    def rows(path: Path) -> Iterator[np.ndarray]:
        with zipfile.ZipFile(path) as archive, archive.open("imgs.npy") as file:
            np.lib.format.read_magic(file)
            shape, by_column, kind = np.lib.format.read_array_header_1_0(file)
            _expect((shape, by_column, kind.name), ((n, SIDE, SIDE), False, "uint8"), "the layout of imgs")
            while block := file.read(1024 * SIDE**2):
                yield from np.packbits(np.frombuffer(block, np.uint8)).reshape(-1, SIDE, SIDE // 8)

    name = DSPRITES.url.rpartition("/")[2]
    bits = _cached(root / "dsprites-v1.npy", lambda: DSPRITES.to(root / name), rows, n)
    return Grid(_Unpacked(bits), SPRITE_FACTORS)


def read_shapes3d(root: Path) -> Grid:
    n = math.prod(SHAPES3D_FACTORS.values())

    def rows(path: Path) -> Iterator[np.ndarray]:
        import h5py

        with h5py.File(path) as file:
            images = file["images"]
            _expect((images.shape, images.dtype.name), ((n, SIDE, SIDE, 3), "uint8"), "the layout of images")
            step = images.chunks[0] if images.chunks else 1024  # So that each chunk is inflated once.
            for start in range(0, n, step):
                yield from images[start : start + step]

    return Grid(_cached(root / "shapes3d-v1.npy", lambda: SHAPES3D.to(root / "3dshapes.h5"), rows, n), SHAPES3D_FACTORS)


def read_cars3d(root: Path) -> Grid:
    """Cached car by car, in the order of their names."""
    elevations, azimuths, cars = CARS3D_FACTORS.values()

    def source() -> Path:
        folders = (folder for folder in (root / "cars", root / "data/cars") if folder.is_dir())
        return next(folders, None) or CARS3D.to(root / "nips2015-analogy-data.tar.gz")

    def rows(path: Path) -> Iterator[np.ndarray]:
        from scipy.io import loadmat

        files = _car_files(path)
        _expect(len(files), cars, "the number of cars")
        for name in sorted(files):
            views = loadmat(files[name], variable_names=["im"])["im"]
            _expect((views.shape[2:], views.dtype.name), ((3, azimuths, elevations), "uint8"), f"the views of {name}")
            for view in views.transpose(4, 3, 0, 1, 2).reshape(-1, *views.shape[:3]):
                yield np.asarray(Image.fromarray(view).resize((SIDE, SIDE), Image.Resampling.LANCZOS))

    by_car = _cached(root / "cars3d-v1.npy", source, rows, elevations * azimuths * cars)
    return Grid(Images(by_car, np.arange(len(by_car)).reshape(cars, -1).T.ravel()), CARS3D_FACTORS)


def _car_files(path: Path) -> dict[str, Path | BytesIO]:
    if path.is_dir():
        return {file.name: file for file in path.glob("[!.]*.mat")}
    with tarfile.open(path, "r|*") as archive:
        return {
            member.name: BytesIO(file.read())
            for member in archive
            if PurePosixPath(member.name).match("cars/[!.]*.mat") and (file := archive.extractfile(member))
        }


GRIDS: dict[str, Callable[[Path], Grid]] = {
    "cars3d": read_cars3d,
    "dsprites": read_dsprites,
    "shapes3d": read_shapes3d,
    "sprites": lambda root: Grid(Sprites(), SPRITE_FACTORS),
}
