"""The upward-downward Gibbs sampler over a whole corpus."""

import math

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from vdvae_gamma.gbn.documents import SETTLING_SWEEPS, Documents, Parameters, Sums
from vdvae_gamma.gbn.draws import TINY, fast_generator, gamma
from vdvae_gamma.gbn.kernels import add_tables
from vdvae_gamma.gbn.network import Arrays, Network, copy_into, normalised
from vdvae_gamma.gbn.settings import Priors
from vdvae_gamma.gbn.tokens import Tokens
from vdvae_gamma.seeds import Stream
from vdvae_gamma.workers import Workers, split


class Chain:
    """Add layers, then sweep. Random numbers are keyed by the seed, the sweep and the block of documents."""

    def __init__(self, data: csr_array, link: str, collapsed: bool, priors: Priors, seed: int) -> None:
        self.link, self.priors, self.seed, self.vocabulary = link, priors, seed, data.shape[1]
        self.tokens = Tokens(data) if collapsed else None
        self.documents = Documents(None if collapsed else data, np.ones(data.shape[0]))
        self.blocks = split(data.shape[0], 4 * math.ceil(data.shape[0] / 4096) if data.shape[0] >= 400 else 1)
        self.phi: list[np.ndarray] = []  # A collapsed layer's has no rows.
        self.by_unit: list[np.ndarray] = []  # The last sweep's n.
        self.r, self.gamma0, self.c0 = np.zeros(0, np.float32), 1.0, 1.0
        self.sweeps = self.settled_at = 0

    @property
    def shared(self) -> Parameters:
        return Parameters(self.phi, self.r, self.link, self.priors)

    def add_layer(self, width: int) -> None:
        generator = fast_generator(Stream.GBN_START, self.seed, len(self.phi))
        below = len(self.r) or self.vocabulary
        self.documents.add_layer(width)
        self.by_unit.append(np.zeros((below, width), np.int32))
        if self.tokens and not self.phi:
            self.phi.append(np.empty((0, width), np.float32))
            self.tokens.labels[:] = generator.integers(width, size=len(self.tokens.labels), dtype=np.uint16)
        else:
            self.phi.append(normalised(1 - generator.random((below, width), np.float32)))
        self.r, self.gamma0, self.c0 = np.full(width, 1 / width, np.float32), width / self.phi[0].shape[1], 1.0
        self.settled_at = self.sweeps + SETTLING_SWEEPS
        self.refresh()

    def refresh(self) -> None:
        """Recompute all that follows from the rest of the state."""
        if self.tokens:
            self.tokens.count(self.documents.counts[0], self.by_unit[0])
        self.parts = [self.documents.part(block) for block in self.blocks]
        for part in self.parts:
            part.update_shapes(self.phi)

    def sweep(self, workers: Workers) -> None:
        parts, tokens = self.parts, self.tokens
        streams = max(len(parts), tokens.groups if tokens else 0)
        generators = [fast_generator(Stream.GBN_SWEEP, self.seed, self.sweeps, block) for block in range(streams)]
        if tokens:
            shape, counts = self.documents.shape(0, self.r), self.documents.counts[0]
            tokens.relabel(generators, workers, self.priors.eta, shape, counts, self.by_unit[0])

        sums = [Sums.zeros(self.phi) for _ in range(min(workers.count, len(parts)))]
        workers.map(lambda block, worker: parts[block].upward(generators[block], self.shared, sums[worker]), len(parts))
        by_unit, top = sums.pop().absorb(sums)
        for layer in range(1 if tokens else 0, len(self.phi)):
            self.by_unit[layer] = by_unit[layer]
            self._draw_phi(layer, generators, workers)
        self._draw_top(generators[0], top)

        settling = self.sweeps < self.settled_at
        workers.map(lambda block, _: parts[block].downward(generators[block], self.shared, settling), len(parts))
        self.sweeps += 1

    def _draw_phi(self, layer: int, generators: list[Generator], workers: Workers) -> None:
        phi, counts = self.phi[layer], self.by_unit[layer]
        eta = np.full((1, phi.shape[1]), self.priors.eta, np.float32)
        pieces = split(len(phi), min(len(generators), math.ceil(phi.size / 50_000)))

        def draw(piece: int, _: int) -> None:
            rows = pieces[piece]
            gamma(generators[piece], counts[rows], eta, np.ones(rows.stop - rows.start), phi[rows])

        workers.map(draw, len(pieces))
        normalised(phi)

    def _draw_top(self, generator: Generator, counts: np.ndarray) -> None:
        """γ₀ with r integrated out, then r, then c₀."""
        exposure, width, thinned = self.documents.exposures()[-1].sum(), len(self.r), np.zeros(1, np.int64)
        add_tables(generator, counts[:, None], np.array([self.gamma0 / width]), thinned, np.empty(1, np.uint32))
        shape, rate = self.priors.gamma0
        self.gamma0 = max(generator.gamma(shape + thinned[0]) / (rate + math.log1p(exposure / self.c0)), TINY)
        self.r = (generator.gamma(self.gamma0 / width + counts) / (self.c0 + exposure)).clip(TINY).astype(np.float32)
        shape, rate = self.priors.c
        self.c0 = generator.gamma(shape + self.gamma0) / (rate + float(self.r.sum()))

    def prune(self) -> None:
        """Delete the top layer's units that hold no count."""
        documents = self.documents
        used = documents.counts[-1].any(0)
        for arrays in (self.phi, self.by_unit, documents.theta, documents.counts):
            if arrays[-1].shape[1]:
                arrays[-1] = arrays[-1].compress(used, axis=1)
        if self.tokens and len(self.phi) == 1:
            self.tokens.labels[:] = (np.cumsum(used) - 1)[self.tokens.labels]
        self.r, self.gamma0 = self.r[used], self.gamma0 * float(used.mean())
        self.refresh()

    def mean_phi(self, layer: int) -> np.ndarray:
        """E[Φ] given the last sweep's counts."""
        return normalised(np.add(self.by_unit[layer], self.priors.eta, dtype=np.float32))

    def network(self) -> Network:
        phi = [self.mean_phi(layer) for layer in range(len(self.phi))]
        c = np.array([np.median(c) for c in self.documents.c])
        return Network(phi, self.r, c, self.link, float(self.documents.value_rate.mean()))

    def state(self) -> Arrays:
        """All that `restore` needs. The arrays are live."""
        documents, tokens = self.documents, self.tokens
        lists = {"phi": self.phi, "n": self.by_unit, "theta": documents.theta, "m": documents.counts, "c": documents.c}
        arrays = {f"{name}{layer}": array for name, each in lists.items() for layer, array in enumerate(each)}
        if tokens:  # The labels say the same in less room.
            del arrays["n0"], arrays["m0"]
            arrays["labels"] = tokens.labels
        return arrays | {
            "r": self.r,
            "value_rate": documents.value_rate,
            "widths": np.array([phi.shape[1] for phi in self.phi]),
            "scalars": np.array([self.gamma0, self.c0, self.sweeps, self.settled_at]),
        }

    def restore(self, stored: Arrays) -> None:
        """On a chain that has no layers yet."""
        for width in stored["widths"].tolist():
            self.add_layer(width)
        copy_into(self.state(), stored)
        self.gamma0, self.c0, sweeps, settled_at = stored["scalars"].tolist()
        self.sweeps, self.settled_at = int(sweeps), int(settled_at)
        self.refresh()
