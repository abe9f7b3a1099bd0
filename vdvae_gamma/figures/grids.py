"""The grid of reconstructions and samples that training writes."""

import numpy as np
import torch

from vdvae_gamma.figures.images import grid_rows, tile
from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.models.hierarchy import VAE

_RECONSTRUCTION_TEMPERATURE = 0.1


@torch.no_grad()
def training_grid(model: VAE, originals: np.ndarray, H: Hyperparams) -> np.ndarray:
    """Rows of images, their reconstructions from ever more layers up to all, then ever cooler samples."""
    n = len(originals)
    x, _ = model.preprocess(torch.from_numpy(originals))
    values = [layer.value for layer in model.infer(model.bottom_up(x), model.draw_noise(n)).layers]
    depths, temperatures = grid_rows(len(values), H.num_variables_visualize, H.num_temperatures_visualize)
    rows = [originals]
    rows += [model.render(model.generate(n, values[:depth], _RECONSTRUCTION_TEMPERATURE)) for depth in depths]
    rows += [model.render(model.generate(n, t=t)) for t in temperatures]
    return tile(np.concatenate(rows), columns=n)
