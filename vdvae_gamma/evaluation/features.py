"""Fits a Gaussian to the features of images, spread over ranks."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from vdvae_gamma.console import Console
from vdvae_gamma.data.download import preparing
from vdvae_gamma.data.images import Images
from vdvae_gamma.errors import reading
from vdvae_gamma.evaluation.extractors import Extractor
from vdvae_gamma.files import replacing
from vdvae_gamma.metrics.frechet import Gaussian, fit_gaussian, moment_sums
from vdvae_gamma.ranks import Ranks

CACHE_VERSION = 1
_ROWS = 64


@dataclass(frozen=True)
class FeatureFitter:
    extractor: Extractor
    ranks: Ranks
    console: Console

    def fit(self, batches: Iterable[np.ndarray]) -> Gaussian:
        """Each rank gives its own batches of uint8 images, and all get the result."""
        sums = moment_sums(map(self.extractor, batches), self.extractor.features)
        return fit_gaussian(self.ranks.sum(torch.from_numpy(sums)).numpy())

    def fit_images(self, parts: Sequence[Images], task: str) -> Gaussian:
        return self.fit(self._my_batches(parts, task))

    def fit_reference(self, parts: Sequence[Images]) -> Gaussian:
        """Cached under a digest of the extractor's name and of every pixel, so a stale entry is never used."""
        path = Path(torch.hub.get_dir(), "vdvae-gamma", f"features-v{CACHE_VERSION}-{self._digest(parts)}.npz")
        if cached := self.ranks.from_first(lambda: _read(path)):
            return cached
        gaussian = self.fit_images(parts, "reference features")
        if self.ranks.leads:
            with preparing(path), replacing(path) as partial, partial.open("wb") as file:
                np.savez(file, mean=gaussian.mean, covariance=gaussian.covariance)
        return gaussian

    def _digest(self, parts: Sequence[Images]) -> str:
        """A sum over batches, so that it does not depend on the ranks."""
        batches = self._my_batches(parts, "reading the reference")
        mine = sum(int(hashlib.sha256(f"{b.shape}".encode() + b.tobytes()).hexdigest(), 16) for b in batches)
        return hashlib.sha256(f"{self.extractor.name} {sum(self.ranks.gather(mine))}".encode()).hexdigest()[:32]

    def _my_batches(self, parts: Sequence[Images], task: str) -> Iterator[np.ndarray]:
        starts = [(images, start) for images in parts for start in range(0, len(images), _ROWS)]
        mine = starts[self.ranks.rank :: self.ranks.size]
        for done, (images, start) in enumerate(mine):
            self.console.task_progress(task, done, len(mine))
            yield images[start : start + _ROWS]


def _read(path: Path) -> Gaussian | None:
    if not path.exists():
        return None
    with reading(path, "cached statistics, which you can delete"), np.load(path) as stored:
        return Gaussian(stored["mean"], stored["covariance"])
