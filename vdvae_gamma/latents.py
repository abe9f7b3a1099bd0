"""Latent families: how a network's outputs become a prior and a posterior, and what it reads back.

Models hold one `Family` and never ask which. A *value* is a latent in its family's working form,
log θ for gamma latents; `natural` gives the θ that users see.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from vdvae_gamma.distributions import (
    GAMMA_UNIFORMS,
    Gamma,
    GammaPosterior,
    Normal,
    Weibull,
    kl_gamma_gamma,
    kl_normal_normal,
    kl_weibull_gamma,
    least_kl_weibull_gamma,
    soft_limit,
)
from vdvae_gamma.hps import Hyperparams

MAX_LOG_CONCENTRATION = 6.0  # Keeps the KL's fp32 error near 1e-4 a unit.
MAX_LOG_POSTERIOR_CONCENTRATION = 12.0  # Noise of 0.25%. Past it, fp32 loses the gradient of a draw.
MAX_LOG_MEAN = 8.0
MAX_LOG_SHAPE = 20.0  # Only keeps k finite: a draw is exact to fp32 long before.


class Prior(Protocol):
    def sample(self) -> Tensor: ...
    def log_prob(self, value: Tensor, /) -> Tensor: ...


class Posterior(Protocol):
    def draw(self, uniform: Tensor) -> Tensor: ...
    def log_prob(self, value: Tensor, /) -> Tensor: ...


class Family(ABC):
    head_bias = 0.0  # The heads' initial bias.
    uniforms = 1  # The noise that a posterior draw needs, for each unit.
    span: tuple[float, float]  # What a traversal covers of the standard prior.

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def prior(self, first: Tensor, second: Tensor) -> Prior: ...

    @abstractmethod
    def posterior(self, first: Tensor, second: Tensor) -> Posterior: ...

    @abstractmethod
    def kl(self, posterior: Any, prior: Any) -> Tensor: ...

    @abstractmethod
    def least_kl(self, prior: Any) -> Tensor:
        """The KL that a unit pays even when it says nothing about the input."""

    @abstractmethod
    def read(self, value: Tensor) -> Tensor:
        """What the network takes as input."""

    @abstractmethod
    def value_read_as(self, reading: Tensor) -> Tensor:
        """The inverse of `read`."""

    @abstractmethod
    def expected_reading(self, distribution: Any) -> Tensor:
        """The mean of `read`. A temperature cools toward the prior's."""

    @abstractmethod
    def mean(self, distribution: Any) -> Tensor:
        """As a value."""

    @abstractmethod
    def variance(self, distribution: Any) -> Tensor:
        """Of the natural latent."""

    @abstractmethod
    def natural(self, value: Tensor) -> Tensor: ...

    @abstractmethod
    def from_natural(self, latent: Tensor) -> Tensor: ...


class Gaussian(Family):
    description = "Gaussian latents"
    span = -3, 3

    def prior(self, first: Tensor, second: Tensor) -> Normal:
        return Normal(first, second)

    posterior = prior

    def kl(self, posterior: Normal, prior: Normal) -> Tensor:
        return kl_normal_normal(posterior, prior)

    def least_kl(self, prior: Normal) -> Tensor:
        return torch.zeros_like(prior.mean)

    def read(self, value: Tensor) -> Tensor:
        return value

    def value_read_as(self, reading: Tensor) -> Tensor:
        return reading

    def mean(self, distribution: Normal) -> Tensor:
        return distribution.mean

    expected_reading = mean

    def variance(self, distribution: Normal) -> Tensor:
        return torch.exp(2 * distribution.log_std)

    def natural(self, value: Tensor) -> Tensor:
        return value

    def from_natural(self, latent: Tensor) -> Tensor:
        return latent


