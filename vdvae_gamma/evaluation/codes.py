"""An image model's codes: its posterior means, as users see them."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from vdvae_gamma.data.factors import GRIDS, Grid
from vdvae_gamma.data.images import Pixels
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.models.hierarchy import VAE


@torch.no_grad()
def code_batches(
    model: VAE, images: Pixels, rows: int, watch: Callable[[int, int], None]
) -> Iterator[list[np.ndarray]]:
    """Each layer's [N, zdim, R, R], from the top, for up to `rows` images at a time."""
    rows = min(len(images), rows)
    for start in range(0, len(images), rows):
        watch(start, len(images))
        pixels = images[start : start + rows]
        padded = np.resize(pixels, (rows, *pixels.shape[1:]))  # Another size would round equal images differently.
        means = model.posterior_means(model.bottom_up(model.preprocess(torch.tensor(padded))[0]))
        yield [model.family.natural(value)[: len(pixels)].cpu().numpy() for value in means]


def layer_encoder(
    model: VAE, layer: int, rows: int, watch: Callable[[int], None]
) -> Callable[[np.ndarray], np.ndarray]:
    """From images to flat codes, `rows` at a time. Layers count from 1 at the top. `watch` learns how many are done."""
    if layer > len(model.layer_units):
        raise UserError(f"there is no layer {layer}: the model has {len(model.layer_units)}")
    done = 0

    def encode(pixels: np.ndarray) -> np.ndarray:
        nonlocal done
        codes = [each[layer - 1] for each in code_batches(model, pixels, rows, lambda start, _: watch(done + start))]
        done += len(pixels)
        return np.concatenate(codes).reshape(len(pixels), -1)

    return encode


def read_grid(H: Hyperparams) -> Grid:
    if H.dataset not in GRIDS:
        raise UserError(f"the factors of {H.dataset} are not known: --dataset may be {', '.join(GRIDS)}")
    grid = GRIDS[H.dataset](Path(H.data_root).expanduser())
    grid.splits().train.check_fit(H)
    return grid
