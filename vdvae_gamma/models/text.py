"""The Generalized GBN of a bag of words: x ~ Poisson(Φθ), under gamma layers that decide the prior of θ.

An MLP cannot tell which sparse topics a document's counts belong to, so the encoder deals them out by EM steps.
The first, under a fixed prior, gives the upper layers their input. The rest use the prior that those give.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vdvae_gamma.distributions import Gamma, GammaPosterior, kl_gamma_gamma
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.hps.layers import parse_units
from vdvae_gamma.latents import MAX_LOG_CONCENTRATION, Family, GammaWeibull, Posterior, Prior
from vdvae_gamma.models.bags import Bags
from vdvae_gamma.models.base import Layer, Model, Record, Source

Choice = Callable[[int, Any], tuple[Tensor, Tensor]]  # From a layer's index and distribution to a value and reading.

_UPWARD_STEPS, _DOWNWARD_STEPS = 1, 3
_MOST_WEIGHTS = 2**31 - 1


class Dealer(nn.Module):
    """Repeats m ← θ ⊙ Φᵀ(x / Φθ) with θ ∝ (α + m) / rate. Learned powers of θ make a few steps do the work of many."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.log_powers = nn.Parameter(torch.zeros(steps))
        self.damping = nn.Parameter(torch.zeros(()))  # Words come in bursts, so a repeat says less than a first use.

    def forward(self, bags: Bags, counts: Tensor, phi: Tensor, concentration: Tensor, log_rate: Tensor) -> Tensor:
        """Each document's tokens by topic, m."""
        damped = counts * counts.clamp(min=1) ** self.damping
        damped = damped * (bags.totals(counts) / bags.totals(damped).clamp(min=1e-6))[bags.documents]
        dealt = phi.new_zeros(len(bags), 1)
        for power in self.log_powers.exp():
            theta = torch.softmax(power * (torch.log(concentration + dealt) - log_rate), dim=1) + 1e-12
            dealt = theta * bags.project(damped / bags.rates(theta, phi), phi)
        return dealt


class NonlinearPrior(nn.Linear):
    """Reads the state, which every layer above has written to."""

    def __init__(self, family: Family, width: int, units: int) -> None:
        super().__init__(width, 2 * units)
        self.family = family
        nn.init.zeros_(self.weight)
        nn.init.constant_(self.bias, family.head_bias)

    def given(self, state: Tensor, above: Tensor) -> Any:
        return self.family.prior(*self(F.gelu(state)).chunk(2, dim=1))


class LinearPrior(nn.Module):
    """The GBN's: the concentration is a non-negative mix of the units just above."""

    def __init__(self, above: int, units: int) -> None:
        super().__init__()
        self.log_weights = nn.Parameter(torch.randn(above, units) - 0.5 - math.log(above))  # They sum to about 1.
        self.log_rate = nn.Parameter(torch.zeros(units))

    def given(self, state: Tensor, above: Tensor) -> Gamma:
        log_concentration = torch.log(above.exp() @ self.log_weights.exp() + 1e-4).clamp(max=MAX_LOG_CONCENTRATION)
        return Gamma(log_concentration, self.log_rate.expand_as(log_concentration))


class UpperLayer(nn.Module):
    def __init__(self, family: Family, width: int, units: int) -> None:
        super().__init__()
        self.family, self.head = family, nn.Linear(width, 2 * units)
        self.hidden, self.projection, self.residual = (nn.Linear(n, width) for n in (2 * width, units, width))
        with torch.no_grad():
            self.head.bias.fill_(family.head_bias)
            for layer in (self.head, self.projection, self.residual):
                layer.weight /= 2

    def infer(self, state: Tensor, features: Tensor) -> Posterior:
        hidden = F.gelu(self.hidden(torch.cat([F.gelu(state), features], dim=1)))
        return self.family.posterior(*self.head(hidden).chunk(2, dim=1))

    def write(self, state: Tensor, reading: Tensor) -> Tensor:
        state = state + self.projection(reading)
        return state + self.residual(F.gelu(state))


