"""Inference for new documents under a fixed network. Each block of them is a short chain of its own."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from vdvae_gamma.gbn.documents import SETTLING_SWEEPS, Documents, Parameters, Sums
from vdvae_gamma.gbn.draws import fast_generator
from vdvae_gamma.gbn.heldout import HeldOut
from vdvae_gamma.gbn.network import Network
from vdvae_gamma.gbn.settings import Priors
from vdvae_gamma.metrics.perplexity import perplexity
from vdvae_gamma.seeds import Stream
from vdvae_gamma.workers import Workers, split

_DOCUMENTS_A_BLOCK = 256


@dataclass(frozen=True)
class Frozen:
    network: Network
    sweeps: int
    seed: int
    workers: Workers

    @property
    def states(self) -> int:
        """Every sweep of the later half is averaged."""
        return self.sweeps - self.sweeps // 2

    def proportions(self, data: csr_array) -> np.ndarray:
        """The posterior mean of the first layer's θ / Σθ."""
        blocks, means = _blocks(data), np.zeros((data.shape[0], self.network.widths[0]), np.float32)

        def average(block: int, _: int) -> None:
            for theta in self._states(data[blocks[block]], block):
                means[blocks[block]] += theta / (theta.sum(1, keepdims=True) * self.states)

        self.workers.map(average, len(blocks))
        return means

    def perplexity(self, observed: csr_array, heldout: csr_array) -> float:
        blocks, score = _blocks(observed), HeldOut(heldout)

        def average(block: int, _: int) -> None:
            for theta in self._states(observed[blocks[block]], block):
                score.add(blocks[block], self.network.phi[0], theta)

        self.workers.map(average, len(blocks))
        return perplexity(score.log_likelihood(), heldout)

    def _states(self, data: csr_array, block: int) -> Iterator[np.ndarray]:
        network, generator = self.network, fast_generator(Stream.GBN_FROZEN, self.seed, block)
        shared, sums = Parameters(network.phi, network.r, network.link, Priors()), Sums.unwanted(network.phi)
        documents = Documents.starting(data, network)
        for sweep in range(self.sweeps):
            documents.upward(generator, shared, sums)
            documents.downward(generator, shared, settling=sweep < SETTLING_SWEEPS)
            if sweep >= self.sweeps - self.states:
                yield documents.first_layer_mean(network.r)


def _blocks(data: csr_array) -> list[slice]:
    return split(data.shape[0], math.ceil(data.shape[0] / _DOCUMENTS_A_BLOCK))
