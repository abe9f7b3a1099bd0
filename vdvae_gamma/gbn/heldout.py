"""Averages the word rates of sampled states, at the held-out tokens only."""

import numpy as np
from scipy.sparse import csr_array

from vdvae_gamma.gbn.kernels import add_rates
from vdvae_gamma.gbn.lanes import new_table
from vdvae_gamma.metrics.perplexity import log_likelihood


class HeldOut:
    def __init__(self, counts: csr_array) -> None:
        self.counts, self.rates, self.totals = counts, np.zeros(counts.nnz), np.zeros(counts.shape[0])

    def add(self, rows: slice, phi: np.ndarray, theta: np.ndarray) -> None:
        """One state of those rows. Threads may add different rows at once."""
        starts = self.counts.indptr[rows.start : rows.stop + 1]
        add_rates(starts, self.counts.indices, phi, theta, self.rates, new_table(phi.shape[1]))
        self.totals[rows] += theta.sum(1)

    def log_likelihood(self) -> float:
        return log_likelihood(self.counts, self.rates, self.totals)
