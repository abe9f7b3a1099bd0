"""Count matrices in the formats of topic-modelling tools. Each reader gives chunks of whole documents."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from vdvae_gamma.data.counts import check_shape
from vdvae_gamma.data.texts import lines
from vdvae_gamma.errors import UserError

_ENTRIES_A_CHUNK = 2**20
_LINES_A_CHUNK = 2**13


def from_array(array: np.ndarray, divisor: int = 1) -> Iterator[np.ndarray]:
    """Axes after the first are flattened."""
    rows = max(1, _ENTRIES_A_CHUNK // max(1, array[:1].size))
    for start in range(0, len(array), rows):
        chunk = array[start : start + rows]
        yield chunk.reshape(len(chunk), -1) / divisor


def from_matlab(path: Path, variable: str | None, words: int | None, documents_in: str | None) -> Any:
    check_shape(0, 0, sum(math.prod(shape) for _, shape, kind in io.whosmat(path) if kind != "sparse"))
    found = {name: x for name, x in io.loadmat(path).items() if name[0] != "_" and x.dtype.kind in "buif"}
    matrices = [name for name, x in found.items() if x.ndim == 2 and min(x.shape) > 1]
    if variable not in found and (variable or len(matrices) != 1):
        raise UserError(f"{path} has the matrices {', '.join(matrices) or '(none)'}: name one with --column")
    matrix = found[variable or matrices[0]]
    if not documents_in and matrix.shape.count(words) != 1:  # MATLAB's users put documents either way.
        raise UserError(f"{path} has shape {matrix.shape}: give --documents_in rows or columns, or a --vocab")
    return matrix if documents_in == "rows" or (not documents_in and matrix.shape[1] == words) else matrix.T


def text_format(path: Path, encoding: str) -> str | None:
    """Whether a file that is named like plain text starts as "docword" or "ldac" does."""
    start = [line.strip() for line in islice(_filled(path, encoding), 20)]
    if re.fullmatch(r"(\d+\n){3}(\d+\s+\d+\s+\S+\n)+", "\n".join([*start, ""])):
        return "docword"
    if any(":" in line for line in start) and all(re.fullmatch(r"\d+(\s+\d+:\S+)*", line) for line in start):
        return "ldac"
    return None


def from_docword(path: Path, encoding: str) -> Iterator[sparse.coo_array]:
    """UCI's: the numbers of documents, words and entries, then `document word count`, counting from 1."""
    rest = _filled(path, encoding)
    documents, words, promised = map(int, islice(rest, 3))
    check_shape(documents, words)
    first, waiting, found = 1, np.empty((0, 3)), 0
    while first <= documents:
        more = list(islice(rest, _ENTRIES_A_CHUNK))
        entries, found = np.vstack([waiting, np.loadtxt(more, ndmin=2)]) if more else waiting, found + len(more)
        if entries[:, 0].min(initial=first) < first or entries[:, 0].max(initial=0) > documents:
            raise UserError(f"{path} must list documents 1 to {documents:,} in order")
        end = int(entries[:, 0].max()) if more else documents + 1  # The last may go on in the next chunk.
        (document, word, count), waiting = entries[entries[:, 0] < end].T, entries[entries[:, 0] >= end]
        yield sparse.coo_array((count, (document.astype(int) - first, word.astype(int) - 1)), (end - first, words))
        first = end
    if found != promised:
        raise UserError(f"{path} promises {promised:,} entries and has {found:,}: was it cut short?")


def from_ldac(path: Path, encoding: str, words: int | None) -> Iterator[sparse.csr_array]:
    """Blei's: the number of entries, then `word:count`, counting from 0."""

    def chunks() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        rest = _filled(path, encoding)
        while chunk := [line.replace(":", " ").split() for line in islice(rest, _LINES_A_CHUNK)]:
            if any(2 * int(row[0]) + 1 != len(row) for row in chunk):
                raise UserError(f"a line of {path} does not have as many entries as it says")
            pairs = np.array([number for row in chunk for number in row[1:]], float).reshape(-1, 2)
            yield pairs[:, 1], pairs[:, 0].astype(int), np.cumsum([0, *(len(row) // 2 for row in chunk)])

    words = words or 1 + max(indices.max(initial=0) for _, indices, _ in chunks())
    return (sparse.csr_array(parts, (len(parts[2]) - 1, words)) for parts in chunks())


def _filled(path: Path, encoding: str) -> Iterator[str]:
    return filter(str.strip, lines(path, encoding))
