"""The user's own pictures, in a folder, a zip or an array: their names in order, and each one on demand."""

import math
import shutil
import sys
import tempfile
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from io import BytesIO
from itertools import filterfalse
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from vdvae_gamma.data import decoding
from vdvae_gamma.data.pictures import mapped_array
from vdvae_gamma.errors import UserError, first_line, reading
from vdvae_gamma.files import MAX_FILE_BYTES, files_below, is_clutter, open_archive
from vdvae_gamma.workers import Workers, cores

_MOST_NAMED, _MOST_THREADS = 20, 16
_LUMA = np.array([77, 150, 29], np.uint16)  # Out of 256, so grey stays exact.


class Album(ABC):
    names: list[str]
    others: Sequence[str] = ()  # Files that are no pictures.

    def mention_others(self) -> None:
        if n := len(self.others):
            print(f"left out {n:,} other file{'s' * (n > 1)}, such as {self.others[0]!r}", file=sys.stderr)

    def __len__(self) -> int:
        return len(self.names)

    @abstractmethod
    def open(self, row: int) -> Image.Image: ...

    def each(self, read: Callable[[Image.Image], Any], rows: Sequence[int]) -> list[Any]:
        """On all cores. The result for an unreadable picture is its error."""

        def attempt(row: int) -> Any:
            try:
                with self.open(row) as picture:
                    return read(picture)
            except Exception as error:
                return UserError(f"{self.names[row]!r} ({first_line(error)})")

        with ThreadPoolExecutor(threads := min(cores(), _MOST_THREADS)) as pool:
            return Workers(threads, pool).map(lambda task, _: attempt(rows[task]), len(rows))


def refuse_unreadable(results: Iterable[Any]) -> None:
    if errors := [str(result) for result in results if isinstance(result, UserError)]:
        more = f"; and {len(errors) - _MOST_NAMED:,} more" * (len(errors) > _MOST_NAMED)
        raise UserError(f"convert or remove the pictures that cannot be read: {'; '.join(errors[:_MOST_NAMED])}{more}")


class Files(Album):
    def __init__(self, source: Path, names: Iterable[str], opener: Callable[[str], Path | IO[bytes]]) -> None:
        ordered = sorted(names, key=lambda name: name.split("/"))
        self.opener, self.names = opener, list(filter(decoding.is_picture, ordered))
        self.others = list(filterfalse(decoding.is_picture, ordered))
        if not self.names:
            raise UserError(f"{source} holds no pictures")

    def open(self, row: int) -> Image.Image:
        return decoding.open_picture(self.opener(self.names[row]))


class Array(Album):
    """[N, H, W], with 1, 3 or 4 channels last or first, or flattened squares [N, H·W]."""

    def __init__(self, array: np.ndarray) -> None:
        if array.ndim == 2 and (side := math.isqrt(array.shape[1])) ** 2 == array.shape[1]:
            array = array.reshape(len(array), side, side)
        if array.ndim == 4 and array.shape[3] not in (1, 3, 4):
            array = np.moveaxis(array, 1, 3)
        array = array[..., 0] if array.shape[3:] == (1,) else array
        if array.ndim < 3 or array.shape[3:] not in ((), (3,), (4,)) or min(array.shape[1:3]) < 4 or not len(array):
            raise ValueError(f"it has shape {array.shape}, and not [images, height, width], with or without channels")
        if array.dtype.kind not in "buif" or math.prod(array.shape[1:3]) > decoding.MAX_PIXELS:
            raise ValueError(f"it holds {array.dtype}, and pictures are up to {decoding.MAX_PIXELS:,} real numbers")
        self.ends = decoding.value_range(array)
        self.array, self.names = array, list(map(str, range(len(array))))

    def open(self, row: int) -> Image.Image:
        return Image.fromarray(decoding.to_bytes(self.array[row], self.ends))


def open_album(path: Path, member: str | None = None) -> Album:
    """`member` names an array in an .npz."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise UserError(f"there are no pictures at {path}")
    if path.is_dir():
        return Files(path, files_below(path), path.joinpath)
    with reading(path, "pictures"):
        if suffix in (".npy", ".npz"):
            return Array(mapped_array(path) if suffix == ".npy" else _unpacked_array(path, member))
        if suffix != ".zip":
            return Files(path, [path.name], lambda name: path)
        archive = open_archive(path)
        members = {each.filename.replace("\\", "/"): each for each in archive.infolist() if not each.is_dir()}

    def unpack(name: str) -> BytesIO:
        if members[name].file_size > MAX_FILE_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_FILE_BYTES:,} bytes")
        with archive.open(members[name]) as file:
            return BytesIO(file.read(members[name].file_size))

    return Files(path, (name for name in members if not any(map(is_clutter, name.split("/")))), unpack)


def _unpacked_array(path: Path, member: str | None) -> np.ndarray:
    """Mapped from a temporary file, so it need not fit in memory."""
    with open_archive(path) as archive:
        shapes = {name.removesuffix(".npy"): _shape(archive, name) for name in archive.namelist()}
        most_axes = min(3, max(map(len, shapes.values())))
        likely = [name for name, shape in shapes.items() if len(shape) >= most_axes]
        if member not in shapes and (member or len(likely) != 1):
            raise UserError(f"{path} has the arrays {', '.join(likely)}: name one with --column")
        with tempfile.NamedTemporaryFile() as copy, archive.open(f"{member or likely[0]}.npy") as file:
            shutil.copyfileobj(file, copy)
            copy.flush()
            return np.lib.format.open_memmap(copy.name, mode="r")


def _shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(name) as file:
        np.lib.format.read_magic(file)
        return np.lib.format.read_array_header_1_0(file)[0]


def with_channels(rgb: np.ndarray, channels: int) -> np.ndarray:
    return rgb if channels == 3 else (rgb @ _LUMA >> 8).astype(np.uint8)[..., None]


@dataclass(frozen=True)
class Decoded:
    """An album as a model's `Pixels`, without a cache."""

    album: Album
    side: int
    channels: int

    def __len__(self) -> int:
        return len(self.album)

    def __getitem__(self, rows: Any) -> np.ndarray:
        refuse_unreadable(pictures := self.album.each(lambda picture: decoding.rgb(picture, self.side), rows))
        return with_channels(np.stack(pictures), self.channels)
