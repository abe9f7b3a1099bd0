"""An image model's codes: its posterior means, as users see them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from vdvae_gamma.data.factors import GRIDS, Grid
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.models.hierarchy import VAE


@torch.no_grad()
def encode_images(model: VAE, pixels: np.ndarray) -> list[np.ndarray]:
    """Each layer's [N, zdim, R, R], from the top."""
    features = model.bottom_up(model.preprocess(torch.tensor(pixels))[0])
    return [model.family.natural(value).cpu().numpy() for value in model.posterior_means(features)]


def layer_encoder(
    model: VAE, layer: int, rows: int, watch: Callable[[int], None]
) -> Callable[[np.ndarray], np.ndarray]:
    """From images to flat codes, `rows` at a time. Layers count from 1 at the top. `watch` learns how many are done."""
    if layer > len(model.layer_units):
        raise UserError(f"there is no layer {layer}: the model has {len(model.layer_units)}")
    done = 0

    def encode(pixels: np.ndarray) -> np.ndarray:
        nonlocal done
        watch(done)
        done += len(pixels)
        codes = [encode_images(model, pixels[start : start + rows])[layer - 1] for start in range(0, len(pixels), rows)]
        return np.concatenate(codes).reshape(len(pixels), -1)

    return encode


def read_grid(H: Hyperparams) -> Grid:
    if H.dataset not in GRIDS:
        raise UserError(f"the factors of {H.dataset} are not known: --dataset may be {', '.join(GRIDS)}")
    grid = GRIDS[H.dataset](Path(H.data_root).expanduser())
    grid.splits().train.check_fit(H)
    return grid
