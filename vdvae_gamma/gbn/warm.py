"""First topics for the neural model, from a one-layer Gibbs chain."""

import time
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from vdvae_gamma.console import Console
from vdvae_gamma.gbn.fitting import start_fit
from vdvae_gamma.gbn.gibbs import GibbsFit
from vdvae_gamma.gbn.settings import Settings
from vdvae_gamma.workers import start_workers


class Topics(NamedTuple):
    by_word: np.ndarray  # Tokens, [words, topics].
    concentration: np.ndarray
    sweeps: int


def find_topics(counts: csr_array, settings: Settings, seconds: float, threads: int, console: Console) -> Topics:
    """The mean of every fifth state in the later half of the sweeps, or of the `seconds` if they end sooner."""
    fit = start_fit(settings, counts, None)
    assert isinstance(fit, GibbsFit)
    chain, started, done, states = fit.chain, time.monotonic(), 0.0, 0
    by_word = np.zeros(chain.by_unit[0].shape, np.float32)
    with start_workers(threads) as workers:
        while done < 1:
            console.task_progress("finding topics", int(1e6 * done) + chain.sweeps, 10**6)
            chain.sweep(workers)
            done = max(chain.sweeps / settings.sweeps, (time.monotonic() - started) / seconds)
            if done >= 1 or (done > 0.5 and chain.sweeps % 5 == 0):
                by_word += chain.by_unit[0]
                states += 1
    console.close()
    return Topics(by_word / states, chain.r, chain.sweeps)
