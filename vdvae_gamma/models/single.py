"""The single-layer VAE of 64×64 images on which disentanglement is studied (Locatello et al., 2019)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.hps.layers import LayerSpec
from vdvae_gamma.latents import Posterior, family_for
from vdvae_gamma.likelihoods import likelihood_for
from vdvae_gamma.models.base import Layer, Record, Source
from vdvae_gamma.models.blocks import bias_of
from vdvae_gamma.models.hierarchy import VAE, Features, OutNet

_HIDDEN, _DISCRIMINATOR_WIDTHS = 256, [1000] * 6


def _glorot(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d) and layer.bias is not None:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)


def _with_relus(*layers: nn.Module) -> list[nn.Module]:
    return [each for layer in layers for each in (layer, nn.ReLU())]


class SingleEncoder(nn.Module):
    def __init__(self, H: Hyperparams) -> None:
        super().__init__()
        convolutions = _with_relus(
            nn.Conv2d(H.image_channels, 32, 4, stride=2, padding=1),
            nn.Conv2d(32, 32, 4, stride=2, padding=1),
            nn.Conv2d(32, 64, 2, stride=2),
            nn.Conv2d(64, 64, 2, stride=2),
        )
        self.trunk = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(1024, _HIDDEN))
        _glorot(self)

    def forward(self, x: Tensor) -> Features:
        """The last hidden layer, before its ReLU."""
        return {1: self.trunk(x)[..., None, None]}


class Doubling(nn.ConvTranspose2d):
    """In bf16 on a CPU, an ordinary convolution to the four phases of the output is faster."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 4, stride=2, padding=1)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not (input.is_cpu and input.dtype == torch.bfloat16):
            return super().forward(input)
        kernels = self.weight.unflatten(3, (2, 2)).unflatten(2, (2, 2)).flip(2, 4).permute(3, 5, 1, 0, 2, 4)
        phases = F.conv2d(input, kernels.flatten(0, 2), bias_of(self).repeat(4), padding=1).movedim(1, -1)
        n, side = len(phases), 2 * phases.shape[1]
        return phases.unflatten(-1, (2, -1)).transpose(2, 3).reshape(n, side, side, -1)[:, 1:-1, 1:-1].movedim(-1, 1)


class Pixels(OutNet):
    def __init__(self, H: Hyperparams) -> None:
        nn.Module.__init__(self)
        self.likelihood = likelihood_for(H)
        self.trunk = nn.Sequential(
            *_with_relus(nn.Linear(H.zdim, _HIDDEN), nn.Linear(_HIDDEN, 1024)),
            nn.Unflatten(1, (64, 4, 4)),
            *_with_relus(*(Doubling(a, b) for a, b in pairwise([64, 64, 32, 32]))),
            Doubling(32, self.likelihood.outputs),
        )

    def forward(self, reading: Tensor) -> Tensor:  # type: ignore[override]
        return self.trunk(reading.flatten(1)).movedim(1, -1).float()


class SingleDecoder(nn.Module):
    """One layer at resolution 1, whose prior is fixed: Gamma(1, 1) or the standard normal."""

    def __init__(self, H: Hyperparams) -> None:
        super().__init__()
        self.family, self.specs, self.units = family_for(H), [LayerSpec(1, None)], H.zdim
        self.heads, self.out_net = nn.ModuleList(nn.Linear(_HIDDEN, H.zdim) for _ in range(2)), Pixels(H)
        _glorot(self)

    def infer(self, features: Tensor) -> Posterior:
        with torch.autocast(features.device.type, enabled=False):
            hidden = features.flatten(1).float().relu()
            return self.family.posterior(
                *(head(hidden)[..., None, None] + self.family.head_bias for head in self.heads)
            )

    def forward(self, n: int, sources: Sequence[Source]) -> Record:
        (source,) = sources
        neutral = next(self.parameters()).new_full((n, self.units, 1, 1), self.family.head_bias)
        prior = self.family.prior(neutral, neutral)
        posterior = None if source.features is None else self.infer(source.features)
        value, reading, kl = source.take(self.family, prior, posterior)
        return Record(self.out_net(reading), [Layer(value, prior, posterior, kl)])


class Discriminator(nn.Sequential):
    """FactorVAE's. Its logit says that a code's units are jointly drawn, and not shuffled."""

    def __init__(self, units: int) -> None:
        sizes = [units, *_DISCRIMINATOR_WIDTHS]
        hidden = [each for a, b in pairwise(sizes) for each in (nn.Linear(a, b), nn.LeakyReLU(0.2))]
        super().__init__(*hidden, nn.Linear(sizes[-1], 2))
        _glorot(self)

    def forward(self, input: Tensor) -> Tensor:
        joint, shuffled = super().forward(input).float().unbind(1)
        return joint - shuffled


class SingleVAE(VAE):
    encoder_class = SingleEncoder  # type: ignore[assignment]
    decoder_class = SingleDecoder  # type: ignore[assignment]

    def __init__(self, H: Hyperparams) -> None:
        super().__init__(H)
        if H.regulariser == "factor":
            self.discriminator = Discriminator(H.zdim)

    def blocks(self) -> list[nn.Module]:
        return [self.encoder, self.decoder]

    def other_compiled_methods(self) -> list[tuple[nn.Module, str]]:
        return [(self.decoder.out_net, "distortion_nats")]

    def posterior_means(self, features: Features) -> list[Tensor]:
        return [self.family.mean(self.decoder.infer(features[1]))]  # type: ignore[operator]
