"""The single-layer VAE's loss, and the penalties that are meant to disentangle it, for any latent family."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional as F

from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.latents import Family
from vdvae_gamma.models.base import Layer
from vdvae_gamma.models.single import SingleVAE
from vdvae_gamma.objectives.base import Loss, Objective

_DISCRIMINATOR_BETAS = 0.5, 0.9
_LARGEST_LOGIT = 13.8155  # The discriminator's probabilities are clipped at 1e-6.


def total_correlation(layer: Layer) -> Tensor:
    """Chen et al.'s (2018) estimate from one batch, up to a constant. A unit's change of variable cancels in it."""
    assert layer.posterior is not None
    log_densities = layer.posterior.log_prob(layer.value[:, None]).flatten(2)  # [draw, posterior, unit]
    return (log_densities.sum(2).logsumexp(1) - log_densities.logsumexp(1).sum(1)).mean()


def covariance_penalty(family: Family, layer: Layer, of_draws: bool) -> Tensor:
    """Kumar et al.'s (2018): DIP-VAE-I on the means, and II on draws. Both families' priors have variance 1."""
    means = family.natural(family.mean(layer.posterior)).flatten(1)
    centred = means - means.mean(0)
    covariance = centred.T @ centred / len(means)
    variances = covariance.diagonal() + (family.variance(layer.posterior).flatten(1).mean(0) if of_draws else 0)
    off_diagonal = covariance - covariance.diagonal().diag()
    return off_diagonal.square().sum() + (1 if of_draws else 10) * (variances - 1).square().sum()


class Regularised(Objective):
    """In nats an image, as the penalties' usual strengths assume. The statistics are per dimension, as everywhere."""

    model: SingleVAE

    def __init__(self, model: SingleVAE, H: Hyperparams) -> None:
        super().__init__(model, model.noise_size + H.zdim, layers=1)  # The extra noise shuffles FactorVAE's batch.
        self.H = H
        self.statistics_size += 1

    def adam_betas(self, name: str) -> tuple[float, float] | None:
        return _DISCRIMINATOR_BETAS if name.startswith("discriminator.") else None

    def __call__(self, batch: Tensor, noise: Tensor) -> Loss:
        model, H = self.model, self.H
        x, target = model.preprocess(batch)
        record = model.infer(model.bottom_up(x), noise[:, : model.noise_size])
        terms, (layer,) = torch.stack(model.loss_terms(record, target)), record.layers
        loss, penalty = model.dimensions * (terms[0] + self.kl_weight * terms[1]), terms.new_zeros(())
        if H.regulariser == "tc":
            penalty = total_correlation(layer)
        elif H.regulariser in ("dip_i", "dip_ii"):
            penalty = covariance_penalty(model.family, layer, of_draws=H.regulariser == "dip_ii")
        elif H.regulariser == "factor":
            penalty, discriminator_loss = self._discriminate(layer, noise[:, model.noise_size :])
            loss = loss + discriminator_loss
        statistics = torch.cat([terms, record.kl_nats.mean(0), penalty[None]]).detach()
        return Loss(loss + H.strength * penalty, statistics, [])

    def _discriminate(self, layer: Layer, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Kim and Mnih's (2018) total correlation and the discriminator's loss. Neither trains the other's network."""
        discriminator, codes = self.model.discriminator, self.model.family.read(layer.value).flatten(1)
        frozen = {name: weights.detach() for name, weights in discriminator.named_parameters()}
        with self.model.trunk_precision():
            correlation = functional_call(discriminator, frozen, codes).mean()
            logits = discriminator(torch.cat([codes, codes.gather(0, noise.argsort(0))]).detach())
        joint, shuffled = logits.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT).chunk(2)
        return correlation, (F.softplus(-joint) + F.softplus(shuffled)).mean() / 2

    def name_statistics(self, statistics: np.ndarray) -> dict[str, Any]:
        penalty = {} if self.H.regulariser == "none" else {"penalty": float(statistics[-1])}
        return super().name_statistics(statistics[:-1]) | penalty

    def headline(self, statistics: np.ndarray) -> str:
        return f"reconstruction {self.model.dimensions * statistics[0]:.1f}, KL {statistics[2]:.1f} nats"
