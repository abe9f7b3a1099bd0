"""Distributions of an image given the decoder's output. Everything here is channels last, in fp32.

`log_prob` gives one number a pixel, over all its channels, and sums to one over the pixel's values.
`render` gives pixels on the scale 0 to 255: a draw, or else the centre of the likeliest component.
"""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn import functional as F

from vdvae_gamma.distributions import Normal, soft_limit
from vdvae_gamma.hps import Hyperparams

MIN_LOG_SCALE = -7.0  # VDVAE's floor.


class Likelihood(ABC):
    description: str

    def __init__(self, H: Hyperparams) -> None:
        self.channels = H.image_channels

    @property
    def outputs(self) -> int:
        """The parameters of one pixel."""
        return self.channels

    @abstractmethod
    def target(self, pixels: Tensor) -> Tensor:
        """What `log_prob` scores, from pixel values 0 to 255."""

    @abstractmethod
    def log_prob(self, parameters: Tensor, target: Tensor) -> Tensor: ...

    @abstractmethod
    def render(self, parameters: Tensor, drawn: bool = True) -> Tensor: ...


class Binned(Likelihood):
    """A density on VDVAE's scale, -1 to 1, integrated over 2^bits bins. The end bins reach to infinity."""

    def __init__(self, H: Hyperparams) -> None:
        super().__init__(H)
        self.step = 2 ** (8 - H.bits)
        self.half_bin = self.step / 255

    def target(self, pixels: Tensor) -> Tensor:
        return torch.floor(pixels / self.step) * self.step / 127.5 - 1

    def _ends(self, target: Tensor) -> tuple[Tensor, Tensor]:
        highest = (256 - self.step) / 127.5 - 1
        return target < -1 + self.half_bin, target > highest - self.half_bin

    def _nearest_pixels(self, x: Tensor) -> Tensor:
        return (torch.round((x + 1) * 127.5 / self.step) * self.step).clamp(0, 256 - self.step)


