"""Images that are taken as they are, for FID and FFHQ: picture files of one size, or one NumPy array."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from vdvae_gamma.data import decoding
from vdvae_gamma.data.images import Images
from vdvae_gamma.errors import UserError, reading
from vdvae_gamma.files import files_below


class PictureFiles:
    """The pictures in and below a folder, in sorted order, decoded to RGB when asked for."""

    def __init__(self, folder: Path) -> None:
        self.paths = [folder / name for name in files_below(folder) if decoding.is_picture(name)]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Sequence[int]) -> np.ndarray:
        pictures = [_decode(self.paths[row]) for row in rows]
        for row, picture in zip(rows, pictures, strict=True):
            if picture.shape != self._shape:
                raise UserError(f"{self.paths[row]} differs in size from {self.paths[0]}")
        return np.stack(pictures)

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return _decode(self.paths[0]).shape


def _decode(path: Path) -> np.ndarray:
    with reading(path, "a picture"), decoding.open_picture(path) as picture:
        return decoding.rgb(picture)


def mapped_array(path: Path) -> np.ndarray:
    """Ranks on one machine share a memory map's pages, and read only those that they use."""
    with reading(path, "a NumPy array"):
        return np.lib.format.open_memmap(path, mode="r")


def read_pictures(path: Path) -> Images:
    """A folder of pictures, or an .npy of uint8 [N, H, W] or [N, H, W, 1 or 3]."""
    if path.is_dir():
        if not len(files := PictureFiles(path)):
            raise UserError(f"{path} holds no pictures")
        return Images.of(files)
    array = mapped_array(path)
    pixels = array[..., None] if array.ndim == 3 else array
    if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[-1] not in (1, 3):
        raise UserError(f"{path} holds {array.dtype} of shape {array.shape}, not uint8 images with channels last")
    return Images.of(pixels)
