"""The loops over tokens. Each picks a unit k with probability ∝ (left[row, k] + offset) · right[column, k].

Indices are unsigned, which spares numba the check for negative ones and lets the sums vectorise.
Totals by word or unit are not kept if their array has no rows.
"""

from enum import IntEnum

import numpy as np
from numpy import float32, ndarray, uint64
from numpy.random import Generator

from vdvae_gamma.gbn.draws import kernel, positive_bessel, positive_poisson, tables

_ZERO = float32(0)


class Link(IntEnum):
    """How an observation depends on its latent count."""

    POISSON = 0  # It is the count.
    BINARY = 1  # It says whether the count is positive.
    REAL = 2  # It is a gamma draw with the count as its shape.


@kernel
def _mass(left: ndarray, row: int, offset: float32, right: ndarray, column: int, start: int, length: int) -> float32:
    total = _ZERO
    for i in range(length):
        k = uint64(start) + uint64(i)
        total += (float32(left[uint64(row), k]) + offset) * right[uint64(column), k]
    return total


@kernel
def _pick(left: ndarray, row: int, offset: float32, right: ndarray, column: int, target: float32) -> int:
    """The unit at which the running sum passes `target`. Whole chunks are stepped over first."""
    width, start = left.shape[1], 0
    while start + 16 < width:
        chunk = _mass(left, row, offset, right, column, start, 16)
        if target < chunk:
            break
        target, start = target - chunk, start + 16
    for k in range(start, width):
        target -= _mass(left, row, offset, right, column, k, 1)
        if target < 0:
            return k
    heaviest, most = 0, _ZERO  # Rounding left a little over.
    for k in range(width):
        weight = _mass(left, row, offset, right, column, k, 1)
        if weight > most:
            heaviest, most = k, weight
    return heaviest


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
    by_document: ndarray,
    by_word: ndarray,
) -> None:
    """The blocked first layer: draw each non-zero's latent count, and deal it among the topics."""
    for j in range(len(theta)):
        for i in range(starts[j], starts[j + 1]):
            word, count = words[i], int(values[i])
            rate = _mass(phi, word, _ZERO, theta, j, 0, phi.shape[1])
            if link == Link.BINARY.value:
                count = positive_poisson(generator, np.float64(rate))
            elif link == Link.REAL.value:
                count = positive_bessel(generator, value_rate[j] * values[i] * rate)
            for _ in range(count):
                k = _pick(phi, word, _ZERO, theta, j, float32(generator.random()) * rate)
                by_document[j, k] += 1
                if len(by_word):
                    by_word[word, k] += 1


@kernel
def deal_upward(
    generator: Generator,
    below: ndarray,
    shape: ndarray,
    phi: ndarray,
    theta: ndarray,
    by_document: ndarray,
    by_unit: ndarray,
) -> None:
    """Thin the counts of the layer below, and deal them among this layer's units. `shape` is Φθ."""
    for j in range(len(below)):
        for v in range(below.shape[1]):
            if below[j, v]:
                for _ in range(tables(generator, below[j, v], shape[j, v])):
                    k = _pick(phi, v, _ZERO, theta, j, float32(generator.random()) * shape[j, v])
                    by_document[j, k] += 1
                    if len(by_unit):
                        by_unit[v, k] += 1


@kernel
def add_tables(generator: Generator, counts: ndarray, concentration: ndarray, totals: ndarray) -> None:
    """Thin every count, and total the results by column."""
    for j in range(len(counts)):
        for k in range(counts.shape[1]):
            if counts[j, k]:
                totals[k] += tables(generator, counts[j, k], concentration[k])


@kernel
def add_rates(starts: ndarray, words: ndarray, phi: ndarray, theta: ndarray, rates: ndarray) -> None:
    """Add Φθ, at the non-zeros of a sparse matrix only."""
    for j in range(len(theta)):
        for i in range(starts[j], starts[j + 1]):
            rates[i] += _mass(phi, words[i], _ZERO, theta, j, 0, phi.shape[1])


@kernel
def relabel(
    generator: Generator,
    documents: ndarray,
    starts: ndarray,
    stops: ndarray,
    words: ndarray,
    labels: ndarray,
    eta: float32,
    shape: ndarray,
    by_document: ndarray,
    by_word: ndarray,
    by_topic: ndarray,
    scratch: ndarray,
) -> None:
    """The collapsed first layer, over tokens `starts[d]` to `stops[d]` of each of `documents`.

    A token takes topic k with weight (n_vk + η) · (m_jk + a_jk) / (n_·k + Vη), where no count includes
    the token itself. Most tokens keep their topic, so that is tried first and writes nothing. `shape`
    holds a, in one row if all documents share it.
    """
    width, smoothing = by_word.shape[1], float32(len(by_word)) * eta
    factor, inverse = scratch[:1], scratch[1]  # The first is all of a weight that does not depend on the word.
    for k in range(width):
        inverse[k] = 1 / (by_topic[k] + smoothing)
    for d in range(len(documents)):
        if starts[d] == stops[d]:
            continue
        j = uint64(documents[d])
        row = j if len(shape) > 1 else uint64(0)
        for k in range(width):
            factor[0, k] = (float32(by_document[j, k]) + shape[row, k]) * inverse[k]
        summed_for, total = -1, _ZERO
        for i in range(starts[d], stops[d]):
            word, old = words[uint64(i)], labels[uint64(i)]
            if word != summed_for:
                summed_for, total = word, _mass(by_word, word, eta, factor, 0, 0, width)
            count = float32(by_word[word, old])
            inverse_without = float32(1) / (float32(by_topic[old] - 1) + smoothing)
            factor_without = (float32(by_document[j, old] - 1) + shape[row, old]) * inverse_without
            stay = (count - float32(1) + eta) * factor_without
            move = total - (count + eta) * factor[0, old]
            target = float32(generator.random()) * (stay + move) - stay
            if target < 0 or width == 1:
                continue
            factor[0, old] = 0
            new = uint64(_pick(by_word, word, eta, factor, 0, target))
            by_word[word, old] -= 1
            by_document[j, old] -= 1
            by_topic[old] -= 1
            inverse[old], factor[0, old] = inverse_without, factor_without
            by_word[word, new] += 1
            by_document[j, new] += 1
            by_topic[new] += 1
            inverse[new] = float32(1) / (float32(by_topic[new]) + smoothing)
            factor[0, new] = (float32(by_document[j, new]) + shape[row, new]) * inverse[new]
            labels[uint64(i)], summed_for = new, -1
