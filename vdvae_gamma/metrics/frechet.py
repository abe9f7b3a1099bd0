"""The Fréchet distance between Gaussians fitted to two sets of features (Heusel et al., 2017)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg

_ROWS_AT_ONCE = 2048  # Adding to the matrix of products costs a pass over it, however few the rows.


class Gaussian(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


def moment_sums(batches: Iterable[np.ndarray], features: int) -> np.ndarray:
    """Σ [1, x]ᵀ[1, x] over all rows x, which holds their count, sum and products. Those of parts add up."""
    sums = np.zeros((features + 1, features + 1))
    waiting: list[np.ndarray] = []

    def add_waiting() -> None:
        rows = np.pad(np.concatenate(waiting, dtype=np.float64), [(0, 0), (1, 0)], constant_values=1)
        sums[:] += rows.T @ rows
        waiting.clear()

    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= _ROWS_AT_ONCE:
            add_waiting()
    if waiting:
        add_waiting()
    return sums


def fit_gaussian(sums: np.ndarray) -> Gaussian:
    """With the unbiased covariance, as in published FIDs."""
    n, mean = sums[0, 0], sums[0, 1:] / sums[0, 0]
    return Gaussian(mean, (sums[1:, 1:] - n * np.outer(mean, mean)) / (n - 1))


def frechet_distance(a: Gaussian, b: Gaussian) -> float:
    """|μ₁ - μ₂|² + tr(Σ₁ + Σ₂ - 2·(Σ₁Σ₂)^½). Either covariance may be singular.

    With Σ = LLᵀ, the product Σ₁Σ₂ has the eigenvalues of the symmetric MᵀM, where M = L₁ᵀL₂. So no
    matrix square root or complex number is needed.
    """
    overlap = _factor(a.covariance).T @ _factor(b.covariance)
    root_trace = np.sqrt(np.linalg.eigvalsh(overlap.T @ overlap).clip(min=0)).sum()
    distance = np.square(a.mean - b.mean).sum() + a.covariance.trace() + b.covariance.trace() - 2 * root_trace
    return float(np.maximum(distance, 0))


def _factor(covariance: np.ndarray) -> np.ndarray:
    """L, with a column for each dimension of the covariance's range, by Cholesky with pivoting."""
    lower, pivots, rank, _ = linalg.lapack.dpstrf(covariance, lower=True)
    return np.tril(lower)[np.argsort(pivots), :rank]
