"""The user's own pictures as a data set: decoded once into a cache, split, and surveyed."""

import hashlib
import math
import os
import statistics
import sys
import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from vdvae_gamma.data import decoding
from vdvae_gamma.data.albums import Album, open_album, refuse_unreadable, with_channels
from vdvae_gamma.data.download import preparing
from vdvae_gamma.data.images import Images, Splits, write_rows
from vdvae_gamma.errors import UserError, reading

_MOST_VALIDATED, _SIZES_SAMPLED = 1000, 200
_BYTES_A_BLOCK = 2**23


class OwnPictures:
    def __init__(self, path: Path, member: str | None = None) -> None:
        self.path, self.member = path.resolve(), member

    @cached_property
    def _album(self) -> Album:
        return open_album(self.path, self.member)

    def typical_side(self) -> int:
        """The median shorter side, of an even sample."""
        album = self._album
        rows = range(0, len(album), max(1, len(album) // _SIZES_SAMPLED))
        sides = album.each(lambda picture: min(picture.size), rows)
        return statistics.median_low([side for side in sides if isinstance(side, int)] or [8])

    def splits(self, side: int, channels: int) -> Splits:
        """A tenth, or 1,000, is held out by the hash of its names, which adding pictures hardly changes."""
        pixels = Cache(self._cached(side), channels)
        order = np.load(pixels.path.with_suffix(".order"))
        if len(order) < 2:
            raise UserError(f"{self.path} has one picture, and training needs another to validate on")
        valid, train = np.split(order, [np.clip(len(order) // 10, 1, _MOST_VALIDATED)])
        return Splits(Images(pixels, train), Images(pixels, valid), Images(pixels, valid[:0]))

    def _cached(self, side: int) -> Path:
        """Its name changes with any file's name, size or times."""
        files = map(self.path.joinpath, self._album.names) if self.path.is_dir() else [self.path]
        listing = hashlib.sha256()
        for file in files:
            facts = file.stat() if file.exists() else file.lstat()  # A broken link is named when it is decoded.
            listing.update(repr((str(file), facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)).encode())
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vdvae-gamma")
        stem = f"pictures-v1-{_digest(repr((str(self.path), self.member, side)))}"
        cache = folder / f"{stem}-{listing.hexdigest()[:16]}.npy"
        with preparing(folder / stem):
            if not cache.exists():
                album = self._album
                print(f"decoding {len(album):,} pictures at {side}×{side} into {cache}", file=sys.stderr, flush=True)
                album.mention_others()
                for outdated in folder.glob(f"*{stem}-*"):
                    outdated.unlink()
                with cache.with_suffix(".order").open("wb") as order:
                    np.save(order, np.argsort([int(_digest(name)[:15], 16) for name in album.names]))
                write_rows(cache, _decode(album, side), len(album))
        return cache


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _blocks(n: int, side: int) -> list[range]:
    step = max(1, min(1024, _BYTES_A_BLOCK // (3 * side**2)))
    return [range(start, min(n, start + step)) for start in range(0, n, step)]


def _decode(album: Album, side: int) -> Iterator[np.ndarray]:
    """Goes on past unreadable pictures, to name them all at once."""
    errors = []
    for rows in tqdm(_blocks(len(album), side), disable=None, leave=False):
        for result in album.each(lambda picture: decoding.rgb(picture, side), rows):
            if isinstance(result, UserError):
                errors.append(result)
            else:
                yield result
    refuse_unreadable(errors)


class Cache:
    """Mapped afresh for each read, since the pages of a lasting map would add up in the resident memory."""

    def __init__(self, path: Path, channels: int) -> None:
        with reading(path, "a cache of pictures, which can be deleted"):
            whole = np.lib.format.open_memmap(path, mode="r")
        self.path, self.channels, self.shape, self.offset = path, channels, whole.shape, whole.offset
        self.file = path.open("rb")  # Another job may delete an outdated cache.
        weakref.finalize(self, self.file.close)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        shape = self.shape[1:]
        maps = (np.memmap(self.file, np.uint8, "r", self.offset + math.prod(shape) * int(row), shape) for row in rows)
        return with_channels(np.array([np.array(each) for each in maps]), self.channels)


class Survey(NamedTuple):
    grey: bool
    binary: bool
    mean: float
    std: float

    @classmethod
    def of(cls, splits: Splits) -> "Survey":
        """Of every RGB pixel, so that one colour picture among grey ones keeps its colour."""
        pixels, counts, grey = splits.train.pixels, np.zeros(256), True
        for rows in _blocks(len(pixels), pixels[[0]].shape[1]):
            block = pixels[rows]
            grey = grey and bool((block == block[..., :1]).all())
            counts += Image.fromarray(block.reshape(len(block), -1)).histogram()
        mean = np.average(range(256), weights=counts)
        std = np.average((np.arange(256) - mean) ** 2, weights=counts) ** 0.5
        return cls(grey, grey and not counts[1:255].any(), round(float(mean), 1), max(1.0, round(float(std), 1)))
