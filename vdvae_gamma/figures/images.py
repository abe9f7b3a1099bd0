"""Writes batches of uint8 images as a grid, an array or a folder."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path

import imageio.v3 as iio
import numpy as np

from vdvae_gamma.data.images import write_rows
from vdvae_gamma.errors import UserError
from vdvae_gamma.files import replacing

_SMALLEST_TILE = 24  # Pixels. In a grid, smaller images are enlarged and set apart.

Batches = Iterable[np.ndarray]


def writer_for(path: Path) -> Callable[[Batches, int], None]:
    """Check the destination before any work. The result takes the batches and their total length."""
    writers = {".png": _write_grid, ".npy": _write_array, "": _write_folder}
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix not in writers:
        raise UserError(f"--out must be a .png, an .npy or a folder, not {path}")
    if not suffix and path.exists() and (path.is_file() or any(path.iterdir())):
        raise UserError(f"{path} is in use: --out needs a new or empty folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    return partial(writers[suffix], path)


def _write_grid(path: Path, batches: Batches, n: int) -> None:
    write_picture(path, tile(np.concatenate(list(batches)), columns=math.ceil(math.sqrt(n))))


def _write_array(path: Path, batches: Batches, n: int) -> None:
    write_rows(path, chain.from_iterable(batches), n)


def _write_folder(path: Path, batches: Batches, n: int) -> None:
    path.mkdir(exist_ok=True)
    for index, image in enumerate(chain.from_iterable(batches)):
        _encode(path / f"{index:0{len(str(n - 1))}}.png", image)


def grid_rows(layers: int, reconstructions: int, samples: int) -> tuple[list[int], list[float]]:
    """The depths and the temperatures of a training grid's rows."""
    depths = [math.ceil(layers * row / reconstructions) for row in range(1, reconstructions + 1)]
    return depths, [1 - row / 10 for row in range(samples)]


def tile(images: np.ndarray, columns: int) -> np.ndarray:
    """One picture from [N, H, W, C]. A last short row is filled with black."""
    zoom = math.ceil(_SMALLEST_TILE / images.shape[1])
    if zoom > 1:
        images = np.pad(images, [(0, 0), (2, 2), (2, 2), (0, 0)]).repeat(zoom, axis=1).repeat(zoom, axis=2)
    images = np.pad(images, [(0, -len(images) % columns), (0, 0), (0, 0), (0, 0)])
    _, height, width, channels = images.shape
    return images.reshape(-1, columns, height, width, channels).swapaxes(1, 2).reshape(-1, columns * width, channels)


def write_picture(path: Path, picture: np.ndarray) -> None:
    with replacing(path) as temporary:
        _encode(temporary, picture)


def _encode(path: Path, picture: np.ndarray) -> None:
    iio.imwrite(path, picture[..., 0] if picture.shape[-1] == 1 else picture, plugin="pillow", extension=".png")
