"""A documents × words matrix in the one form that the samplers take, in memory or mapped from disk."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from vdvae_gamma.errors import UserError

MAX_DOCUMENTS, MAX_WORDS = 500_000_000, 50_000_000
MAX_ENTRIES = 2**31 - 1  # Of a file that is read whole.
MAX_COUNT = 2**24  # fp32 is exact up to here.
MAX_REAL = 10_000  # The real link's latent counts, and so its time, grow with the values.
_PARTS = {"data": np.float32, "indices": np.int64, "indptr": np.int64}


def check_shape(documents: int, words: int, entries: int = 0) -> None:
    if entries > MAX_ENTRIES:
        raise UserError(f"a matrix that is read whole may have {MAX_ENTRIES:,} entries, not {entries:,}")
    if documents > MAX_DOCUMENTS or words > MAX_WORDS:
        raise UserError(
            f"a corpus may have {MAX_DOCUMENTS:,} documents and {MAX_WORDS:,} words, not {documents:,} and {words:,}"
        )


def as_counts(matrix: Any, link: str) -> csr_array:
    """A copy in fp32, with sorted 64-bit indices and no stored zero."""
    if len(np.shape(matrix)) != 2:
        raise UserError(f"a corpus is a matrix of documents × words, not of shape {np.shape(matrix)}")
    check_shape(*np.shape(matrix))
    if hasattr(matrix, "check_format"):  # Nothing later checks an index.
        matrix.check_format()
    counts = csr_array(matrix, copy=True)
    if counts.dtype.kind not in "buif":
        raise UserError(f"a corpus holds real numbers, not {counts.dtype}")
    counts.data = counts.data.astype(np.float64)
    counts.sum_duplicates()
    _check_values(counts.data, link)
    counts.data = (counts.data > (np.finfo(float).eps if link == "real" else 0)) * (
        1 if link == "binary" else counts.data
    )
    counts.eliminate_zeros()
    return _assemble(counts.shape[1], *(getattr(counts, name).astype(dtype) for name, dtype in _PARTS.items()))


def _check_values(values: np.ndarray, link: str) -> None:
    largest = values.max(initial=0)
    if not np.isfinite(values).all():
        raise UserError("the corpus has a value that is NaN or infinite")
    if values.min(initial=0) < 0:
        raise UserError(f"Negative values in data, such as {values.min():g}, fit no link")
    if link == "poisson" and len(fractions := values[values % 1 != 0]):
        raise UserError(f"{fractions[0]:g} is not a count: give raw counts instead of tf-idf, or use the real link")
    if link == "poisson" and largest > MAX_COUNT:
        raise UserError(f"a count may be up to {MAX_COUNT:,}, not {largest:g}")
    if link == "real" and largest > MAX_REAL:
        raise UserError(f"the real link takes values up to {MAX_REAL:,}, not {largest:g}: scale them to about 1")


def describe(counts: csr_array) -> str:
    documents, words = counts.shape
    empty = documents - np.count_nonzero(np.diff(counts.indptr))
    return f"{documents:,} documents{f' ({empty:,} empty)' * bool(empty)}, {words:,} words"


def stack(chunks: Iterable[csr_array]) -> csr_array:
    """Join the results of `as_counts`."""
    whole = sparse.vstack(list(chunks), format="csr")
    return _assemble(
        whole.shape[1], *(getattr(whole, name).astype(dtype, copy=False) for name, dtype in _PARTS.items())
    )


def spill(chunks: Iterable[csr_array], folder: Path) -> int:
    """Join them on disk instead, holding one at a time. Gives the number of words."""
    entries = words = 0
    with (
        (folder / "data").open("wb") as data,
        (folder / "indices").open("wb") as indices,
        (folder / "indptr").open("wb") as indptr,
    ):
        indptr.write(np.zeros(1, np.int64).tobytes())
        for chunk in chunks:
            data.write(chunk.data)
            indices.write(chunk.indices)
            indptr.write(chunk.indptr[1:] + entries)
            entries, words = entries + chunk.nnz, chunk.shape[1]
    if not entries:
        raise UserError("every document is empty")
    return words


def mapped(folder: Path, words: int) -> csr_array:
    return _assemble(words, *(np.asarray(np.memmap(folder / name, dtype, "r")) for name, dtype in _PARTS.items()))


def _assemble(words: int, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> csr_array:
    return csr_array((data, indices, indptr), shape=(len(indptr) - 1, words))
