"""A trained model, ready to measure, from a run folder or a file of weights."""

import sys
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
from vdvae_gamma.models.text import TextVAE
from vdvae_gamma.project import Project
from vdvae_gamma.ranks import Ranks
from vdvae_gamma.runs import Run
from vdvae_gamma.tuning import tune

_IMAGES_WORTH_COMPILING = 50_000  # A rank. Fewer should be done before the compiler would be.


@dataclass(frozen=True)
class Trained:
    model: Any  # Of the class that `H.model` names.
    H: Hyperparams
    path: Path
    checkpoint: Checkpoint  # Without its tensors.
    weights: str  # Which of a run's weights these are, in words.

    @classmethod
    def load(cls, run: Path, request: Request, project: Project, device: torch.device, averaged: bool = True) -> Self:
        path = weights_to_measure(run)
        checkpoint = Checkpoint.load(path)
        progress = checkpoint.progress
        if progress and not (progress.updates or progress.restored):
            raise UserError(f"{path} holds only the random initial weights: the run has made no update yet")
        H = checkpoint.complete(request, {Kind.MODEL}).resolve()
        model = TextVAE(H, len(checkpoint.ema["log_topics"])) if H.model == "text" else project.image_model(H)
        checkpoint.load_into(model, averaged)
        model.to(device).requires_grad_(False).eval()
        weights = "OpenAI's weights"
        if progress:
            weights = "EMA weights" if averaged or checkpoint.model is None else "training weights"
            if run.is_dir():
                weights = f"{'best validated' if checkpoint.validation else 'latest'} {weights}"
        return cls(model, H, path, replace(checkpoint.shareable(), ema={}), weights)

    def of_kind(self, *models: str) -> Self:
        if self.H.model not in models:
            wanted = " or ".join(models)
            raise UserError(f"{self.path} holds a {self.H.model} model, and this command takes a {wanted} model")
        return self

    def is_unseen(self) -> bool:
        """Whether `H` names other data than the model was trained on."""
        trained = self.checkpoint.settings
        return trained is None or Path(trained.dataset) != Path(self.H.dataset)

    def evaluator(self, ranks: Ranks, console: Console, task: str, images: int) -> Evaluator:
        """Tune the model for a task of that many images or draws, and report its progress. Call it once."""
        H = self.H
        if H.compile == "auto" and images / ranks.size < _IMAGES_WORTH_COMPILING:
            H = replace(H, compile="off")
        tune(self.model, H)
        return Evaluator(self.model, H, ranks, console.say, partial(console.task_progress, task))

    def describe(self) -> str:
        progress = self.checkpoint.progress
        return f"{self.path}: {self.weights}" + (f" at step {progress.step:,}" if progress else "")

    def facts(self) -> dict[str, Any]:
        """What a stored result must say about the model. OpenAI's files say nothing of their training."""
        H, trained, progress = self.H, self.checkpoint.settings, self.checkpoint.progress
        return {
            "checkpoint": self.path.name,
            "weights": self.weights,
            "validated": self.checkpoint.validation is not None,
            "step": progress and progress.step,
            "training_seconds": progress and progress.seconds,
            "trained_on": trained and trained.dataset,
            "training_seed": trained and trained.seed,
            "timed": trained and trained.num_minutes is not None,
            "recipe": self.checkpoint.recipe(),
            **{
                name: getattr(H, name)
                for name in ("model", "decoder", "dataset", "latent", "posterior", "heads", "seed")
            },
            **{name: getattr(trained or H, name) for name in ("regulariser", "strength", "kl_weight")},
            "bits": 1 if H.likelihood == "bernoulli" else H.bits,
            "layers": len(self.model.layer_units),
            "parameters": sum(parameter.numel() for parameter in self.model.parameters()),
        }

    def store(self, command: str, result: dict[str, Any], logged_as: str | None = None) -> None:
        """Keep a result in the run, if the weights are in one."""
        run = Run(self.path.parent)
        try:
            if run.is_ours():
                run.store_result(command=command, **result)
                run.log(type=logged_as or command, **result)
        except OSError as error:  # Someone else's run can be measured too.
            print(f"the result was not stored: {error}", file=sys.stderr)
