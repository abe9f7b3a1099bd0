"""A trained text model for use from Python."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vdvae_gamma.data.corpora import Reader
from vdvae_gamma.data.counts import as_counts, stack
from vdvae_gamma.evaluation.documents import DOCUMENTS_A_BLOCK, bound_by_document, check_words, encode_documents
from vdvae_gamma.evaluation.meanings import Meanings
from vdvae_gamma.files import files_below
from vdvae_gamma.use.base import Codes, Inputs, Loaded


class LoadedText(Loaded):
    """Decoding gives word rates [N, words]. Layer 1 is the topics, and units are ranked as `topics` lists them."""

    @cached_property
    def _rankings(self) -> list[np.ndarray]:
        return list(map(Meanings.of(self.model).ranking, range(len(self.model.layer_units))))

    def read(self, inputs: Any, **options: Any) -> Inputs:
        """A corpus's path, a list of strings, or a count matrix."""
        if isinstance(inputs, Inputs):
            return inputs
        reader, names = Reader(**options).bound_to(self.vocabulary), None
        if isinstance(inputs, str | PathLike):
            counts = reader.read(path := Path(inputs).expanduser()).counts
            names = files_below(path) if path.is_dir() else None
        elif isinstance(inputs, Sequence) and all(isinstance(each, str) for each in inputs):
            counts = stack(reader.count(lambda: iter(inputs), Path("the list")).counts)
        else:
            counts = as_counts(inputs, "poisson")
        check_words(self.model, counts)
        return Inputs(names or list(map(str, range(counts.shape[0]))), counts)

    def layer_numbers(self, layers: int | None = None) -> range:
        return range(1, 1 + len(self.model.layer_units))[-(layers or 0) :]

    def code_batches(self, inputs: Any) -> Iterator[Codes]:
        for codes in encode_documents(self.model, self.read(inputs).examples, self.watch):
            yield [code.take(ranking, axis=1) for code, ranking in zip(codes, self._rankings, strict=True)]

    def _decode(self, codes: Sequence[np.ndarray], temperature: float) -> np.ndarray:
        values = self._values(codes[::-1], [(units,) for units in self.model.layer_units])
        if len(values) == len(self._rankings):  # The topics' weights are gamma whatever the upper layers are.
            values[-1] = torch.tensor(codes[0], dtype=torch.float32, device=self.model.device).log()
        given = [value[:, np.argsort(ranking)] for value, ranking in zip(values, self._rankings[::-1], strict=False)]
        return self.model.imagine(len(codes[0]), given, temperature).cpu().numpy()

    def _samples(self, n: int, temperature: float) -> Iterator[np.ndarray]:
        for start in range(0, n, DOCUMENTS_A_BLOCK):
            yield self.model.imagine(min(DOCUMENTS_A_BLOCK, n - start), temperature=temperature).cpu().numpy()

    def log_likelihood(self, inputs: Any, draws: int = 10) -> np.ndarray:
        """The ELBO, averaged over draws."""
        with self._own_noise():
            return bound_by_document(self.model, self.read(inputs).examples, draws, self.watch)
