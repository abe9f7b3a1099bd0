"""The collapsed first layer: a topic label for every token, with its Φ and θ integrated out."""

from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from vdvae_gamma.gbn.draws import kernel
from vdvae_gamma.gbn.kernels import relabel
from vdvae_gamma.gbn.lanes import new_table
from vdvae_gamma.workers import Workers

_MOST_GROUPS = 16
_LEAST_TOKENS_A_CELL = 20_000
_LEAST_WORDS_A_VISIT = 8  # Each visit to a document costs about as much as one of its words.
_DOCUMENTS_A_RUN = 32
_VISITS_ABREAST = 4


class Tokens:
    """Documents and words each fall into G groups, and threads take the G × G cells a diagonal at a time.

    The cells of a diagonal share no count but the topics' totals, which each sees as they were when the
    diagonal began, plus its own changes. Within a cell, a few documents are visited abreast, and each sees the
    others' changes to the totals at its next visit. G follows from the corpus alone. A small one has G = 1,
    and neither approximation.
    """

    def __init__(self, data: csr_array) -> None:
        documents, self.vocabulary = data.shape
        repeats = data.data.astype(np.int64)
        self.words = np.repeat(data.indices.astype(np.uint32), repeats)
        self.labels = np.zeros(len(self.words), np.uint16)
        tokens_before = np.concatenate([[0], np.cumsum(repeats)])
        self.starts = tokens_before[data.indptr]

        most = max(2, data.nnz / documents / _LEAST_WORDS_A_VISIT)
        fitting = min(_MOST_GROUPS, most, (len(self.words) / _LEAST_TOKENS_A_CELL) ** 0.5)
        self.groups = groups = 2 ** int(np.log2(max(1, fitting)))
        # Words are cut into ranges of equal use. Documents are dealt in short runs, since corpora come sorted.
        use = np.cumsum(np.bincount(data.indices, repeats, self.vocabulary))
        limits = [0, *np.searchsorted(use, use[-1] * np.arange(1, groups) / groups), self.vocabulary]
        below = (np.concatenate([[0], np.cumsum(data.indices < limit)])[data.indptr] for limit in limits)
        cuts = np.stack([tokens_before[data.indptr[:-1] + np.diff(counted)] for counted in below])
        group_of = np.arange(documents) // _DOCUMENTS_A_RUN % groups
        members = [np.flatnonzero(group_of == group) for group in range(groups)]
        self.visits = [[_visits(rows, *cuts[words : words + 2, rows]) for words in range(groups)] for rows in members]

    def count(self, by_document: np.ndarray, by_word: np.ndarray) -> None:
        """Fill both from the labels."""
        by_document.fill(0)
        by_word.fill(0)
        _count(self.starts, self.words, self.labels, by_document, by_word)
        self.by_topic = np.bincount(self.labels, minlength=by_word.shape[1])

    def relabel(
        self,
        generators: list[Generator],
        workers: Workers,
        eta: float,
        shape: np.ndarray,
        by_document: np.ndarray,
        by_word: np.ndarray,
    ) -> None:
        abreast, width = _VISITS_ABREAST if self.groups > 1 else 1, len(self.by_topic)

        @cache
        def scratch(worker: int) -> tuple[np.ndarray, ...]:
            floats = np.empty((abreast + 1, width), np.float32)
            return floats[0], floats[1:], np.empty((abreast, 2), np.uint64), new_table(width, abreast)

        def cell(group: int, worker: int) -> np.ndarray:
            visits, by_topic = self.visits[group][(group + diagonal) % self.groups], self.by_topic.copy()
            state = self.words, self.labels, np.float32(eta), shape, by_document, by_word, by_topic
            relabel(generators[group], visits, *state, *scratch(worker))
            return by_topic - self.by_topic

        for diagonal in range(self.groups):  # noqa: B007
            self.by_topic += sum(workers.map(cell, self.groups))


def _visits(rows: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    order = np.argsort(starts - stops, kind="stable")[: np.count_nonzero(stops - starts)]
    return np.stack([rows, starts, stops - starts], axis=1, dtype=np.uint32, casting="unsafe")[order]


@kernel
def _count(
    starts: np.ndarray, words: np.ndarray, labels: np.ndarray, by_document: np.ndarray, by_word: np.ndarray
) -> None:
    for j in range(len(by_document)):
        for i in range(starts[j], starts[j + 1]):
            by_document[j, labels[i]] += 1
            by_word[words[i], labels[i]] += 1