class LogisticMixture(Binned):
    """Salimans et al. (2017), in VDVAE's channel order. Green's mean leans on red, and blue's on both."""

    def __init__(self, H: Hyperparams) -> None:
        super().__init__(H)
        self.components = H.num_mixtures
        self.description = f"a {H.num_mixtures}-component logistic mixture at {H.bits} bits"

    @property
    def outputs(self) -> int:
        return self.components * (10 if self.channels == 3 else 3)

    def _unpack(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [..., M], and a table [..., channel, (mean, log-scale, coefficient), M]."""
        logits, table = parameters.split([self.components, self.outputs - self.components], dim=-1)
        return logits, table.unflatten(-1, (self.channels, -1, self.components))

    def _logistics(self, table: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Means and log-scales [..., channel, M], each channel's given the target's earlier channels."""
        mean, log_scale, *coefficients = table.unbind(-2)
        if coefficients:
            red, green, _ = target.unsqueeze(-1).unbind(-2)
            red_in_green, red_in_blue, green_in_blue = coefficients[0].tanh().unbind(-2)
            shifts = [torch.zeros_like(red_in_blue), red_in_green * red, red_in_blue * red + green_in_blue * green]
            mean = mean + torch.stack(shifts, dim=-2)
        return mean, log_scale.clamp(MIN_LOG_SCALE, 30)  # The ceiling only keeps 1/scale above zero.

    def log_prob(self, parameters: Tensor, target: Tensor) -> Tensor:
        logits, table = self._unpack(parameters)
        mean, log_scale = self._logistics(table, target)
        target, inverse_scale = target.unsqueeze(-1), torch.exp(-log_scale)
        centre, reach = (target - mean) * inverse_scale, self.half_bin * inverse_scale
        lowest, highest = self._ends(target)
        # σ(a) - σ(b) = σ(a)·σ(-b)·(1 - e^(b - a)). Nothing cancels, so the far tails need no stand-in.
        log_bin = (
            F.logsigmoid(centre + reach) * ~highest
            + F.logsigmoid(reach - centre) * ~lowest
            + torch.log(-torch.expm1(-2 * reach)) * ~(lowest | highest)
        )
        return torch.logsumexp(log_bin.sum(-2) + logits.log_softmax(-1), dim=-1)

    def render(self, parameters: Tensor, drawn: bool = True) -> Tensor:
        logits, table = self._unpack(parameters)
        gumbel = -torch.log(-torch.log(torch.rand_like(logits))) if drawn else 0
        chosen = table.take_along_dim((logits + gumbel).argmax(-1)[..., None, None, None], dim=-1)
        logistic = torch.rand_like(chosen[..., 0, :]).logit() if drawn else 0
        pixels = torch.zeros_like(chosen[..., 0, 0])
        for _ in range(self.channels):  # Each round settles one more channel.
            mean, log_scale = self._logistics(chosen, self.target(pixels))
            pixels = self._nearest_pixels(mean + log_scale.exp() * logistic).squeeze(-1)
        return pixels


class BinnedGaussian(Binned):
    """Eq. 5's Gaussian, binned so that its bits compare with the mixture's."""

    description = "a Gaussian likelihood"

    @property
    def outputs(self) -> int:
        return 2 * self.channels

    def _normal(self, parameters: Tensor) -> Normal:
        mean, log_std = parameters.chunk(2, dim=-1)
        return Normal(mean, log_std.clamp(MIN_LOG_SCALE, -MIN_LOG_SCALE))

    def log_prob(self, parameters: Tensor, target: Tensor) -> Tensor:
        mean, log_std = self._normal(parameters.double())  # log_ndtr's fp32 gradient fails in the tails.
        centre, reach = (target - mean) * torch.exp(-log_std), self.half_bin * torch.exp(-log_std)
        lowest, highest = self._ends(target)
        # Mirror each bin so that it lies in the lower tail, where the CDF is accurate, or is open below.
        edge = lowest | highest
        centre = torch.where(highest | (~edge & (centre > 0)), -centre, centre)
        upper, lower = torch.special.log_ndtr(centre + reach), torch.special.log_ndtr(centre - reach)
        gap = torch.where(edge, -math.inf, lower - upper)
        return (upper + torch.log(-torch.expm1(gap))).sum(-1).to(parameters.dtype)

    def render(self, parameters: Tensor, drawn: bool = True) -> Tensor:
        normal = self._normal(parameters)
        return self._nearest_pixels(normal.sample() if drawn else normal.mean)


class Bernoulli(Likelihood):
    description = "a Bernoulli likelihood"

    def target(self, pixels: Tensor) -> Tensor:
        return (pixels > 127).to(pixels.dtype)

    def log_prob(self, parameters: Tensor, target: Tensor) -> Tensor:
        return F.logsigmoid(torch.where(target > 0, parameters, -parameters)).sum(-1)

    def render(self, parameters: Tensor, drawn: bool = True) -> Tensor:
        """Each pixel's probability, as papers show binary samples."""
        return torch.round(255 * parameters.sigmoid())


class CrossEntropy(Bernoulli):
    """Bernoulli's formula with grey levels as soft targets. It is a likelihood only of black and white images."""

    description = "cross-entropy in place of a likelihood"

    def target(self, pixels: Tensor) -> Tensor:
        return pixels / 255

    def log_prob(self, parameters: Tensor, target: Tensor) -> Tensor:
        return -F.binary_cross_entropy_with_logits(parameters, target, reduction="none").sum(-1)


class Poisson(Likelihood):
    """Pixel values as counts. A zero output gives the data's mean as the rate."""

    description = "a Poisson likelihood"

    def __init__(self, H: Hyperparams) -> None:
        super().__init__(H)
        self.log_mean = math.log(H.input_mean)

    def _log_rate(self, parameters: Tensor) -> Tensor:
        return self.log_mean + soft_limit(parameters, 16)

    def target(self, pixels: Tensor) -> Tensor:
        return pixels

    def log_prob(self, parameters: Tensor, target: Tensor) -> Tensor:
        log_rate = self._log_rate(parameters)
        return (target * log_rate - log_rate.exp() - torch.lgamma(target + 1)).sum(-1)

    def render(self, parameters: Tensor, drawn: bool = True) -> Tensor:
        rate = self._log_rate(parameters).exp()
        return (torch.poisson(rate) if drawn else rate).clamp(max=255)


def likelihood_for(H: Hyperparams) -> Likelihood:
    kinds: dict[str, type[Likelihood]] = {
        "logistic_mixture": LogisticMixture,
        "gaussian": BinnedGaussian,
        "bernoulli": Bernoulli,
        "cross_entropy": CrossEntropy,
        "poisson": Poisson,
    }
    return kinds[H.likelihood](H)
