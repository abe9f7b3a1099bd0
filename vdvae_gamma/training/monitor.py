"""Validation and sample grids for the image model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from vdvae_gamma.data.batches import evaluation_batch
from vdvae_gamma.data.images import Images
from vdvae_gamma.evaluation.layers import measure_layers
from vdvae_gamma.evaluation.likelihood import measure_likelihood
from vdvae_gamma.evaluation.passes import Evaluator
from vdvae_gamma.figures.grids import training_grid
from vdvae_gamma.figures.images import write_picture
from vdvae_gamma.seeds import Stream, derive_seed
from vdvae_gamma.tuning import eagerly, seed_device


@dataclass(frozen=True)
class ImageMonitor:
    evaluator: Evaluator
    images: Images

    def validate(self, watch: Callable[[int, int], None]) -> dict[str, Any]:
        evaluator = replace(self.evaluator, watch=watch)
        images = self.images.first(evaluator.H.eval_limit)
        result = measure_likelihood(evaluator, images)
        with eagerly():
            return result | measure_layers(evaluator, images)

    def draw(self, path: Path) -> None:
        model, H = self.evaluator.model, self.evaluator.H
        if columns := min(H.num_images_visualize, len(self.images)):
            # The same noise each time, so that a run's grids differ only by what was learned.
            seed_device(model.device, derive_seed(Stream.SAMPLES, H.seed))
            with eagerly():
                write_picture(path, training_grid(model, evaluation_batch(self.images, np.arange(columns), H), H))
