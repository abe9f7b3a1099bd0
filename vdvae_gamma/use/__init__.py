"""Using a trained model: what `vdvae_gamma.load` gives, and the commands built on it write."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from vdvae_gamma.evaluation.trained import Trained
from vdvae_gamma.hps import Request
from vdvae_gamma.project import Project
from vdvae_gamma.use.base import Loaded
from vdvae_gamma.use.images import LoadedImages


def wrap(trained: Trained, watch: Callable[[int, int], None] = lambda done, total: None) -> Loaded:
    if trained.H.model == "text":
        from vdvae_gamma.use.text import LoadedText  # It loads numba and scikit-learn.

        return LoadedText(trained, watch)
    return LoadedImages(trained, watch)


def load(run: str | PathLike[str], device: str | None = None, project: Project | None = None, **flags: Any) -> Loaded:
    """From a run folder or a checkpoint, on a GPU if there is one. `flags` are settings, such as `seed`."""
    where = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    where = torch.empty(0, device=where).device  # With its index.
    request = Request.of(flags.pop("hps", ""), {"compile": "off"} | flags)
    with torch.random.fork_rng([]):
        return wrap(Trained.load(Path(run).expanduser(), request, project or Project(), where))
