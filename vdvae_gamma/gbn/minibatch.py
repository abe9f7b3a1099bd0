"""Stochastic-gradient Riemannian MCMC (Cong et al., 2017): the slides' MLSGR, and its two baselines."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from vdvae_gamma.gbn.documents import Documents, Parameters, Sums
from vdvae_gamma.gbn.draws import TINY, fast_generator
from vdvae_gamma.gbn.frozen import Frozen
from vdvae_gamma.gbn.network import Arrays, Network, Outcome, copy_into, normalised
from vdvae_gamma.gbn.settings import INFERENCE_SWEEPS, Priors, Settings
from vdvae_gamma.gbn.team import Team
from vdvae_gamma.seeds import Stream
from vdvae_gamma.workers import Workers, split

_BURN_IN_A_LAYER, _COLLECTED_A_LAYER = 20, 10
_DOCUMENTS_A_BLOCK = 50


class MiniBatchSampler:
    """Each step infers a batch under the current network, and moves the network along the noisy gradient."""

    def __init__(self, settings: Settings, vocabulary: int, team: Team) -> None:
        self.settings, self.team, self.steps = settings, team, 0
        generator, sizes = fast_generator(Stream.GBN_START, settings.seed), (vocabulary, *settings.widths)
        # SGREM moves these weights as they are. For the others, they are Φ.
        self.weights = [generator.uniform(0.05, 1, shape).astype(np.float32) for shape in pairwise(sizes)]
        if settings.sampler != "sgrem":
            self.weights = [normalised(weights) for weights in self.weights]
        self.r = np.full(sizes[-1], 1 / sizes[-1], np.float32)
        self.curvatures = [np.zeros(width) for width in (*settings.widths, 1)]  # M of each Φ, and last of r.
        self.typical = np.ones(len(sizes))  # The last batch's c of each layer, and last its α.

    def network(self) -> Network:
        phi = [normalised(weights.copy()) for weights in self.weights]
        return Network(phi, self.r.copy(), self.typical[:-1].copy(), self.settings.link, float(self.typical[-1]))

    def step(self, batch: csr_array, corpus_size: int, workers: Workers) -> None:
        network, settings = self.network(), self.settings
        sums, exposure = self._infer(batch, network, workers)
        scale = corpus_size / (batch.shape[0] * _COLLECTED_A_LAYER * len(network.phi))
        counts = [np.multiply(each, scale, dtype=np.float32) for each in sums.by_unit]

        size = ((21 + self.steps) / 21) ** -0.7
        for curvature, new in zip(self.curvatures, [*(each.sum(0) for each in counts), exposure * scale], strict=True):
            curvature += (size / 2 if self.steps else 1) * (new - curvature)
        generator = fast_generator(Stream.GBN_SWEEP, settings.seed, self.steps)
        for layer, (weights, n) in enumerate(zip(self.weights, counts, strict=True)):
            if settings.sampler == "sgrem":
                drift = n + settings.eta - weights - n.sum(0) * network.phi[layer]
                weights[:] = np.abs(_langevin(generator, weights, drift, 0.1 * ((21 + self.steps) / 21) ** -0.9))
            else:
                curvature = self.curvatures[layer] if settings.sampler == "mlsgr" else self.curvatures[0].mean()
                sizes = size / np.maximum(curvature, len(weights) * settings.eta)
                weights[:] = simplex_step(generator, weights, n + np.float32(settings.eta), sizes)
        drift = sums.top * scale + 1 / len(self.r) - self.r * (1 + exposure * scale)  # γ₀ = c₀ = 1.
        self.r[:] = np.abs(_langevin(generator, self.r, drift, size / max(1, self.curvatures[-1][0]))).clip(TINY)
        self.steps += 1

    def _infer(self, batch: csr_array, network: Network, workers: Workers) -> tuple[Sums, float]:
        """The counts and Q, summed over the collected sweeps and over the blocks of all ranks."""
        blocks, team, depth = (
            split(batch.shape[0], math.ceil(batch.shape[0] / _DOCUMENTS_A_BLOCK)),
            self.team,
            len(network.phi),
        )
        mine = range(team.rank, len(blocks), team.size)
        shared, unwanted = Parameters(network.phi, network.r, network.link, Priors()), Sums.unwanted(network.phi)
        sums = [Sums.zeros(network.phi) for _ in range(max(1, min(workers.count, len(mine))))]
        start = Network(network.phi, network.r, np.ones(depth), network.link, 1.0)

        def sweep_block(task: int, worker: int) -> tuple[int, float, np.ndarray]:
            generator = fast_generator(Stream.GBN_BATCH, self.settings.seed, self.steps, mine[task])
            documents, exposure = Documents.starting(batch[blocks[mine[task]]], start), 0.0
            for sweep in range(-_BURN_IN_A_LAYER * depth, _COLLECTED_A_LAYER * depth):
                documents.upward(generator, shared, sums[worker] if sweep >= 0 else unwanted)
                exposure += documents.exposures()[-1].sum() if sweep >= 0 else 0
                documents.downward(generator, shared)
            return mine[task], exposure, np.stack([*documents.c, documents.value_rate])

        results = sorted(each for theirs in team.gather(workers.map(sweep_block, len(mine))) for each in theirs)
        total = sums.pop().absorb(sums)
        for array in total.arrays():
            team.sum_in_place(array)
        rates = np.hstack([rates for _, _, rates in results])
        self.typical[:] = *np.median(rates[:-1], axis=1), rates[-1].mean()
        return total, sum(exposure for _, exposure, _ in results)

    def state(self) -> Arrays:
        """The arrays are live, but for `steps`."""
        lists: dict[str, list[Any]] = {"weights": self.weights, "curvature": self.curvatures}
        arrays = {f"{name}{layer}": array for name, each in lists.items() for layer, array in enumerate(each)}
        return arrays | {"r": self.r, "typical": self.typical, "steps": np.array([self.steps])}


def simplex_step(generator: Generator, phi: np.ndarray, concentration: np.ndarray, size: np.ndarray) -> np.ndarray:
    """One step of each column toward Dirichlet(concentration)."""
    moved = _langevin(generator, phi, concentration - concentration.sum(0) * phi, size)
    # Back to the plane along φ, which gives the noise its right covariance, and then reflect at zero.
    return normalised(np.abs(moved - (moved.sum(0) - 1) * phi))


def _langevin(generator: Generator, x: np.ndarray, drift: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    size = np.asarray(size, np.float32)
    return x + size * drift + np.sqrt(2 * size * x) * generator.standard_normal(x.shape, np.float32)


class MiniBatchFit:
    """A run over one corpus, which may be a memory map. It is reshuffled every epoch."""

    def __init__(
        self, settings: Settings, data: csr_array, heldout: csr_array | None, stored: Arrays | None, team: Team
    ) -> None:
        self.data, self.heldout, self.total, self.widths = data, heldout, settings.sweeps, list(settings.widths)
        self.sampler = MiniBatchSampler(settings, data.shape[1], team)
        self._epoch, self._order = -1, np.arange(0)
        if stored:
            copy_into(self.state(), stored)
            self.sampler.steps = stored["steps"].item()

    @property
    def done(self) -> int:
        return self.sampler.steps

    def advance(self, workers: Workers) -> Outcome | None:
        settings, documents = self.sampler.settings, self.data.shape[0]
        size = min(documents, settings.batch_size or documents)
        epoch, batch = divmod(self.done, documents // size)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, fast_generator(Stream.ORDER, settings.seed, epoch).permutation(documents)
        self.sampler.step(self.data[self._order[batch * size :][:size]], documents, workers)
        if self.done < self.total:
            return None
        frozen = Frozen(self.sampler.network(), INFERENCE_SWEEPS, settings.seed, workers)
        if self.heldout is None:
            return Outcome(frozen.network)
        score = self.sampler.team.from_first(lambda: frozen.perplexity(self.data, self.heldout))
        return Outcome(frozen.network, score, frozen.states)

    def state(self) -> Arrays:
        return self.sampler.state()
