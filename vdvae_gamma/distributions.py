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

# One for the boost, and four candidates. All four fail in under 6 draws of a million, which get α + 2/3.
GAMMA_UNIFORMS = 9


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
        return self.log_shape + log_exponential - log_exponential.clamp(max=80).exp()  # Finite, for gradients.

    def moment(self, power: float) -> Tensor:
        """E[θ^power]."""
        return torch.exp(power * self.log_scale + _lgamma(1 + power * torch.exp(-self.log_shape)))


class Gamma(NamedTuple):
    log_concentration: Tensor
    log_rate: Tensor

    @property
    def log_mean(self) -> Tensor:
        return self.log_concentration - self.log_rate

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


class GammaPosterior(NamedTuple):
    """A gamma that is a differentiable function of noise (Figurnov et al., 2018), given by its mean.

    A sharp posterior has α in the thousands, where the usual formulas cancel. These do not.
    """

    log_concentration: Tensor
    log_mean: Tensor

    def draw(self, uniform: Tensor) -> Tensor:
        """`uniform` has `GAMMA_UNIFORMS` numbers for each unit, along dimension 1."""
        boost, *candidates = uniform.chunk(GAMMA_UNIFORMS, dim=1)
        concentration = self.log_concentration.exp()
        fixed = concentration.detach()
        boosted = _marsaglia_tsang(fixed + 1, candidates)
        boosted = boosted + (concentration - fixed) * torch._standard_gamma_grad(fixed + 1, boosted)
        return self.log_mean + torch.log(boosted / concentration) - _exponential(boost) / concentration

    def log_prob(self, log_value: Tensor) -> Tensor:
        log_ratio = log_value - self.log_mean
        return self.log_concentration.exp() * (log_ratio - log_ratio.expm1()) + self.peak_and_lag()[0]

    def sample(self) -> Tensor:
        return Gamma(self.log_concentration, self.log_concentration - self.log_mean).sample()

    def moment(self, power: float) -> Tensor:
        """In fp64, since the two lgammas of a sharp posterior cancel."""
        log_concentration = self.log_concentration.double()
        return Gamma(log_concentration, log_concentration - self.log_mean).moment(power).to(self.log_mean.dtype)

    def peak_and_lag(self) -> tuple[Tensor, Tensor]:
        """α·log α - α - lgamma(α), the log-density at the mean; and log α - ψ(α) = log m - E[log θ]."""
        log_concentration = self.log_concentration
        concentration, inverse = log_concentration.exp(), torch.exp(-log_concentration)
        peak = concentration * (log_concentration - 1) - _lgamma(concentration)
        lag = log_concentration - _digamma(concentration)
        stirling_peak = 0.5 * (log_concentration - math.log(2 * math.pi)) - inverse / 12 + inverse**3 / 360
        stirling_lag = inverse / 2 + inverse**2 / 12 - inverse**4 / 120
        large = concentration > 6
        return torch.where(large, stirling_peak, peak), torch.where(large, stirling_lag, lag)


class Normal(NamedTuple):
    mean: Tensor
    log_std: Tensor

    def draw(self, uniform: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * _standard_normal(uniform)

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
    return kl_weibull_gamma(Weibull.with_mean(log_shape, prior.log_mean), prior)


def kl_gamma_gamma(posterior: GammaPosterior, prior: Gamma) -> Tensor:
    peak, lag = posterior.peak_and_lag()
    # E[log p] is log p at the mean, less α·lag, since only its term in log θ is not linear in θ.
    gap = prior.log_concentration.exp() - posterior.log_concentration.exp()
    return peak + gap * lag - prior.log_prob(posterior.log_mean)


def kl_normal_normal(posterior: Normal, prior: Normal) -> Tensor:
    log_ratio = posterior.log_std - prior.log_std
    shift = (posterior.mean - prior.mean) * torch.exp(-prior.log_std)
    return 0.5 * (torch.exp(2 * log_ratio) + shift.square() - 1) - log_ratio


def soft_limit(x: Tensor, limit: float) -> Tensor:
    """The identity near zero, never past ±limit."""
    return limit * torch.tanh(x / limit)


def _exponential(uniform: Tensor) -> Tensor:
    return -torch.log1p(-uniform.clamp(_NOISE_MIN, _NOISE_MAX))


def _standard_normal(uniform: Tensor) -> Tensor:
    return math.sqrt(2) * torch.erfinv(2 * uniform.clamp(_NOISE_MIN, _NOISE_MAX) - 1)


def _marsaglia_tsang(concentration: Tensor, uniforms: list[Tensor]) -> Tensor:
    """Gamma(α ≥ 1, 1) from pairs of uniforms. Each pair is accepted 95% of the time or more."""
    centre = concentration - 1 / 3
    spread, cube_root = torch.rsqrt(9 * centre), torch.ones_like(centre)
    for proposal, verdict in zip(uniforms[::2], uniforms[1::2], strict=True):
        normal = _standard_normal(proposal)
        y = spread * normal
        log_acceptance = normal.square() / 2 + centre * (3 * (torch.log1p(y) - y) - y * y * (3 + y))
        cube_root = torch.where(verdict.log() < log_acceptance, 1 + y, cube_root)  # y ≤ -1 never passes.
    return centre * cube_root**3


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
