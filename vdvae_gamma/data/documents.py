"""A corpus for the neural model. Its splits share their documents, and divide the tokens."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from vdvae_gamma.data.collections import CORPORA
from vdvae_gamma.data.corpora import Reader, read_vocabulary
from vdvae_gamma.data.counts import stack
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.metrics.perplexity import split_tokens
from vdvae_gamma.seeds import Stream, numpy_generator

_VALIDATION_TOKENS, _MOST_VALIDATION_SHARE = 10_000, 0.1


class Tokens(NamedTuple):
    """What the encoder sees of each document, and what is scored."""

    observed: csr_array
    heldout: csr_array

    def first(self, n: int | None) -> "Tokens":
        tokens = Tokens(self.observed[:n], self.heldout[:n]) if n else self
        if not tokens.heldout.nnz:
            raise UserError("those documents have no held-out tokens")
        return tokens


class TextData(NamedTuple):
    observed: csr_array
    test: csr_array | None  # Only the named corpora keep tokens for testing.
    vocabulary: list[str] | None

    def validation(self) -> Tokens:
        """The training tokens, and those split off from them. The same for every seed."""
        share = min(_MOST_VALIDATION_SHARE, _VALIDATION_TOKENS / max(1, self.observed.data.sum(dtype=float)))
        tokens = Tokens(*split_tokens(self.observed, numpy_generator(Stream.VALIDATION_TOKENS), share))
        if not (tokens.observed.nnz and tokens.heldout.nnz):
            raise UserError("the corpus has too few tokens to keep some for validation")
        return tokens

    def with_test(self) -> "TextData":
        if self.test is not None:
            return self
        return TextData(*split_tokens(self.observed, numpy_generator(Stream.TOKEN_SPLIT)), self.vocabulary)


def _reader(H: Hyperparams, vocabulary: list[str] | None, trained: bool) -> Reader:
    documents_in = None if H.documents_in == "auto" else H.documents_in
    return Reader("poisson", vocabulary, H.max_words, H.column, documents_in, H.encoding, chooses_words=not trained)


def read_text_data(H: Hyperparams, vocabulary: list[str] | None = None, trained: bool = False) -> TextData:
    """`vocabulary` is that of `trained` weights, which have none if their corpus was a bare matrix."""
    if H.vocab:
        asked = read_vocabulary(Path(H.vocab).expanduser(), H.encoding)
        if vocabulary not in (None, asked):
            raise UserError(f"the model was trained on other words than those of {H.vocab}")
        vocabulary = asked
    root, reader = Path(H.data_root).expanduser(), _reader(H, vocabulary, trained)
    if H.dataset not in CORPORA:
        counts, vocabulary, _ = reader.read(root / H.dataset)
        return TextData(counts, None, vocabulary)
    chunks, vocabulary, _ = reader.count(partial(CORPORA[H.dataset], root), Path(H.dataset))
    return TextData(stack(chunks), None, vocabulary).with_test()


def tokens_to_score(
    H: Hyperparams, vocabulary: list[str] | None, split: str | None, heldout: Path | None, unseen: bool
) -> tuple[str, Tokens]:
    """A name for them, and the tokens. Of a corpus that the model has not seen, a fifth are held out."""
    if split == "train" or (split and heldout):
        raise UserError("perplexity is of held-out tokens: give --split valid or test, or else --heldout")
    data = read_text_data(H, vocabulary, trained=True)
    if heldout:
        counts = _reader(H, vocabulary, trained=True).read(heldout.expanduser()).counts
        if counts.shape != data.observed.shape:
            raise UserError(f"{heldout} has shape {counts.shape}, and the run's corpus {data.observed.shape}")
        return heldout.name, Tokens(data.observed, counts)
    data = data.with_test() if unseen else data
    if data.test is not None and split != "valid":
        return "test", Tokens(data.observed, data.test)
    if split == "test":
        raise UserError(f"{H.dataset} keeps no test tokens: give --heldout FILE, or --dataset with new documents")
    return "valid", data.validation()


@dataclass(frozen=True)
class Documents:
    counts: csr_array
    noun = "documents"

    def __len__(self) -> int:
        return self.counts.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """[documents, longest, (word, count)], padded with zeros."""
        chosen = self.counts[rows]
        lengths = np.diff(chosen.indptr)
        batch = np.zeros((len(rows), lengths.max(initial=1), 2), np.int32)
        batch[np.arange(batch.shape[1]) < lengths[:, None]] = np.stack([chosen.indices, chosen.data], axis=1)
        return batch
