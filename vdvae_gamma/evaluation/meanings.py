"""What the units of a text model mean, in the form that the linear network's figures take."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from vdvae_gamma.gbn.network import Network, normalised
from vdvae_gamma.latents import Prior
from vdvae_gamma.models.text import TextVAE

_RAISED_BY = 2.0  # In what the network reads, whose prior has a standard deviation of about 1.


@dataclass(frozen=True)
class Meanings(Network):
    """An upper unit acts past the layers between, so `phi` links it straight to the topics that it raises."""

    model: TextVAE
    effects: list[np.ndarray]  # The tokens that a topic has on average, or that an upper unit adds.

    @classmethod
    @torch.no_grad()
    def of(cls, model: TextVAE) -> "Meanings":
        """Raise one unit at a time, with all others at their prior means."""

        def raised(layer: int, index: int, prior: Prior) -> tuple[Tensor, Tensor]:
            value, reading = model.means(index, prior)
            if index != layer:
                return value, reading
            own = torch.eye(len(value), dtype=torch.bool, device=value.device)
            return value.where(~own, model.family.value_read_as(reading + _RAISED_BY)), reading + _RAISED_BY * own

        usual = model.top_down(1, model.means)[1].log_mean.exp()
        rises = [
            (model.top_down(units, partial(raised, layer))[1].log_mean.exp() - usual).clamp(min=1e-12).cpu().numpy().T
            for layer, units in enumerate(model.layer_units[:-1])
        ][::-1]
        effects = [usual[0].cpu().numpy(), *(rise.sum(0) for rise in rises)]
        phi = [model.log_phi().exp().cpu().numpy(), *map(normalised, rises)]
        return cls(phi, effects[-1], np.ones(len(phi)), "poisson", 1.0, model, effects)

    def below(self, layer: int) -> int:
        return 0

    @cached_property
    def weights(self) -> list[np.ndarray]:
        return self.effects

    @torch.no_grad()
    def imagine(self, n: int, generator: Generator) -> np.ndarray:
        torch.manual_seed(generator.integers(2**63))
        return self.model.imagine(n).cpu().numpy()
