"""Which examples a rank sees and in what form, as a function of the run's position alone."""

from typing import Any, Protocol

import numpy as np

from vdvae_gamma.data.images import Images
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.seeds import Stream, numpy_generator


class Examples(Protocol):
    @property
    def noun(self) -> str: ...
    def __len__(self) -> int: ...
    def __getitem__(self, rows: Any, /) -> np.ndarray: ...


class BatchStream:
    """Each epoch is a fresh permutation, cut into global batches. A last short batch is left out."""

    def __init__(self, examples: Examples, H: Hyperparams, rank: int, ranks: int) -> None:
        self.examples, self.H, self.rank = examples, H, rank
        self.per_rank = H.n_batch * H.accumulate
        self.global_batch = self.per_rank * ranks
        if len(examples) < self.global_batch:
            raise UserError(
                f"the global batch of {self.global_batch} exceeds the {len(examples)} training {examples.noun}"
            )
        self._epoch, self._order = -1, np.arange(0)

    def steps_left_in_epoch(self, position: int) -> int:
        return (len(self.examples) - position) // self.global_batch

    def batch(self, epoch: int, position: int) -> np.ndarray:
        """This rank's share of the global batch that starts `position` examples into the epoch."""
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = numpy_generator(Stream.ORDER, self.H.seed, epoch).permutation(len(self.examples))
        start = position + self.rank * self.per_rank
        batch = self.examples[self._order[start : start + self.per_rank]]
        if self.H.model == "text":
            return batch
        generator = numpy_generator(Stream.AUGMENTATION, self.H.seed, epoch, start)
        if self.H.flip:
            mirrored = generator.random(len(batch)) < 0.5
            batch = np.where(mirrored[:, None, None, None], batch[:, :, ::-1], batch)
        return _binarise(batch, generator) if self.H.likelihood == "bernoulli" else batch


def evaluation_batch(images: Images, indices: np.ndarray, H: Hyperparams) -> np.ndarray:
    """Binarising is keyed by example and not by seed, so every run is scored on the same pixels."""
    pixels = images[indices]
    if H.likelihood != "bernoulli":
        return pixels
    generators = (numpy_generator(Stream.EVALUATION_PIXELS, index) for index in indices)
    return np.stack([_binarise(image, generator) for image, generator in zip(pixels, generators, strict=True)])


def _binarise(pixels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Each pixel is 255 with probability value / 255, and otherwise 0."""
    return (generator.integers(255, size=pixels.shape, dtype=np.uint8) < pixels) * np.uint8(255)
