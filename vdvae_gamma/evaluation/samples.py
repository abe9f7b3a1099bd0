"""Images from the prior, a batch at a time."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from vdvae_gamma.evaluation.passes import Evaluator
from vdvae_gamma.seeds import Stream, derive_seed
from vdvae_gamma.tuning import seed_device


@torch.no_grad()
def draw_samples(evaluator: Evaluator, n: int, temperature: float) -> Iterator[np.ndarray]:
    """This rank's share. Noise is keyed by batch, so any number of ranks draws the same images."""
    model, H, ranks = evaluator.model, evaluator.H, evaluator.ranks
    batches = math.ceil(n / evaluator.rows)
    rows = math.ceil(n / batches)  # One shape throughout, so blocks compile once.
    evaluator.warm_up(lambda: model.generate(rows, t=temperature))
    for batch in range(ranks.rank, batches, ranks.size):
        evaluator.watch(batch, batches)
        seed_device(model.device, derive_seed(Stream.SAMPLES, H.seed, batch))
        yield model.render(model.generate(rows, t=temperature))[: n - batch * rows]
