"""How well features tell documents' classes apart, by the protocol of Zhou, Cong and Chen (2016)."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import minimize
from sklearn.model_selection import StratifiedKFold

Labelled = tuple[np.ndarray, np.ndarray]


def accuracy(train: Labelled, test: Labelled, exponents: Sequence[int] = range(-10, 16)) -> float:
    """Of one-against-rest logistic regression without an intercept. Five folds of `train` choose C = 2^exponent."""
    features, labels = np.asarray(train[0], np.float32), np.asarray(train[1])
    classes = np.unique(labels)
    signs = np.where(labels[:, None] == classes, np.float32(1), np.float32(-1))

    def score(weights: np.ndarray, features: np.ndarray, labels: np.ndarray) -> float:
        return float(np.mean(classes[(features @ weights).argmax(1)] == labels))

    scores = [
        [score(weights, features[out], labels[out]) for weights in _fits(features[kept], signs[kept], exponents)]
        for kept, out in StratifiedKFold(5).split(features, labels)
    ]
    *_, weights = _fits(features, signs, exponents[: np.mean(scores, 0).argmax() + 1])
    return score(weights, *test)


def _fits(features: np.ndarray, signs: np.ndarray, exponents: Sequence[int]) -> Iterator[np.ndarray]:
    """LIBLINEAR's minimum for each C. All classes are fitted at once, from the last C's weights, in whitened axes."""
    spreads, axes = np.linalg.eigh(features.T @ features)
    features, weights = features @ axes, np.zeros((len(axes), signs.shape[1]))

    def loss(flat: np.ndarray, scale: np.ndarray, c: float) -> tuple[float, np.ndarray]:
        weights = flat.reshape(len(axes), -1) * scale
        margins = (features @ weights.astype(np.float32) * signs).clip(max=40)
        small = np.exp(-np.minimum(np.abs(margins), 40))
        nats = (np.log(1 + small) - np.minimum(margins, 0)).sum(dtype=np.float64)
        slopes = signs * np.exp(-np.maximum(margins, 0)) / (1 + small)
        return nats + np.sum(weights**2) / (2 * c), ((weights / c - features.T @ slopes) * scale).ravel()

    for c in 2.0 ** np.array(exponents):
        scale = (1 / c + spreads.clip(0)[:, None] / (4 * signs.shape[1])) ** -0.5
        start = (weights / scale).ravel()
        found = minimize(loss, start, (scale, c), "L-BFGS-B", jac=True, options={"ftol": 1e-5}).x
        weights = found.reshape(len(axes), -1) * scale
        yield axes @ weights
