"""What all gradient-trained models share: the record of a top-down pass, and what the trainer asks of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.latents import Family, Posterior, Prior, family_for


@dataclass(frozen=True)
class Source:
    """Where a layer takes its value: the posterior given `features`, else `given`, else the prior."""

    features: Tensor | None = None
    noise: Tensor | None = None  # Without it, the posterior gives its mean.
    given: Tensor | None = None
    temperature: float = 1.0

    def take(self, family: Family, prior: Prior, posterior: Posterior | None) -> tuple[Tensor, Tensor, Tensor | None]:
        """The value, what the network reads of it, and the KL."""
        if posterior is None:
            value, kl = prior.sample() if self.given is None else self.given, None
        else:
            value = family.mean(posterior) if self.noise is None else posterior.draw(self.noise)
            kl = family.kl(posterior, prior)
        reading = family.read(value)
        if self.temperature != 1:
            reading = family.expected_reading(prior).lerp(reading, self.temperature)
        return value, reading, kl


class Layer(NamedTuple):
    """What one layer did. Tensors are [N, units...]."""

    value: Tensor
    prior: Prior
    posterior: Posterior | None
    kl: Tensor | None


@dataclass(frozen=True)
class Record:
    """One top-down pass. The ELBO, importance weights, diagnostics and figures all derive from it."""

    output: Tensor  # The likelihood's parameters; for images, [N, H, W, outputs].
    layers: list[Layer]

    @cached_property
    def kl_nats(self) -> Tensor:
        """[N, layers]"""
        return torch.stack([_by_example(layer.kl) for layer in self.layers if layer.kl is not None], dim=1)

    def log_density_ratio(self) -> Tensor:
        """log p(z) - log q(z | x) at the values drawn, [N]."""
        ratios = [
            _by_example(prior.log_prob(value) - posterior.log_prob(value))
            for value, prior, posterior, _ in self.layers
            if posterior is not None
        ]
        return torch.stack(ratios).double().sum(0)


def _by_example(units: Tensor) -> Tensor:
    return units.sum(tuple(range(1, units.ndim)))  # Flattening would copy a channels-last map.


class Model(nn.Module):
    layer_units: list[int]  # From the top.

    def __init__(self, H: Hyperparams) -> None:
        super().__init__()
        self.H, self.family, self.bf16_trunk = H, family_for(H), False

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def describe(self) -> str:
        layers, parameters = len(self.layer_units), sum(parameter.numel() for parameter in self.parameters())
        return (
            f"{layers} layer{'s' * (layers > 1)}, {sum(self.layer_units):,} latent units, {parameters:,} parameters; "
            f"{self.family.description}"
        )

    def blocks(self) -> list[nn.Module]:
        """The parts that are compiled, and recomputed to save memory."""
        return []

    def other_compiled_methods(self) -> list[tuple[nn.Module, str]]:
        return []

    def trunk_precision(self) -> torch.autocast:
        # Autocast's cache of weights would go stale inside a CUDA graph.
        return torch.autocast(self.device.type, torch.bfloat16, self.bf16_trunk, cache_enabled=False)
