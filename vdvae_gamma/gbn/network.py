"""A fitted network, and what its units mean."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from vdvae_gamma.gbn.draws import TINY_WEIGHT

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Network:
    phi: list[np.ndarray]  # [units below, units]. Each column sums to 1.
    r: np.ndarray  # The top layer's shapes.
    c: np.ndarray  # Each layer's rate: the median over the training documents.
    link: str
    value_rate: float  # The real link's α: the mean over the training documents.

    @property
    def widths(self) -> list[int]:
        return [phi.shape[1] for phi in self.phi]

    def below(self, layer: int) -> int:
        """The layer whose units are the rows of this layer's `phi`."""
        return layer - 1

    @cached_property
    def topics(self) -> list[np.ndarray]:
        """For each layer, its units as distributions over the words: [units, words]."""
        topics = [self.phi[0].T]
        for layer, phi in enumerate(self.phi[1:], start=1):
            topics.append(phi.T @ topics[self.below(layer)])
        return topics

    @cached_property
    def weights(self) -> list[np.ndarray]:
        """For each layer, how much the prior uses each unit."""
        return list(accumulate(self.phi[:0:-1], lambda r, phi: phi @ r, initial=self.r))[::-1]

    def ranking(self, layer: int) -> np.ndarray:
        return np.argsort(-self.weights[layer], kind="stable")

    def ranked_topics(self, layer: int) -> np.ndarray:
        return self.topics[layer][self.ranking(layer)]

    def links(self, layer: int, roots: list[int], threshold: float, most: int) -> list[tuple[int, int, int, float]]:
        """The trees below `roots`, as (layer, parent, child, weight).

        A unit keeps its `most` heaviest links, of those above `threshold` times the even weight.
        """
        found = []
        while layer:
            phi = self.phi[layer]
            for parent in roots:
                heaviest = np.argsort(-phi[:, parent])[:most]
                children = heaviest[phi[heaviest, parent] > threshold / len(phi)].tolist()
                found += [(layer, parent, child, float(phi[child, parent])) for child in children]
            layer, roots = self.below(layer), sorted({child for at, _, child, _ in found if at == layer})
        return found

    def imagine(self, n: int, generator: Generator) -> np.ndarray:
        """Word rates [n, words] of documents drawn from the prior."""
        shape = np.tile(self.r.astype(np.float64), (n, 1))
        for phi, c in zip(self.phi[::-1], self.c[::-1], strict=True):
            shape = generator.gamma(shape, 1 / c) @ phi.T
        return shape


def copy_into(live: Arrays, stored: Arrays) -> None:
    for name, array in live.items():
        array[:] = stored[name]


def normalised(weights: np.ndarray) -> np.ndarray:
    """Scale the columns of an fp32 matrix to sum to 1, in place."""
    weights *= (1 / weights.sum(0, dtype=np.float64)).astype(np.float32)
    return np.maximum(weights, TINY_WEIGHT, out=weights)


class Outcome(NamedTuple):
    """What a stage of fitting gives."""

    network: Network
    perplexity: float | None = None  # Of held-out tokens, if there were any.
    states: int = 0  # How many were averaged for it.
