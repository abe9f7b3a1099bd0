"""The hidden state of a set of documents, and the half of a sweep that treats each document alone."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from vdvae_gamma.gbn import kernels
from vdvae_gamma.gbn.draws import TINY, gamma
from vdvae_gamma.gbn.network import Network
from vdvae_gamma.gbn.settings import Priors

SETTLING_SWEEPS = 10  # The rates are left alone for so long after a start, as in the authors' code.
_RATE_LIMIT = 1e12  # Empty documents reach it.


class Parameters(NamedTuple):
    """What all documents share."""

    phi: list[np.ndarray]
    r: np.ndarray
    link: str
    priors: Priors


class Sums(NamedTuple):
    """Counts over documents. They are integers, so the order of adding cannot matter."""

    by_unit: list[np.ndarray]  # n, shaped like each Φ.
    top: np.ndarray  # X.

    @classmethod
    def zeros(cls, phi: list[np.ndarray]) -> Self:
        return cls([np.zeros(each.shape, np.int32) for each in phi], np.zeros(phi[-1].shape[1], np.int64))

    @classmethod
    def unwanted(cls, phi: list[np.ndarray]) -> Self:
        return cls.zeros([each[:0] for each in phi])

    def arrays(self) -> list[np.ndarray]:
        return [*self.by_unit, self.top]

    def absorb(self, others: list[Self]) -> Self:
        for other in others:
            for mine, theirs in zip(self.arrays(), other.arrays(), strict=True):
                mine += theirs
        return self


@dataclass
class Documents:
    """Lists run over layers. With a collapsed first layer there is no `data`, and `theta[0]` has no columns."""

    data: csr_array | None
    value_rate: np.ndarray  # The real link's α.
    theta: list[np.ndarray] = field(default_factory=list)
    counts: list[np.ndarray] = field(default_factory=list)  # m.
    c: list[np.ndarray] = field(default_factory=list)  # The prior rate of each layer's θ.
    shapes: list[np.ndarray] = field(default_factory=list)  # Its prior shape a = Φθ, for all but the top.

    @classmethod
    def starting(cls, data: csr_array, network: Network) -> Self:
        """New documents, with even units and the network's typical rates."""
        self = cls(data, np.full(data.shape[0], network.value_rate))
        for width, c in zip(network.widths, network.c.tolist(), strict=True):
            self.add_layer(width, c)
        self.update_shapes(network.phi)
        return self

    def __len__(self) -> int:
        return len(self.value_rate)

    def add_layer(self, width: int, c: float = 1.0) -> None:
        """Call `update_shapes` afterwards."""
        collapsed = self.data is None and not self.theta
        if self.theta:
            self.shapes.append(np.empty(self.counts[-1].shape, np.float32))
        self.theta.append(np.full((len(self), 0 if collapsed else width), 1 / width, np.float32))
        self.counts.append(np.zeros((len(self), width), np.int32))
        self.c.append(np.full(len(self), c))

    def part(self, rows: slice) -> "Documents":
        """Views, so that updating the part updates the whole."""
        arrays = ([array[rows] for array in each] for each in (self.theta, self.counts, self.c, self.shapes))
        return Documents(None if self.data is None else self.data[rows], self.value_rate[rows], *arrays)

    def shape(self, layer: int, r: np.ndarray) -> np.ndarray:
        return self.shapes[layer] if layer < len(self.shapes) else r[None]

    def update_shapes(self, phi: list[np.ndarray]) -> None:
        for layer in range(len(self.shapes)):
            self._update_shape(layer, phi)

    def exposures(self) -> list[np.ndarray]:
        """q = -log(1 - p) of each layer, and last that of r."""
        q = [np.ones(len(self))]
        for c in self.c:
            q.append(np.log1p(q[-1] / c))
        return q

    def first_layer_mean(self, r: np.ndarray) -> np.ndarray:
        """E[θ] given the counts, which has less noise than a draw."""
        mean = np.add(self.counts[0], self.shape(0, r), dtype=np.float32)
        mean *= (1 / (self.c[0] + 1)).astype(np.float32)[:, None]
        return np.maximum(mean, TINY, out=mean)

    def upward(self, generator: Generator, shared: Parameters, sums: Sums) -> None:
        """Pass counts up through the layers, and add them to `sums`."""
        phi, theta, counts, data = shared.phi, self.theta, self.counts, self.data
        used = np.empty(max(each.shape[1] for each in phi), np.uint32)
        if data is not None:
            link, matrix = kernels.Link[shared.link.upper()].value, (data.indptr, data.indices, data.data)
            pile = kernels.Pile.onto(counts[0], sums.by_unit[0])
            kernels.deal_data(generator, link, *matrix, self.value_rate, phi[0], theta[0], pile)
            if shared.link == "real":
                shape, rate = shared.priors.value_rate
                self.value_rate[:] = generator.gamma(shape + counts[0].sum(1)) / (rate + data.sum(1))
        for t in range(1, len(phi)):
            pile = kernels.Pile.onto(counts[t], sums.by_unit[t])
            kernels.deal_upward(generator, counts[t - 1], phi[t], theta[t], pile, used)
        kernels.add_tables(generator, counts[-1], shared.r, sums.top, used)

    def downward(self, generator: Generator, shared: Parameters, settling: bool = False) -> None:
        """Draw θ from the top down, and only then the rates.

        The authors draw the rates first. But Φ and r were drawn with θ integrated out, so the old θ is
        stale at that point, and their sweep does not leave the posterior invariant.
        """
        q = self.exposures()
        for t in range(len(self.theta) - 1, 0, -1):
            self._draw_theta(t, generator, shared.r, q[t])
            self._update_shape(t - 1, shared.phi)
        if not settling:
            self.draw_rates(generator, shared)
        if self.data is not None:
            self._draw_theta(0, generator, shared.r, q[0])

    def draw_rates(self, generator: Generator, shared: Parameters) -> None:
        """The first layer's with its θ integrated out, and the others given theirs."""
        (a, b), (shape, rate) = shared.priors.p, shared.priors.c
        totals = [np.einsum("jk->j", theta) for theta in self.theta[1:]] + [np.full(len(self), shared.r.sum())]
        p, not_p = generator.gamma(a + np.einsum("jk->j", self.counts[0])), generator.gamma(b + totals[0])
        self.c[0][:] = np.clip((not_p + TINY) / (p + TINY), 1 / _RATE_LIMIT, _RATE_LIMIT)
        for t in range(1, len(self.c)):
            self.c[t][:] = np.maximum(generator.gamma(shape + totals[t]) / (rate + totals[t - 1]), 1 / _RATE_LIMIT)

    def _draw_theta(self, layer: int, generator: Generator, r: np.ndarray, q: np.ndarray) -> None:
        gamma(generator, self.counts[layer], self.shape(layer, r), 1 / (self.c[layer] + q), self.theta[layer])

    def _update_shape(self, layer: int, phi: list[np.ndarray]) -> None:
        shape = np.matmul(self.theta[layer + 1], phi[layer + 1].T, out=self.shapes[layer])
        np.maximum(shape, TINY, out=shape)
