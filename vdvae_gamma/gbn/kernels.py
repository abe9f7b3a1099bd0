"""The loops over tokens. Each `table` is from `lanes.new_table`.

Indices are unsigned, which spares numba the check for negative ones. Totals by word or unit are not kept if their
array has no rows.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, ndarray, uint32, uint64
from numpy.random import Generator

from vdvae_gamma.gbn.draws import kernel, positive_bessel, positive_poisson, tables
from vdvae_gamma.gbn.lanes import new_table, pick, prefetch, weigh

_ZERO = float32(0)


class Link(IntEnum):
    """How an observation depends on its latent count."""

    POISSON = 0  # It is the count.
    BINARY = 1  # It says whether the count is positive.
    REAL = 2  # It is a gamma draw with the count as its shape.


class Pile(NamedTuple):
    """Where a layer's counts are dealt. They wait in `pending`, since adding each at once stalls the next draw."""

    by_document: ndarray
    by_source: ndarray  # By word, or by unit of the layer below.
    table: ndarray
    pending: ndarray  # Pairs of a source and a unit.

    @classmethod
    def onto(cls, by_document: ndarray, by_source: ndarray) -> "Pile":
        by_document.fill(0)
        return cls(by_document, by_source, new_table(by_document.shape[1]), np.empty((1024, 2), np.uint32))


@kernel
def _deal(generator: Generator, count: int, total: float32, j: int, source: int, pile: Pile, waiting: int) -> int:
    """Deal `count` among the units that were last weighed. Give how many are now waiting."""
    for _ in range(count):
        unit = pick(pile.table, pile.by_document.shape[1], float32(generator.random()) * total)
        pile.pending[uint64(waiting), 0], pile.pending[uint64(waiting), 1] = source, unit
        waiting += 1
        if waiting == len(pile.pending):
            waiting = _add_pending(j, pile, waiting)
    return waiting


@kernel
def _add_pending(j: int, pile: Pile, waiting: int) -> int:
    for i in range(waiting):
        source, unit = pile.pending[uint64(i), 0], pile.pending[uint64(i), 1]
        pile.by_document[uint64(j), unit] += 1
        if len(pile.by_source):
            pile.by_source[source, unit] += 1
    return 0


@kernel
def deal_data(
    generator: Generator,
    link: int,
    starts: ndarray,
    words: ndarray,
    values: ndarray,
    value_rate: ndarray,
    phi: ndarray,
    theta: ndarray,
    pile: Pile,
) -> None:
    """The blocked first layer: draw each non-zero's latent count, and deal it among the topics."""
    for j in range(len(theta)):
        waiting = 0
        for i in range(starts[j], starts[j + 1]):
            prefetch(phi, words[uint64(min(i + 2, len(words) - 1))])
            word, count = words[uint64(i)], int(values[uint64(i)])
            rate = weigh(phi, word, _ZERO, theta, j, pile.table)
            if link == Link.BINARY.value:
                count = positive_poisson(generator, np.float64(rate))
            elif link == Link.REAL.value:
                count = positive_bessel(generator, value_rate[j] * values[uint64(i)] * rate)
            waiting = _deal(generator, count, rate, j, word, pile, waiting)
        _add_pending(j, pile, waiting)


@kernel
def deal_upward(generator: Generator, below: ndarray, phi: ndarray, theta: ndarray, pile: Pile, used: ndarray) -> None:
    """Thin the counts of the layer below, and deal them among this layer's units."""
    for j in range(len(below)):
        waiting = 0
        for i in range(_find_used(below, j, used)):
            v = used[uint64(i)]
            shape = weigh(phi, v, _ZERO, theta, j, pile.table)
            waiting = _deal(generator, tables(generator, below[j, v], shape), shape, j, v, pile, waiting)
        _add_pending(j, pile, waiting)


@kernel
def add_tables(generator: Generator, counts: ndarray, concentration: ndarray, totals: ndarray, used: ndarray) -> None:
    """Thin every count, and total the results by column."""
    for j in range(len(counts)):
        for i in range(_find_used(counts, j, used)):
            k = used[uint64(i)]
            totals[k] += tables(generator, counts[j, k], concentration[k])


