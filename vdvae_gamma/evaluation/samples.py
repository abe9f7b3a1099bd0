"""Images from the prior, a batch at a time."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from vdvae_gamma.evaluation.passes import rows_a_pass
from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.models.hierarchy import VAE
from vdvae_gamma.ranks import Ranks
from vdvae_gamma.seeds import Stream, derive_seed
from vdvae_gamma.tuning import compile_or_go_without, compiles, seed_device


@torch.no_grad()
def draw_samples(model: VAE, H: Hyperparams, ranks: Ranks, n: int, temperature: float) -> Iterator[np.ndarray]:
    batches = math.ceil(n / rows_a_pass(H, model.device))
    rows = math.ceil(n / batches)  # One shape throughout, so blocks compile once.
    if compiles(H, model.device):
        compile_or_go_without(lambda: model.generate(rows, t=temperature), ranks, print)
    for start in range(0, n, rows):
        seed_device(model.device, derive_seed(Stream.SAMPLES, H.seed, start))
        yield model.render(model.generate(rows, t=temperature))[: n - start]
