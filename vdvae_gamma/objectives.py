"""What training minimises. The trainer sees only the `Objective` protocol."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from vdvae_gamma.errors import UserError
from vdvae_gamma.models.hierarchy import VAE


class Loss(NamedTuple):
    """Means over a batch. The backward pass stops at each pair's second tensor, and resumes from its first."""

    value: Tensor
    statistics: Tensor
    cuts: list[tuple[Tensor, Tensor]]


class Objective(Protocol):
    @property
    def model(self) -> nn.Module: ...

    noise_size: int  # Uniform numbers an example.
    statistics_size: int
    kl_weight: Tensor  # On the device, and set before each step. The statistics ignore it.

    def after_the_cuts(self) -> list[nn.Parameter]:
        """The parameters whose gradients are complete once the backward pass reaches the cuts."""

    def __call__(self, batch: Tensor, noise: Tensor) -> Loss: ...

    def name_statistics(self, statistics: np.ndarray) -> dict[str, Any]: ...


class Elbo:
    """Eq. 11 with the likelihood counted once, negated, in nats per dimension.

    It is cut between encoder and decoder, so ranks exchange the decoder's gradients while they are
    still computing the encoder's.
    """

    def __init__(self, model: VAE) -> None:
        if type(model).forward is not VAE.forward:
            raise UserError("training does not call VAE.forward: override VAE.loss_terms or a layer instead")
        self.model = model
        self.noise_size = model.noise_size
        self.statistics_size = 2 + len(model.layer_units)
        self.kl_weight = torch.ones((), device=model.device)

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

    def name_statistics(self, statistics: np.ndarray) -> dict[str, Any]:
        distortion, rate, *layer_kl = statistics.tolist()
        elbo = distortion + rate
        return {"elbo": elbo, "distortion": distortion, "rate": rate, "bpd": elbo / math.log(2), "kl_nats": layer_kl}