@kernel
def _find_used(counts: ndarray, row: int, used: ndarray) -> int:
    """List the row's non-zero columns, by way of bit masks. A branch for each would often be mispredicted."""
    found = 0
    for start in range(0, counts.shape[1], 32):
        mask = uint32(0)
        for i in range(min(32, counts.shape[1] - start)):
            mask = uint32(mask | uint32(counts[uint64(row), uint64(start) + uint64(i)] != 0) << uint32(i))
        while mask:
            used[uint64(found)] = start + trailing_zeros(mask)
            found, mask = found + 1, uint32(mask & (mask - uint32(1)))
    return found


@kernel
def add_rates(starts: ndarray, words: ndarray, phi: ndarray, theta: ndarray, rates: ndarray, table: ndarray) -> None:
    """Add Φθ, at the non-zeros of a sparse matrix only."""
    for j in range(len(theta)):
        for i in range(starts[j], starts[j + 1]):
            rates[i] += weigh(phi, words[i], _ZERO, theta, j, table)


@kernel
def relabel(
    generator: Generator,
    visits: ndarray,
    words: ndarray,
    labels: ndarray,
    eta: float32,
    shape: ndarray,
    by_document: ndarray,
    by_word: ndarray,
    by_topic: ndarray,
    inverse: ndarray,
    factors: ndarray,
    taken: ndarray,
    table: ndarray,
) -> None:
    """The collapsed first layer. A visit is a document, its first token and its number of tokens, the most first.

    A token takes topic k with weight (n_vk + η) · (m_jk + a_jk) / (n_·k + Vη), where no count includes
    the token itself. `shape` holds a, in one row if all documents share it. Each draw would wait for the
    last, so `len(factors)` visits go abreast. Tokens that are drawn together share no document or word.
    """
    width, smoothing = by_word.shape[1], float32(len(by_word)) * eta
    shape_stride = uint64(len(shape) > 1)

    def change(first: int, slot: int, k: uint64, by: int) -> None:
        j = uint64(visits[uint64(first + slot), 0])
        by_word[taken[uint64(slot), 1], k] += by
        by_document[j, k] += by
        by_topic[k] += by
        inverse[k] = float32(1) / (float32(by_topic[k]) + smoothing)
        factors[uint64(slot), k] = (float32(by_document[j, k]) + shape[j * shape_stride, k]) * inverse[k]

    for k in range(width):
        inverse[k] = 1 / (by_topic[k] + smoothing)
    first = 0
    while first < len(visits):
        abreast = slots = min(len(factors), len(visits) - first)
        for slot in range(abreast):
            j, start, length = visits[first + slot, 0], visits[first + slot, 1], visits[first + slot, 2]
            for k in range(width):
                factors[slot, k] = (float32(by_document[j, k]) + shape[j * shape_stride, k]) * inverse[k]
            taken[slot, 0] = start + length * slot // abreast  # Words are sorted, so this keeps them apart.
            ahead = visits[min(first + abreast + slot, len(visits) - 1)]
            prefetch(by_document, ahead[0])
            prefetch(words, ahead[1])
            prefetch(labels, ahead[1])
            prefetch(shape, ahead[0] * shape_stride)
        for turn in range(visits[first, 2]):
            while visits[uint64(first + slots - 1), 2] <= turn:
                slots -= 1
            clash = False
            for slot in range(slots):
                start, i = visits[uint64(first + slot), 1], taken[uint64(slot), 0] + uint64(1)
                i = uint64(start) if i == start + visits[uint64(first + slot), 2] else i
                taken[uint64(slot), 0], taken[uint64(slot), 1] = i, words[i]
                prefetch(by_word, words[min(i + uint64(1), uint64(len(words) - 1))])
                for other in range(slot):
                    clash |= taken[uint64(other), 1] == words[i]
            together = 1 if clash else slots
            low = 0
            while low < slots:
                for slot in range(low, low + together):
                    change(first, slot, uint64(labels[taken[uint64(slot), 0]]), -1)
                for slot in range(low, low + together):
                    weigh(by_word, taken[uint64(slot), 1], eta, factors, slot, table[uint64(slot)])
                for slot in range(low, low + together):
                    sums = table[uint64(slot)]
                    labels[taken[uint64(slot), 0]] = pick(sums, width, float32(generator.random()) * sums[-1, -1])
                for slot in range(low, low + together):
                    change(first, slot, uint64(labels[taken[uint64(slot), 0]]), 1)
                low += together
        first += abreast
