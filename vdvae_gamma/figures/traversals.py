"""What the single-layer VAE's units respond to, and what they draw."""

from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import stats

from vdvae_gamma.data.factors import Grid
from vdvae_gamma.figures.images import tile
from vdvae_gamma.files import replacing
from vdvae_gamma.models.hierarchy import VAE

MOST_IMAGES = 150_000  # About 150 for each point of a position map.
_COLUMNS, _FRAMES = 5, 24
_INCHES_A_CELL = 0.62
_SHAPE_COLOURS = "tab:red", "tab:green", "tab:blue"  # Square, ellipse and heart, as in the paper.


@torch.no_grad()
def traverse(model: VAE, image: np.ndarray, steps: int) -> np.ndarray:
    """[units, steps, H, W, C]: each unit runs over its family's span, while the others keep the image's code."""
    (code,) = model.posterior_means(model.bottom_up(model.preprocess(torch.tensor(image))[0]))
    units, values = code.shape[1], model.family.from_natural(torch.linspace(*model.family.span, steps)).to(code)
    codes = code.repeat(units, steps, 1, 1, 1)
    for unit in range(units):
        codes[unit, :, unit, 0, 0] = values
    return np.stack([model.render(model.generate(steps, [row])) for row in codes])


def animate(path: Path, model: VAE, image: np.ndarray) -> None:
    """A tile for each unit, there and back."""
    frames = [
        tile(units, columns=min(len(units), 10)).squeeze() for units in traverse(model, image, _FRAMES).swapaxes(0, 1)
    ]
    with replacing(path) as partial:
        iio.imwrite(partial, frames + frames[-2:0:-1], plugin="pillow", extension=".gif", duration=70, loop=0)


def draw_latents(path: Path, model: VAE, image: np.ndarray, grid: Grid, rows: np.ndarray, codes: np.ndarray) -> None:
    """Figure 5, from the `codes` of those `rows`. A unit's panels share one scale, and an idle unit's are flat."""
    factors = dict(zip(grid.factors, np.unravel_index(rows, grid.sizes), strict=True))
    panels: dict[str, tuple[str, ...]] = {name: (name,) for name in factors}
    if "x" in factors:
        panels = {"position": ("y", "x"), "scale": ("scale", "shape"), "rotation": ("orientation", "shape")}

    def mean_by(names: tuple[str, ...]) -> np.ndarray:
        cells = tuple(factors[name] for name in names)
        totals = np.zeros([*(grid.factors[name] for name in names), codes.shape[1] + 1])
        np.add.at(totals, cells, np.c_[codes, np.ones(len(codes))])
        return np.moveaxis(totals[..., :-1] / totals[..., -1:], -1, 0)

    means, pictures = {title: mean_by(names) for title, names in panels.items()}, traverse(model, image, _COLUMNS)
    titles = [*panels, *(f"{value:g}" for value in np.linspace(*model.family.span, _COLUMNS))]
    figure = Figure((_INCHES_A_CELL * len(titles) + 0.3, _INCHES_A_CELL * len(pictures) + 0.3), layout="constrained")
    table = figure.subplots(len(pictures), len(titles), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for unit, row in enumerate(table):
        low, high = (extreme([extreme(mean[unit]) for mean in means.values()]) for extreme in (np.min, np.max))
        centre, reach = (low + high) / 2, 0.55 * max(high - low, 1)
        for axes, (title, mean) in zip(row, means.items(), strict=False):
            if title == "position":
                axes.imshow(mean[unit], cmap="RdBu_r", vmin=centre - reach, vmax=centre + reach)
            else:
                axes.set_prop_cycle(color=_SHAPE_COLOURS if mean.ndim == 3 else ["black"])
                axes.plot(mean[unit], linewidth=0.8)
                axes.set(ylim=(centre - reach, centre + reach), box_aspect=1)
        for axes, picture in zip(row[len(panels) :], pictures[unit], strict=True):
            axes.imshow(picture, cmap="gray", vmin=0, vmax=255)
        row[0].set_ylabel(unit + 1, rotation=0, va="center", labelpad=8)
    for axes, title in zip(table[0], titles, strict=True):
        axes.set_title(title, fontsize=9)
    save(figure, path)


@torch.no_grad()
def draw_activations(path: Path, model: VAE, images: np.ndarray) -> None:
    """Figure 1, of the encoder's last hidden layer. The densities have the activations' mean and variance."""
    linear = model.bottom_up(model.preprocess(torch.tensor(images))[0])[1].float().cpu().numpy().ravel()
    figure, positive = Figure((7, 2.6), layout="constrained"), linear[linear > 0]
    titles = "before the ReLU", f"after it, without the {np.mean(linear <= 0):.0%} that are zero"
    for axes, values, title in zip(figure.subplots(1, 2), (linear, positive), titles, strict=True):
        mean, variance = values.mean(), values.var()
        heights, edges = np.histogram(values, 80, tuple(np.quantile(values, [0.001, 0.999])), density=True)
        axes.stairs(heights, edges, fill=True, color="lightgrey")
        fitted: dict[str, Any] = {"Gaussian": stats.norm(mean, variance**0.5)}
        if values is positive:
            fitted["gamma"] = stats.gamma(mean**2 / variance, scale=variance / mean)
        for name, density in fitted.items():
            axes.plot(centres := (edges[1:] + edges[:-1]) / 2, density.pdf(centres), label=name)
        axes.set(title=title, yticks=[])
        axes.legend(frameon=False)
    save(figure, path)


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110)
