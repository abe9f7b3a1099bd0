"""Training on images."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from vdvae_gamma.data.batches import BatchStream, evaluation_batch
from vdvae_gamma.evaluation.layers import measure_layers
from vdvae_gamma.evaluation.likelihood import measure_likelihood
from vdvae_gamma.evaluation.passes import Evaluator
from vdvae_gamma.figures.grids import training_grid
from vdvae_gamma.figures.images import write_picture
from vdvae_gamma.models.hierarchy import VAE
from vdvae_gamma.objectives import Elbo, Objective
from vdvae_gamma.objectives.regularised import Regularised
from vdvae_gamma.seeds import Stream, derive_seed
from vdvae_gamma.training.task import Task
from vdvae_gamma.tuning import eagerly, seed_device


class ImageTask(Task):
    def read_data(self) -> None:
        train, self.valid, _ = self.project.set_up_data(self.H)
        train.check_fit(self.H)
        self.valid.check_fit(self.H)
        self.stream = BatchStream(train, self.H, self.ranks.rank, self.ranks.size)

    def describe_data(self) -> str:
        return f"{len(self.stream.examples):,} training and {len(self.valid):,} validation images"

    def build_model(self) -> VAE:
        return self.project.image_model(self.H)

    def objective(self, model: VAE) -> Objective:
        return Elbo(model)

    def validate(self, model: VAE, watch: Callable[[int, int], None]) -> dict[str, Any]:
        evaluator = Evaluator(model, self.H, self.ranks, self.console.say, watch)
        images = self.valid.first(self.H.eval_limit)
        result = measure_likelihood(evaluator, images)
        with eagerly():
            return result | measure_layers(evaluator, images)

    def headline(self, result: dict[str, Any]) -> str:
        return f"{result['bpd']:.4f} bpd on {result['n']:,} images"

    def draw(self, model: VAE, stem: Path) -> None:
        H = self.H
        if columns := min(H.num_images_visualize, len(self.valid)):
            # The same noise each time, so that a run's grids differ only by what was learned.
            seed_device(model.device, derive_seed(Stream.SAMPLES, H.seed))
            with eagerly():
                grid = training_grid(model, evaluation_batch(self.valid, np.arange(columns), H), H)
            write_picture(stem.with_suffix(".png"), grid)


class SingleTask(ImageTask):
    criterion = None  # The protocol measures the last weights.

    def objective(self, model: Any) -> Objective:
        return Regularised(model, self.H)

    def headline(self, result: dict[str, Any]) -> str:
        nats = result["distortion"] * math.prod(self.H.image_shape)
        return f"reconstruction {nats:.1f} nats, {result['active_units'][0]} active units"