class TextVAE(Model):
    """The topics' own layer always has gamma posteriors. Its α is far below 1, where a Weibull fits badly."""

    def __init__(self, H: Hyperparams, words: int) -> None:
        super().__init__(H)
        self.words, self.layer_units = words, parse_units(H.widths)[::-1]
        *upper, topics = self.layer_units
        if words * topics > _MOST_WEIGHTS:
            raise UserError(f"the topics may have {_MOST_WEIGHTS:,} weights: use fewer words or units")
        self.log_topics = nn.Parameter(torch.zeros(words, topics), requires_grad=H.train_topics)
        self.log_concentration, self.log_rate = nn.Parameter(torch.zeros(topics)), nn.Parameter(torch.zeros(topics))
        self.upward, self.downward = Dealer(_UPWARD_STEPS), Dealer(_DOWNWARD_STEPS)
        self.encoder = nn.Sequential(nn.Linear(topics, H.width), nn.GELU(), nn.Linear(H.width, H.width), nn.GELU())
        self.start = nn.Parameter(torch.zeros(H.width))
        self.layers = nn.ModuleList(UpperLayer(self.family, H.width, units) for units in upper)
        families = [self.family] * len(upper) + [GammaWeibull()]
        self.priors = nn.ModuleList(
            LinearPrior(above, units) if H.decoder == "linear" else NonlinearPrior(family, H.width, units)
            for family, above, units in zip(families, [1, *upper], self.layer_units, strict=True)
        )
        self.noise_size = self.family.uniforms * sum(upper)

    def describe(self) -> str:
        return f"{super().describe()}; a {self.H.decoder} decoder; a Poisson likelihood of {self.words:,} words"

    @torch.no_grad()
    def start_from(self, by_word: Tensor, concentration: Tensor, tokens_a_document: float) -> None:
        """Take the topics from each word's tokens by topic, and the prior of θ from its typical α."""
        weights, concentration = by_word + self.H.eta, concentration.clamp(min=1e-3)
        self.log_topics.copy_(torch.log(weights / weights.sum(0)))
        self.log_concentration.copy_(concentration.log())
        self.log_rate.fill_(math.log(concentration.sum() / tokens_a_document))

    def log_phi(self) -> Tensor:
        """[words, topics]"""
        return self.log_topics.log_softmax(0) if self.H.train_topics else self.log_topics

    def bottom_up(self, bags: Bags, phi: Tensor) -> Tensor:
        dealt = self.upward(bags, bags.counts, phi, self.log_concentration.exp(), phi.new_zeros(()))
        return self.encoder(torch.sqrt(dealt + 0.01) - 0.3)

    def top_down(
        self, n: int, choose: Choice, features: Tensor | None = None, upper_priors: bool = True
    ) -> tuple[list[Layer], Gamma]:
        """The upper layers, from their posteriors if there are `features`, and the prior that they give θ."""
        state, value, layers = self.start.expand(n, -1), self.start.new_zeros(n, 1), []
        parts: tuple[Any, Any] = self.layers, self.priors
        for index, (layer, predictor) in enumerate(zip(*parts, strict=False)):
            prior: Any = predictor.given(state, value) if upper_priors else None
            posterior = None if features is None else layer.infer(state, features)
            value, reading = choose(index, posterior or prior)
            state = layer.write(state, reading)
            layers.append(Layer(value, prior, posterior, None))
        log_concentration, log_rate = parts[1][-1].given(state, value)
        return layers, Gamma(self.log_concentration + log_concentration, self.log_rate + log_rate)

    def means(self, _: int, distribution: Prior | Posterior) -> tuple[Tensor, Tensor]:
        """A `Choice` without noise."""
        return self.family.mean(distribution), self.family.expected_reading(distribution)

    def infer(self, features: Tensor, noise: Tensor) -> tuple[list[Layer], Gamma]:
        """Draw the upper layers from their posteriors. `noise` is uniform, [N, noise_size]."""
        parts = noise.split([self.family.uniforms * units for units in self.layer_units[:-1]] or 1, dim=1)

        def draw(index: int, posterior: Posterior) -> tuple[Tensor, Tensor]:
            value = posterior.draw(parts[index])
            return value, self.family.read(value)

        layers, prior = self.top_down(len(noise), draw, features)
        return [layer._replace(kl=self.family.kl(layer.posterior, layer.prior)) for layer in layers], prior

    def weigh_topics(self, bags: Bags, counts: Tensor, phi: Tensor, prior: Gamma, share: Any = 1.0) -> GammaPosterior:
        """The posterior of θ given `counts`, which are that share of each document."""
        concentration, log_rate = prior.log_concentration.exp(), torch.log(prior.log_rate.exp() + share)
        log_concentration = torch.log(concentration + self.downward(bags, counts, phi, concentration, log_rate))
        return GammaPosterior(log_concentration, log_concentration - log_rate)

    def draw_posterior(self, bags: Bags, phi: Tensor, features: Tensor) -> Record:
        """Draws every layer. The output is the mean of θ given the upper ones."""
        layers, prior = self.infer(features, torch.rand(len(bags), self.noise_size, device=self.device))
        posterior = self.weigh_topics(bags, bags.counts, phi, prior)
        layer = Layer(posterior.sample(), prior, posterior, kl_gamma_gamma(posterior, prior))
        return Record(posterior.log_mean.exp(), [*layers, layer])

    def encode(self, bags: Bags, phi: Tensor) -> list[Tensor]:
        """Every layer's posterior mean, from the topics up."""
        layers, prior = self.top_down(len(bags), self.means, self.bottom_up(bags, phi), upper_priors=False)
        theta = self.weigh_topics(bags, bags.counts, phi, prior).log_mean.exp()
        return [theta, *(self.family.natural(layer.value) for layer in reversed(layers))]

    def imagine(self, n: int, given: Sequence[Tensor] = (), temperature: float = 1.0) -> Tensor:
        """Word rates [n, words]. The top layers' values are `given`, and the rest are drawn from the prior."""

        def draw(index: int, prior: Prior, family: Family = self.family) -> tuple[Tensor, Tensor]:
            source = Source(given=given[index]) if index < len(given) else Source(temperature=temperature)
            value, reading, _ = source.take(family, prior, None)
            return value if source.temperature == 1 else family.value_read_as(reading), reading

        log_theta, _ = draw(len(self.layers), self.top_down(n, draw)[1], GammaWeibull())
        return log_theta.exp() @ self.log_phi().exp().T
