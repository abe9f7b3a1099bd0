"""A trained model, ready to measure, from a run folder or a file of weights."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch

from vdvae_gamma.checkpoints import Checkpoint, weights_to_measure
from vdvae_gamma.console import Console
from vdvae_gamma.errors import UserError
from vdvae_gamma.evaluation.passes import Evaluator
from vdvae_gamma.hps import Hyperparams, Kind, Request
from vdvae_gamma.models.hierarchy import VAE
from vdvae_gamma.project import Project
from vdvae_gamma.ranks import Ranks
from vdvae_gamma.runs import Run
from vdvae_gamma.tuning import tune

_IMAGES_WORTH_COMPILING = 50_000  # A rank. Fewer should be done before the compiler would be.


@dataclass(frozen=True)
class Trained:
    model: VAE
    H: Hyperparams
    path: Path
    step: int | None  # OpenAI's files do not say.
    weights: str  # Which of a run's weights these are, in words.

    @classmethod
    def load(cls, run: Path, request: Request, project: Project, device: torch.device, averaged: bool = True) -> Self:
        path = weights_to_measure(run)
        checkpoint = Checkpoint.load(path)
        progress = checkpoint.progress
        if progress and not (progress.updates or progress.restored):
            raise UserError(f"{path} holds only the random initial weights: the run has made no update yet")
        H = checkpoint.complete(request, {Kind.MODEL}).resolve()
        model = project.build_model(H)
        checkpoint.load_into(model, averaged)
        model.to(device).requires_grad_(False).eval()
        weights = "OpenAI's weights"
        if progress:
            weights = "EMA weights" if averaged or checkpoint.model is None else "training weights"
            if run.is_dir():
                weights = f"{'best validated' if checkpoint.validation else 'latest'} {weights}"
        return cls(model, H, path, progress.step if progress else None, weights)

    def evaluator(self, ranks: Ranks, console: Console, task: str, images: int) -> Evaluator:
        """Tune the model for a task of that many images or draws, and report its progress. Call it once."""
        H = self.H
        if H.compile == "auto" and images / ranks.size < _IMAGES_WORTH_COMPILING:
            H = replace(H, compile="off")
        tune(self.model, H)
        return Evaluator(self.model, H, ranks, console.say, partial(console.task_progress, task))

    def describe(self) -> str:
        return f"{self.path}: {self.weights}" + (f" at step {self.step:,}" if self.step is not None else "")

    def facts(self) -> dict[str, Any]:
        """What a stored result must say about the model."""
        settings = {name: getattr(self.H, name) for name in ("dataset", "latent", "posterior", "heads", "seed")}
        return {"checkpoint": self.path.name, "weights": self.weights, "step": self.step, **settings}

    @property
    def run(self) -> Run | None:
        run = Run(self.path.parent)
        return run if run.is_ours() else None
