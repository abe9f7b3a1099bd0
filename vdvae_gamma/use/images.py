"""A trained image model for use from Python."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from vdvae_gamma.data.albums import Array, Decoded, open_album
from vdvae_gamma.data.images import Images
from vdvae_gamma.errors import reading
from vdvae_gamma.evaluation.codes import code_batches
from vdvae_gamma.evaluation.likelihood import bounds_by_example
from vdvae_gamma.evaluation.passes import Evaluator
from vdvae_gamma.evaluation.samples import draw_samples
from vdvae_gamma.ranks import Ranks
from vdvae_gamma.use.base import Codes, Inputs, Loaded


class LoadedImages(Loaded):
    """Images are uint8 [N, H, W, C]. A layer's codes are [N, zdim, R, R], and layer 1 is the top."""

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.model, self.H, Ranks(device=self.model.device), watch=self.watch)

    def read(self, inputs: Any, column: str | None = None, **_: Any) -> Inputs:
        """An array of images, or a picture, folder, zip, .npy or .npz. They are fitted to the model's size."""
        if isinstance(inputs, Inputs):
            return inputs
        if isinstance(inputs, str | PathLike):
            album = open_album(Path(inputs).expanduser(), column)
            album.mention_others()
        else:
            with reading(Path("the array"), "pictures"):
                album = Array(np.asarray(inputs))
        return Inputs(album.names, Images.of(Decoded(album, self.H.image_size, self.H.image_channels)))

    def layer_numbers(self, layers: int | None = None) -> range:
        return range(1, 1 + (layers or len(self.model.layer_units)))

    def code_batches(self, inputs: Any) -> Iterator[Codes]:
        return code_batches(self.model, self.read(inputs).examples, self._evaluator.rows, self.watch)

    def _decode(self, codes: Sequence[np.ndarray], temperature: float) -> np.ndarray:
        values = self._values(codes, [(self.H.zdim, r, r) for r, _ in self.model.decoder.specs])
        batches = zip(*(value.split(self._evaluator.rows) for value in values), strict=True)
        records = (self.model.generate(len(batch[0]), batch, temperature) for batch in batches)
        return np.concatenate([self.model.render(record, drawn=False) for record in records])

    def _samples(self, n: int, temperature: float) -> Iterator[np.ndarray]:
        return draw_samples(self._evaluator, n, temperature)

    def log_likelihood(self, inputs: Any, draws: int = 10) -> np.ndarray:
        """The importance-weighted bound."""
        return -bounds_by_example(self._evaluator, self.read(inputs).examples, draws).bound.numpy()
