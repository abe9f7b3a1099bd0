"""The scores of Locatello et al. (2019), as disentanglement_lib defines and draws them. Higher is better."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import RandomState
from scipy.stats import entropy, rankdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.svm import LinearSVC

from vdvae_gamma.data.factors import Grid
from vdvae_gamma.errors import UserError
from vdvae_gamma.metrics.boosting import Boosted, boost
from vdvae_gamma.workers import Workers, start_workers

MOST_DIMENSIONS = 256
_IMAGES_A_CALL = 256
_BATCH, _BINS, _LEAST_SPREAD = 64, 20, 0.05


def disentanglement(
    encode: Callable[[np.ndarray], np.ndarray], grid: Grid, n: int = 10_000, seed: int = 0, threads: int | None = None
) -> dict[str, float]:
    """All scores of a function from uint8 images [N, 64, 64, C] to codes [N, D]. It sees each image once."""
    with start_workers(threads) as workers:
        return Study.of(encode, grid, n, seed, workers).scores()


@dataclass(frozen=True)
class Study:
    """Each score fits `n` points and is tested on half as many, from a fresh generator with the same seed."""

    codes: np.ndarray  # Of the whole grid.
    sizes: Sequence[int]
    n: int = 10_000
    seed: int = 0
    workers: Workers = field(default_factory=Workers)

    @classmethod
    def of(cls, encode: Callable[[np.ndarray], np.ndarray], grid: Grid, n: int, seed: int, workers: Workers) -> Self:
        blocks, images = [], len(grid.pixels)
        for rows in np.split(np.arange(images), range(_IMAGES_A_CALL, images, _IMAGES_A_CALL)):
            blocks.append(block := np.array(encode(grid.pixels[rows]), np.float64).reshape(len(rows), -1))
            if not 2 <= block.shape[1] <= MOST_DIMENSIONS:
                raise UserError(f"the scores need codes of 2 to {MOST_DIMENSIONS} numbers, not {block.shape[1]:,}")
            if not np.isfinite(block).all():
                raise UserError("some images have codes that are not finite")
        return cls(np.concatenate(blocks), grid.sizes, n, seed, workers)

    def scores(self) -> dict[str, float]:
        information, ranked = self.information(), self.information(by_rank=True)
        dci = dict(zip(("dci_disentanglement", "dci_informativeness", "dci_completeness"), self.dci(), strict=True))
        return {
            "beta_vae": self.beta_vae(),
            "factor_vae": self.factor_vae(),
            **dci,
            "modularity": modularity(information),
            "sap": self.sap(),
            "mig": self.mig(information),
            "mig_by_rank": self.mig(ranked),
            "active_dimensions": int((self._samples[0][0].std(0, ddof=1) >= _LEAST_SPREAD).sum()),
        }

    def beta_vae(self) -> float:
        """Higgins et al. (2017): tell from the mean distances of pairs which factor each pair shared."""
        random, points, shared = RandomState(self.seed), [], []
        for _ in range(self.n + self.n // 2):
            shared.append(factor := random.randint(len(self.sizes)))
            first, second = self._draw(random, _BATCH), self._draw(random, _BATCH)
            second[factor] = first[factor]
            points.append(abs(self._look_up(first) - self._look_up(second)).mean(0))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # 100 steps are the protocol.
            classifier = LogisticRegression().fit(points[: self.n], shared[: self.n])
        return classifier.score(points[self.n :], shared[self.n :])

    def factor_vae(self) -> float:
        """Kim and Mnih (2018): tell the fixed factor from the dimension that varies least."""
        random = RandomState(self.seed)
        variances = self._look_up(self._draw(random, self.n)).var(0, ddof=1)
        if not (kept := variances >= _LEAST_SPREAD**2).any():
            return 0.0
        train, test = np.zeros((2, kept.sum(), len(self.sizes)))
        for votes in [train] * self.n + [test] * (self.n // 2):
            factor, factors = random.randint(len(self.sizes)), self._draw(random, _BATCH)
            factors[factor] = factors[factor, 0]
            votes[(self._look_up(factors)[:, kept].var(0, ddof=1) / variances[kept]).argmin(), factor] += 1
        return float(test[range(len(test)), train.argmax(1)].sum() / test.sum())

    def dci(self, fit: Callable[..., Boosted] = boost, n: int | None = None) -> tuple[float, float, float]:
        """Eastwood and Williams (2018): disentanglement, informativeness and completeness. It fits `n` points."""
        (codes, factors), (test_codes, test_factors) = self._samples
        fits = [fit(codes[:n], labels[:n], test_codes, self.workers) for labels in factors]
        importances = np.stack([each.importances for each in fits], axis=1)
        accuracy = np.mean(np.stack([each.predictions for each in fits]) == test_factors)
        return _focus(importances), float(accuracy), _focus(importances.T)

    def sap(self) -> float:
        """Kumar et al. (2018): how much better a factor's best dimension predicts it than its second."""
        (codes, factors), (test_codes, test_factors) = self._samples

        def accuracy(task: int, _: int) -> float:
            dimension, factor = divmod(task, len(factors))
            classifier = LinearSVC(C=0.01, class_weight="balanced", dual=False)
            classifier.fit(codes[:, [dimension]], factors[factor])
            return classifier.score(test_codes[:, [dimension]], test_factors[factor])

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            accuracies = self.workers.map(accuracy, codes.shape[1] * len(factors))
        return float(_gaps(np.reshape(accuracies, (-1, len(factors)))).mean())

    def information(self, by_rank: bool = False) -> np.ndarray:
        """Between each binned dimension and each factor. Bins of equal counts ignore a dimension's skew."""
        codes, factors = self._samples[0]
        columns = rankdata(codes.T, axis=1) if by_rank else codes.T
        binned = (np.digitize(column, np.linspace(column.min(), column.max(), _BINS + 1)[:-1]) for column in columns)
        return np.array([[mutual_info_score(bins, labels) for labels in factors] for bins in binned])

    def mig(self, information: np.ndarray) -> float:
        """Chen et al. (2018)."""
        return float(np.mean(_gaps(information) / [entropy(np.bincount(labels)) for labels in self._samples[0][1]]))

    @cached_property
    def _samples(self) -> list[tuple[np.ndarray, np.ndarray]]:
        random = RandomState(self.seed)
        return [(self._look_up(factors := self._draw(random, n)), factors) for n in (self.n, self.n // 2)]

    def _draw(self, random: RandomState, n: int) -> np.ndarray:
        """[factors, n]"""
        return np.array([random.randint(size, size=n) for size in self.sizes])

    def _look_up(self, factors: np.ndarray) -> np.ndarray:
        return self.codes[np.ravel_multi_index(tuple(factors), self.sizes)]


def modularity(information: np.ndarray) -> float:
    """Ridgeway and Mozer (2018). A dimension that says nothing scores 0."""
    squares = information[information.any(1)] ** 2
    scores = 1 - (squares.sum(1) / squares.max(1) - 1) / (information.shape[1] - 1)
    return float(scores.sum() / len(information))


def _gaps(scores: np.ndarray) -> np.ndarray:
    """Each column's largest entry less its second."""
    return np.diff(np.sort(scores, axis=0)[-2:], axis=0)[0]


def _focus(importances: np.ndarray) -> float:
    """One less each row's entropy, weighted by its importance."""
    focus = 1 - entropy(importances + 1e-11, base=importances.shape[1], axis=1)
    return float(np.average(focus, weights=importances.sum(1) if importances.any() else None))
