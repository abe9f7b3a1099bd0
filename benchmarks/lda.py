"""tomotopy's collapsed Gibbs LDA, with its learned asymmetric prior, measured as we measure our own sampler."""

import time
from typing import NamedTuple

import numpy as np
import tomotopy
from scipy.sparse import csr_array

from vdvae_gamma.gbn.heldout import HeldOut
from vdvae_gamma.gbn.settings import Priors
from vdvae_gamma.metrics.perplexity import perplexity


class Fitted(NamedTuple):
    sweep_seconds: list[float]
    perplexity: float
    topics: np.ndarray  # [topics, words]
    proportions: np.ndarray  # [documents, topics], averaged over the collected states.


def fit_lda(observed: csr_array, heldout: csr_array, width: int, sweeps: int, seed: int = 0) -> Fitted:
    """On one thread. Every fifth state of the later half is collected."""
    model, eta = tomotopy.LDAModel(k=width, eta=Priors().eta, seed=seed), Priors().eta
    filled = np.flatnonzero(np.diff(observed.indptr))
    for row in filled:
        entries = slice(*observed.indptr[row : row + 2])
        model.add_doc(list(map(str, np.repeat(observed.indices[entries], observed.data[entries].astype(int)))))
    model.train(0, workers=1)
    columns, score, seconds = np.array(list(model.used_vocabs), int), HeldOut(heldout), []
    collected, proportions = range(sweeps, sweeps // 2, -5), np.zeros((observed.shape[0], width))
    for sweep in range(1, sweeps + 1):
        started = time.process_time()
        model.train(1, workers=1)
        seconds.append(time.process_time() - started)
        if sweep in collected:
            topics = np.full((width, observed.shape[1]), eta, np.float32)  # It does not know the unseen words.
            topics[:, columns] = [model.get_topic_word_dist(k, normalize=False) for k in range(width)]
            topics /= topics.sum(1, keepdims=True)
            theta = np.tile(model.alpha / model.alpha.sum(), (observed.shape[0], 1)).astype(np.float32)
            theta[filled] = [document.get_topic_dist() for document in model.docs]
            score.add(slice(0, len(theta)), np.ascontiguousarray(topics.T), theta)
            proportions += theta / len(collected)
    return Fitted(seconds, perplexity(score.log_likelihood(), heldout), topics, proportions)
