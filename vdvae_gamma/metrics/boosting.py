"""Friedman's (2001) gradient boosting, with exact splits and scikit-learn's defaults: 100 stages of depth 3 at 0.1.

DCI grows a tree for every stage and value of a factor, 21,100 on Cars3D. All of them split the same few columns,
so these are sorted once, and a tree takes one scan of each for a whole level.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.special import softmax

from vdvae_gamma.workers import Workers

_STAGES, _DEPTH, _RATE = 100, 3, 0.1
_NODES = 2 ** (_DEPTH + 1)  # The root is 1, and the children of i are 2i and 2i + 1.
_LEAST_GAP, _LEAST_VARIANCE = 1e-7, 2.0**-52  # Below these, scikit-learn does not split.


class Boosted(NamedTuple):
    importances: np.ndarray  # Each column's share of the variance explained, or zeros if there was no split.
    predictions: np.ndarray


def boost(train: np.ndarray, labels: np.ndarray, test: np.ndarray, workers: Workers) -> Boosted:
    """`train` and `test` are [examples, columns]."""
    classes, counts = np.unique(labels, return_counts=True)
    columns = np.ascontiguousarray(np.concatenate([train, test]).T, np.float32)
    order = np.argsort(columns[:, : len(train)]).astype(np.uint32)
    ordered = np.take_along_axis(columns, order, 1)
    logits = np.log(counts)[:, None].repeat(columns.shape[1], 1)
    explained, generator = np.zeros((len(classes), len(columns))), np.random.default_rng(0)

    def grow(k: int, _: int) -> None:
        _add_tree(columns, order, ordered, turns[k], labels == classes[k], chances[k], step, logits[k], explained[k])

    step = _RATE * (len(classes) - 1) / len(classes)
    for _ in range(_STAGES):
        chances = softmax(logits[:, : len(train)], axis=0)
        turns = generator.random(explained.shape).argsort()  # The first of equal columns wins, so they take turns.
        workers.map(grow, len(classes))
    return Boosted(explained.sum(0) / (explained.sum() or 1), classes[logits[:, len(train) :].argmax(0)])


@njit(nogil=True, cache=True, error_model="numpy")
def _add_tree(
    columns: np.ndarray,
    order: np.ndarray,
    ordered: np.ndarray,
    turns: np.ndarray,
    is_class: np.ndarray,
    chances: np.ndarray,
    step: float,
    logits: np.ndarray,
    explained: np.ndarray,
) -> None:
    residuals, nodes = is_class - chances, np.ones(len(logits), np.uint8)
    counts, sums, squares, curvatures = np.zeros((4, _NODES))
    for level in range(_DEPTH + 1):
        for i, residual in enumerate(residuals):
            counts[nodes[i]] += 1
            sums[nodes[i]] += residual
            squares[nodes[i]] += residual**2
            curvatures[nodes[i]] += chances[i] * (1 - chances[i])
        if level == _DEPTH:
            break
        means = sums / counts
        gains = np.where(squares / counts - means**2 > _LEAST_VARIANCE, 0, np.inf)
        chosen, thresholds = _best_splits(order, ordered, turns, nodes, residuals, counts, means, gains)
        for split in np.flatnonzero(np.isfinite(thresholds)):
            explained[chosen[split]] += gains[split] * counts[split]
        for i, node in enumerate(nodes):  # A node that does not split sends all to the left.
            nodes[i] = 2 * node + (columns[chosen[node], i] > thresholds[node])
    newton_steps = np.where(curvatures > 1e-150 * counts, step * sums / curvatures, 0)
    for i, node in enumerate(nodes):
        logits[i] += newton_steps[node]


@njit(nogil=True, cache=True, error_model="numpy")
def _best_splits(
    order: np.ndarray,
    ordered: np.ndarray,
    turns: np.ndarray,
    nodes: np.ndarray,
    residuals: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    gains: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's column and threshold. `gains` rises to the fall in the node's variance that they give."""
    chosen, thresholds = np.zeros(_NODES, np.uint32), np.full(_NODES, np.inf)
    for column in turns:
        left, excess, last = np.zeros((3, _NODES))
        for place, i in enumerate(order[column]):
            node, value = nodes[i], ordered[column, place]
            pairs = left[node] * (counts[node] - left[node])
            if excess[node] ** 2 > gains[node] * pairs and value > last[node] + _LEAST_GAP:
                gains[node], chosen[node] = excess[node] ** 2 / pairs, column
                thresholds[node] = (last[node] + value) / 2
            left[node] += 1
            excess[node] += residuals[i] - means[node]
            last[node] = value
    return chosen, thresholds
