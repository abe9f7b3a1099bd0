"""A corpus from wherever its user keeps it. Text is counted, and a matrix is never pruned or reordered."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from scipy import io, sparse
from scipy.sparse import csr_array

from vdvae_gamma.data import matrices, texts
from vdvae_gamma.data.counts import as_counts, check_shape, stack
from vdvae_gamma.data.pictures import mapped_array
from vdvae_gamma.data.words import commonest_words, word_counter
from vdvae_gamma.errors import UserError, reading
from vdvae_gamma.files import open_archive

_DOCUMENTS_A_CHUNK = 10_000

Texts = Callable[[], Iterator[str]]


class Corpus(NamedTuple):
    counts: Any  # A matrix or, from `Reader.open`, an iterator of its chunks.
    vocabulary: list[str] | None = None
    image_shape: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Reader:
    link: str = "poisson"
    vocabulary: list[str] | None = None
    max_words: int = 20_000
    column: str | None = None
    documents_in: str | None = None
    encoding: str = "utf-8-sig"
    chooses_words: bool = True

    def bound_to(self, vocabulary: list[str] | None) -> Self:
        """For more documents with the columns of a corpus, which has no vocabulary if it was a bare matrix."""
        return replace(self, vocabulary=vocabulary, chooses_words=False)

    def read(self, path: Path) -> Corpus:
        corpus = self.open(path)
        return corpus._replace(counts=stack(corpus.counts))

    def open(self, path: Path) -> Corpus:
        """Its counts come as chunks, so that they need not fit in memory."""
        if not path.exists():
            if str(path) != "demo":
                raise UserError(f"there is no corpus at {path}")
            return self.count(texts.docstrings, path)
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if source := self._texts(path, suffix):
            return self.count(source, path)
        vocabulary, image_shape = self.vocabulary, None
        chunks: Iterable[Any]
        with reading(path, "a matrix"):
            words = vocabulary and len(vocabulary)
            if suffix == ".npy":
                array = mapped_array(path)
                if array.ndim < 2:
                    raise UserError(f"{path} has shape {array.shape}, and needs a row for each document")
                image_shape = array.shape[1:] if array.ndim > 2 else None
                chunks = matrices.from_array(
                    array, 255 if image_shape and array.dtype == "u1" and self.link == "real" else 1
                )
            elif suffix == ".npz":
                open_archive(path).close()
                chunks = [sparse.load_npz(path)]
            elif suffix == ".mtx":
                check_shape(*io.mminfo(path)[:3])
                chunks = [io.mmread(path)]
            elif suffix == ".mat":
                chunks = [matrices.from_matlab(path, self.column, words or None, self.documents_in)]
            elif matrices.text_format(path, self.encoding) == "docword":
                chunks = matrices.from_docword(path, self.encoding)
            else:
                chunks = matrices.from_ldac(path, self.encoding, words or None)
        return Corpus(self._checked(chunks, vocabulary, path), vocabulary, image_shape)

    def _texts(self, path: Path, suffix: str) -> Texts | None:
        if path.is_dir():
            return partial(texts.from_folder, path, self.encoding)
        if suffix in (".csv", ".tsv"):
            return partial(texts.from_table, path, self.encoding, self.column)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return partial(texts.from_json_lines, path, self.encoding, self.column)
        if suffix in (".npy", ".npz", ".mtx", ".mat") or matrices.text_format(path, self.encoding):
            return None
        return partial(texts.from_lines, path, self.encoding)

    def count(self, source: Texts, path: Path) -> Corpus:
        """Like `open`, for any texts. `path` names them in messages."""
        if not (self.vocabulary or self.chooses_words):
            raise UserError(f"{path} is text, and the model's corpus is a matrix without --vocab: give a matrix")
        vocabulary = self.vocabulary or commonest_words(source(), self.max_words)
        if not vocabulary:
            raise UserError(f"no word but stop words is in two documents of {path}")
        documents = source()
        chunks = map(word_counter(vocabulary), iter(lambda: list(islice(documents, _DOCUMENTS_A_CHUNK)), []))
        return Corpus(self._checked(chunks, vocabulary, path), vocabulary)

    def _checked(self, chunks: Iterable[Any], vocabulary: list[str] | None, path: Path) -> Iterator[csr_array]:
        documents = 0
        with reading(path, "a corpus"):
            for chunk in chunks:
                counts = as_counts(chunk, self.link)
                if vocabulary and counts.shape[1] != len(vocabulary):
                    raise UserError(
                        f"{path} has {counts.shape[1]:,} columns, and the vocabulary {len(vocabulary):,} words"
                    )
                documents += counts.shape[0]
                yield counts
        if not documents:
            raise UserError(f"{path} holds no documents")


def read_vocabulary(path: Path, encoding: str) -> list[str]:
    """One word a line."""
    if words := [line.strip() for line in texts.lines(path, encoding) if line.strip()]:
        return words
    raise UserError(f"{path} holds no words")