class GammaPrior(Family):
    """Gamma priors under the default heads. Zero outputs give α = 1, and a posterior equal to the prior."""

    heads = "default heads"
    span = 0, 6
    min_shape = 0.1
    # The cube root of a gamma variable is nearly normal. These standardise it for α = β = 1.
    power, centre, spread = 1 / 3, 0.893, 0.325

    def prior(self, first: Tensor, second: Tensor) -> Gamma:
        log_concentration = soft_limit(first, MAX_LOG_CONCENTRATION)
        return Gamma(log_concentration, log_concentration - soft_limit(second, MAX_LOG_MEAN))

    def log_shape_and_mean(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior's, before clipping."""
        return first, soft_limit(second, MAX_LOG_MEAN)

    def read(self, value: Tensor) -> Tensor:
        return (torch.exp(self.power * value) - self.centre) / self.spread

    def value_read_as(self, reading: Tensor) -> Tensor:
        return torch.log((reading * self.spread + self.centre).clamp(min=0)) / self.power

    def expected_reading(self, distribution: Gamma | Weibull | GammaPosterior) -> Tensor:
        return (distribution.moment(self.power) - self.centre) / self.spread

    def mean(self, distribution: Gamma | Weibull | GammaPosterior) -> Tensor:
        return distribution.log_mean

    def variance(self, distribution: Gamma | Weibull | GammaPosterior) -> Tensor:
        return distribution.moment(2) - torch.exp(2 * distribution.log_mean)

    def natural(self, value: Tensor) -> Tensor:
        return value.exp()

    def from_natural(self, latent: Tensor) -> Tensor:
        return latent.log()


class PaperHeads(GammaPrior):
    """Eq. 9 and §3.4: softplus everywhere, and the network reads θ itself."""

    heads = "the paper's heads"
    head_bias = math.log(math.e - 1)  # Softplus gives 1 here.
    min_shape = 1e-3
    power, centre, spread = 1.0, 0.0, 1.0

    def prior(self, first: Tensor, second: Tensor) -> Gamma:
        return Gamma(_log_softplus(first).clamp(max=MAX_LOG_CONCENTRATION), _log_softplus(second))

    def log_shape_and_mean(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        return _log_softplus(first), _log_softplus(second)


class GammaWeibull(GammaPrior):
    @property
    def description(self) -> str:
        return f"gamma priors, Weibull posteriors, {self.heads}"

    def posterior(self, first: Tensor, second: Tensor) -> Weibull:
        log_shape, log_mean = self.log_shape_and_mean(first, second)
        return Weibull.with_mean(log_shape.clamp(math.log(self.min_shape), MAX_LOG_SHAPE), log_mean)

    def kl(self, posterior: Weibull, prior: Gamma) -> Tensor:
        return kl_weibull_gamma(posterior, prior)

    def least_kl(self, prior: Gamma) -> Tensor:
        return least_kl_weibull_gamma(prior)


class GammaGamma(GammaPrior):
    """The posterior can equal any prior, so an idle unit is free at every α."""

    uniforms = GAMMA_UNIFORMS

    @property
    def description(self) -> str:
        return f"gamma priors and posteriors, {self.heads}"

    def posterior(self, first: Tensor, second: Tensor) -> GammaPosterior:
        log_shape, log_mean = self.log_shape_and_mean(first, second)
        return GammaPosterior(log_shape.clamp(-MAX_LOG_CONCENTRATION, MAX_LOG_POSTERIOR_CONCENTRATION), log_mean)

    def kl(self, posterior: GammaPosterior, prior: Gamma) -> Tensor:
        return kl_gamma_gamma(posterior, prior)

    def least_kl(self, prior: Gamma) -> Tensor:
        return torch.zeros_like(prior.log_rate)


class PaperGammaWeibull(PaperHeads, GammaWeibull):
    pass


class PaperGammaGamma(PaperHeads, GammaGamma):
    pass


def family_for(H: Hyperparams) -> Family:
    if H.latent == "gaussian":
        return Gaussian()
    if H.heads == "paper":
        return PaperGammaGamma() if H.posterior == "gamma" else PaperGammaWeibull()
    return GammaGamma() if H.posterior == "gamma" else GammaWeibull()


def _log_softplus(x: Tensor) -> Tensor:
    return F.softplus(x.clamp(min=-20)).log()  # Softplus underflows to 0 near -100.
