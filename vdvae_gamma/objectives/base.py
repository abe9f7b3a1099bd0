"""What the trainer asks of a loss, and the ELBO of the hierarchical model."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from vdvae_gamma.errors import UserError
from vdvae_gamma.models.base import Model
from vdvae_gamma.models.hierarchy import VAE


class Loss(NamedTuple):
    """Means over a batch. The backward pass stops at each pair's second tensor, and resumes from its first."""

    value: Tensor
    statistics: Tensor
    cuts: list[tuple[Tensor, Tensor]]


class Objective(ABC):
    """Its statistics are the distortion, the rate and each layer's KL in nats. They ignore `kl_weight`."""

    def __init__(self, model: Model, noise_size: int, layers: int) -> None:
        self.model, self.statistics_size = model, 2 + layers
        self.noise_size = noise_size  # Uniform numbers an example.
        self.kl_weight = torch.ones((), device=model.device)  # Set before each step.

    def after_the_cuts(self) -> list[nn.Parameter]:
        """The parameters whose gradients are complete once the backward pass reaches the cuts."""
        return []

    def adam_betas(self, name: str) -> tuple[float, float] | None:
        """Those of a parameter that does not follow the settings."""
        return None

    @abstractmethod
    def __call__(self, batch: Tensor, noise: Tensor) -> Loss: ...

    def name_statistics(self, statistics: np.ndarray) -> dict[str, Any]:
        distortion, rate, *layer_kl = statistics.tolist()
        elbo = distortion + rate
        return {"elbo": elbo, "distortion": distortion, "rate": rate, "bpd": elbo / math.log(2), "kl_nats": layer_kl}

    def headline(self, statistics: np.ndarray) -> str:
        return f"{self.name_statistics(statistics)['bpd']:.4f} bpd"


class Elbo(Objective):
    """Eq. 11 with the likelihood counted once, negated, in nats per dimension.

    It is cut between encoder and decoder, so ranks exchange the decoder's gradients while they are
    still computing the encoder's.
    """

    model: VAE

    def __init__(self, model: VAE) -> None:
        if type(model).forward is not VAE.forward:
            raise UserError("training does not call VAE.forward: override VAE.loss_terms or a layer instead")
        super().__init__(model, model.noise_size, len(model.layer_units))

    def after_the_cuts(self) -> list[nn.Parameter]:
        return list(self.model.decoder.parameters())

    def __call__(self, batch: Tensor, noise: Tensor) -> Loss:
        x, target = self.model.preprocess(batch)
        features = self.model.bottom_up(x)
        cut = {resolution: h.detach().requires_grad_() for resolution, h in features.items()}
        record = self.model.infer(cut, noise)
        distortion, rate = self.model.loss_terms(record, target)
        statistics = torch.cat([torch.stack([distortion, rate]), record.kl_nats.mean(0)]).detach()
        return Loss(distortion + self.kl_weight * rate, statistics, [(features[r], cut[r]) for r in features])
