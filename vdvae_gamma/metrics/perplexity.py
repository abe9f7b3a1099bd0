"""Perplexity of held-out tokens, from word rates that are averaged over states before the logarithm."""

import math

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array


def log_likelihood(heldout: csr_array, rates: np.ndarray, totals: np.ndarray) -> float:
    """`rates` are at the non-zeros of `heldout`, and `totals` are each document's over all words."""
    return float(np.sum(heldout.data * np.log(rates / np.repeat(totals, np.diff(heldout.indptr)))))


def perplexity(nats: float, heldout: csr_array) -> float:
    """From the log-likelihood of all of `heldout`."""
    return math.exp(-nats / heldout.data.sum(dtype=np.float64))


def split_tokens(counts: csr_array, generator: Generator, heldout_share: float = 0.2) -> tuple[csr_array, csr_array]:
    """Observed and held-out counts. Each token is held out by a toss of its own."""
    heldout = counts.copy()
    heldout.data[:] = generator.binomial(counts.data.astype(np.int64), heldout_share)
    observed = counts - heldout
    heldout.eliminate_zeros()
    return observed, heldout
