"""A split of images. It names rows of an array and copies only what a batch asks for."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from vdvae_gamma.errors import UserError
from vdvae_gamma.files import replacing
from vdvae_gamma.hps import Hyperparams


class Pixels(Protocol):
    """An array, a memory map, or anything else that gives uint8 [N, H, W, C] for N row numbers."""

    def __len__(self) -> int: ...
    def __getitem__(self, rows: Any, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Images:
    pixels: Pixels
    rows: np.ndarray
    noun = "images"

    @classmethod
    def of(cls, pixels: Pixels) -> Self:
        return cls(pixels, np.arange(len(pixels)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: Any) -> np.ndarray:
        return np.ascontiguousarray(self.pixels[self.rows[indices]])

    def first(self, n: int | None) -> Self:
        return type(self)(self.pixels, self.rows[:n])

    def check_fit(self, H: Hyperparams) -> None:
        if not len(self):
            raise UserError(f"that split of {H.dataset} has no images: see --split")
        example = self[:1]
        if example.shape[1:] != H.image_shape or example.dtype != np.uint8:
            raise UserError(
                f"{H.dataset} has {example.dtype} images of shape {example.shape[1:]}, "
                f"and the model takes uint8 of shape {H.image_shape}"
            )


class Splits(NamedTuple):
    train: Images
    valid: Images
    test: Images


def hold_out(pixels: Pixels, n: int, seed: int, from_end: bool = False) -> tuple[Images, Images]:
    """Training and validation images, by the permutation that VDVAE uses. A smaller file gives a tenth."""
    order = np.random.RandomState(seed).permutation(len(pixels))
    n = n if len(order) > n else max(1, len(order) // 10)
    train, valid = (order[:-n], order[-n:]) if from_end else (order[n:], order[:n])
    return Images(pixels, train), Images(pixels, valid)


def write_rows(path: Path, rows: Iterable[np.ndarray], n: int) -> None:
    """Write `n` images as one .npy array, holding only one at a time."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        index = -1
        for index, row in enumerate(rows):
            if index == 0:
                header = {"descr": row.dtype.str, "fortran_order": False, "shape": (n, *row.shape)}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(row.tobytes())
        if index + 1 != n:
            raise ValueError(f"there are {index + 1:,} images, and not {n:,}")
