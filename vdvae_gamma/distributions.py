"""Weibull, gamma and normal distributions, and the KLs between them, elementwise in fp32.

A positive variable θ is always handled as log θ, since θ itself underflows. So `draw` returns log θ,
and `log_prob` is the density of log θ. Equation numbers are those of Duan et al. (2024).
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

EULER = 0.5772156649015329

# fp32 uniforms come in steps of 2^-24, so this moves only the values 0 and 1, and cuts off no tail.
_NOISE_MIN, _NOISE_MAX = 2.0**-25, 1 - 2.0**-24


class Weibull(NamedTuple):
    log_shape: Tensor
    log_scale: Tensor
    log_mean: Tensor  # Follows from the other two, but the KL needs it and Γ is costly.

    @classmethod
    def with_mean(cls, log_shape: Tensor, log_mean: Tensor) -> "Weibull":
        """Fixing the mean rather than the scale keeps a small shape from inflating the draws."""
        # The mean is λ·Γ(1 + 1/k). The paper's §3.4 misprints it as λ·exp(1 + 1/k).
        return cls(log_shape, log_mean - _lgamma(1 + torch.exp(-log_shape)), log_mean)

    def draw(self, uniform: Tensor) -> Tensor:
        """Eq. 7."""
        return self.log_scale + torch.log(_exponential(uniform)) * torch.exp(-self.log_shape)

    def log_prob(self, log_value: Tensor) -> Tensor:
        log_exponential = (log_value - self.log_scale) * self.log_shape.exp()
        return self.log_shape + log_exponential - log_exponential.exp()


class Gamma(NamedTuple):
    log_concentration: Tensor
    log_rate: Tensor

    def sample(self) -> Tensor:
        # Gamma(α) = Gamma(α + 1)·U^(1/α). Drawn directly, Gamma(0.01) underflows two times in five.
        concentration = self.log_concentration.exp()
        boosted = torch._standard_gamma(concentration + 1)
        exponential = _exponential(torch.rand_like(concentration))
        return boosted.log() - exponential / concentration - self.log_rate

    def log_prob(self, log_value: Tensor) -> Tensor:
        concentration, log_standard = self.log_concentration.exp(), log_value + self.log_rate
        return concentration * log_standard - log_standard.exp() - _lgamma(concentration)

    def moment(self, power: float) -> Tensor:
        """E[θ^power]."""
        concentration = self.log_concentration.exp()
        log_ratio = _lgamma(concentration + power) - _lgamma(concentration)
        return torch.exp(log_ratio - power * self.log_rate)


class Normal(NamedTuple):
    mean: Tensor
    log_std: Tensor

    def draw(self, uniform: Tensor) -> Tensor:
        standard = math.sqrt(2) * torch.erfinv(2 * uniform.clamp(_NOISE_MIN, _NOISE_MAX) - 1)
        return self.mean + self.log_std.exp() * standard

    def sample(self) -> Tensor:
        return self.draw(torch.rand_like(self.mean))

    def log_prob(self, value: Tensor) -> Tensor:
        standard = (value - self.mean) * torch.exp(-self.log_std)
        return -0.5 * standard.square() - self.log_std - 0.5 * math.log(2 * math.pi)


def kl_weibull_gamma(posterior: Weibull, prior: Gamma) -> Tensor:
    """Eq. 8. Its terms cancel as α grows (fp32 is off by 1e-4 at α = 400), so callers bound α."""
    concentration = prior.log_concentration.exp()
    return (
        concentration * (EULER * torch.exp(-posterior.log_shape) - posterior.log_scale - prior.log_rate)
        + posterior.log_shape
        + torch.exp(prior.log_rate + posterior.log_mean)
        + _lgamma(concentration)
        - (EULER + 1)
    )


def least_kl_weibull_gamma(prior: Gamma) -> Tensor:
    """What an idle unit pays: the KL of the closest Weibull, which is zero only at α = 1.

    That Weibull has the prior's mean, and s = 1/k solves α·s·(ψ(1 + s) + γ) = 1. In logs the left side
    has a slope between 1 and 2, so each step below cuts the error at least threefold.
    """
    log_shape = 0.59 * prior.log_concentration
    for _ in range(4):
        harmonic = _digamma(1 + torch.exp(-log_shape)) + EULER
        log_shape = log_shape + (prior.log_concentration - log_shape + harmonic.log()) / 1.5
    return kl_weibull_gamma(Weibull.with_mean(log_shape, prior.log_concentration - prior.log_rate), prior)


def kl_normal_normal(posterior: Normal, prior: Normal) -> Tensor:
    log_ratio = posterior.log_std - prior.log_std
    shift = (posterior.mean - prior.mean) * torch.exp(-prior.log_std)
    return 0.5 * (torch.exp(2 * log_ratio) + shift.square() - 1) - log_ratio


def soft_limit(x: Tensor, limit: float) -> Tensor:
    """The identity near zero, never past ±limit."""
    return limit * torch.tanh(x / limit)


def _exponential(uniform: Tensor) -> Tensor:
    return -torch.log1p(-uniform.clamp(_NOISE_MIN, _NOISE_MAX))


def _digamma(x: Tensor) -> Tensor:
    """To 1e-5, in plain arithmetic. torch's is not vectorised on a CPU, and a GPU's compiler cannot fuse it.

    ψ(x) = ψ(x + 4) - 1/x - 1/(x + 1) - 1/(x + 2) - 1/(x + 3), with ψ(z + ½) from its series in 1/z².
    """
    z, ends = x + 3.5, x * (x + 3)
    small = z.pow(-2)
    return z.log() + small * (1 / 24 - 7 / 960 * small) - (2 * x + 3) * (ends.reciprocal() + (ends + 2).reciprocal())


class _LogGamma(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        return torch.lgamma(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient * _digamma(*context.saved_tensors)


def _lgamma(x: Tensor) -> Tensor:
    return _LogGamma.apply(x)
