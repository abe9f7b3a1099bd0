"""VDVAE's hierarchy, for any latent family. Parameters have the names and order of OpenAI's files."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.latents import Posterior, Prior, family_for
from vdvae_gamma.likelihoods import likelihood_for
from vdvae_gamma.models.base import Layer, Model, Record, Source
from vdvae_gamma.models.blocks import Bottleneck, Residual, bias_of, conv, gelu, pointwise, pointwise_fp32

Features = dict[int, Tensor]  # The encoder's map at each resolution, after a GELU.
Temperature = float | Sequence[float] | None  # One for all layers, or one each.


class Encoder(nn.Module):
    def __init__(self, H: Hyperparams) -> None:
        super().__init__()
        specs = H.encoder_specs
        self.in_conv = conv(H.image_channels * H.patch**2, H.width, kernel=3)
        self.enc_blocks = nn.ModuleList(
            Residual(H.width_at(r), H.middle_width_at(r), r, gain=len(specs) ** -0.5) for r, _ in specs
        )
        self.poolings = [(pooling, H.width_at(r // pooling)) if pooling else None for r, pooling in specs]

    def forward(self, x: Tensor) -> Features:
        with torch.autocast(x.device.type, enabled=False):  # bf16 would move a pixel by up to a quarter level.
            x = self.in_conv(x)
        maps = {x.shape[-1]: x}
        for block, pooling in zip(self.enc_blocks, self.poolings, strict=True):
            x = block(x)
            if pooling:
                factor, width = pooling
                x = F.pad(F.avg_pool2d(x, factor), (0, 0, 0, 0, 0, width - x.shape[1]))
            maps[x.shape[-1]] = x
        # Every layer's posterior starts with a GELU of its resolution's map, so take it once.
        return {resolution: gelu(x) for resolution, x in maps.items()}


class DecBlock(nn.Module):
    """One stochastic layer. In its record, tensors are [N, zdim, R, R], and only `kl` carries a gradient."""

    def __init__(self, H: Hyperparams, resolution: int) -> None:
        super().__init__()
        width, middle = H.width_at(resolution), H.middle_width_at(resolution)
        gain = len(H.decoder_specs) ** -0.5
        self.family = family_for(H)
        self.enc = Bottleneck(2 * width, middle, 2 * H.zdim, resolution)
        self.prior = Bottleneck(width, middle, 2 * H.zdim + width, resolution, gain=0)
        self.z_proj = conv(H.zdim, width, gain=gain)
        self.resnet = Residual(width, middle, resolution, gain)
        self.prior_outputs = [2 * H.zdim, width]
        for head in (self.enc.c4, self.prior.c4):
            nn.init.constant_(bias_of(head)[: 2 * H.zdim], self.family.head_bias)

    def forward(self, x: Tensor, source: Source) -> tuple[Tensor, Layer]:
        activated = gelu(x)
        prior, shortcut = self.predict(activated)
        posterior = None if source.features is None else self.infer(activated, source.features)
        value, reading, kl = source.take(self.family, prior, posterior)
        x = self.resnet(x + shortcut + self.z_proj(reading))
        return x, Layer(value.detach(), _detached(prior), _detached(posterior), kl)

    def predict(self, activated: Tensor) -> tuple[Prior, Tensor]:
        """The prior, and the map that the same block adds to the state."""
        hidden = self.prior.middle(self.prior.c1(activated))
        head_weight, map_weight = self.prior.c4.weight.split(self.prior_outputs)
        head_bias, map_bias = bias_of(self.prior.c4).split(self.prior_outputs)
        prior = self.family.prior(*pointwise_fp32(hidden, head_weight, head_bias).chunk(2, dim=1))
        return prior, pointwise(hidden, map_weight, map_bias)

    def infer(self, activated: Tensor, features: Tensor) -> Posterior:
        # `enc.c1` on the two maps side by side is a sum of two products, so they are never joined.
        on_state, on_features = self.enc.c1.weight.chunk(2, dim=1)
        hidden = self.enc.middle(pointwise(activated, on_state, self.enc.c1.bias) + pointwise(features, on_features))
        head = pointwise_fp32(hidden, self.enc.c4.weight, bias_of(self.enc.c4))
        return self.family.posterior(*head.chunk(2, dim=1))


class OutNet(nn.Module):
    """From the last state to the likelihood of an image."""

    def __init__(self, H: Hyperparams) -> None:
        super().__init__()
        self.likelihood = likelihood_for(H)
        self.out_conv = conv(H.width, H.patch**2 * self.likelihood.outputs)
        self.patch, self.scored = H.patch, slice(H.border, H.border + H.image_size)

    def forward(self, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        patches = pointwise_fp32(x * gain + bias, self.out_conv.weight, bias_of(self.out_conv)).movedim(1, -1)
        pixels = patches.unflatten(-1, (self.patch, self.patch, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)
        return pixels[:, self.scored, self.scored]

    def distortion_nats(self, output: Tensor, target: Tensor) -> Tensor:
        """-log p(x | z), [N]."""
        return -self.likelihood.log_prob(output, target).sum((1, 2))


class Decoder(nn.Module):
    block_class = DecBlock

    def __init__(self, H: Hyperparams) -> None:
        super().__init__()
        self.specs = H.decoder_specs
        self.shapes = {r: (1, H.width_at(r), r, r) for r, _ in sorted(self.specs, key=lambda spec: spec[0])}
        self.gain = nn.Parameter(torch.ones(1, H.width, 1, 1))
        self.bias = nn.Parameter(torch.zeros(1, H.width, 1, 1))
        self.dec_blocks = nn.ModuleList(self.block_class(H, resolution) for resolution, _ in self.specs)
        self.bias_xs = nn.ParameterList(torch.zeros(s) for r, s in self.shapes.items() if r <= H.no_bias_above)
        self.out_net = OutNet(H)

    def forward(self, n: int, sources: Sequence[Source]) -> Record:
        """The one top-down pass."""
        states: dict[int, Tensor] = {}
        layers = []
        for (resolution, mixin), block, source in zip(self.specs, self.dec_blocks, sources, strict=True):
            x = states[resolution] if resolution in states else self._start(resolution, n)
            if mixin is not None:
                x = x + F.interpolate(states[mixin][:, : x.shape[1]], scale_factor=resolution // mixin)
            states[resolution], layer = block(x.contiguous(memory_format=torch.channels_last), source)
            layers.append(layer)
        return Record(self.out_net(states[resolution], self.gain, self.bias), layers)

    def _start(self, resolution: int, n: int) -> Tensor:
        learned = {start.shape[-1]: start for start in self.bias_xs}
        start = learned[resolution] if resolution in learned else self.gain.new_zeros(self.shapes[resolution])
        return start.expand(n, -1, -1, -1)


class VAE(Model):
    """A function of images and noise. Images are NHWC, as in VDVAE."""

    encoder_class = Encoder
    decoder_class = Decoder

    def __init__(self, H: Hyperparams) -> None:
        super().__init__(H)
        self.encoder = self.encoder_class(H)
        self.decoder = self.decoder_class(H)
        self.likelihood = self.decoder.out_net.likelihood
        self.dimensions = math.prod(H.image_shape)
        self.layer_units = [H.zdim * resolution**2 for resolution, _ in self.decoder.specs]
        self.noise_size = self.family.uniforms * sum(self.layer_units)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def describe(self) -> str:
        return f"{super().describe()}; {self.likelihood.description}"

    def blocks(self) -> list[nn.Module]:
        return [*self.encoder.enc_blocks, *self.decoder.dec_blocks]

    def other_compiled_methods(self) -> list[tuple[nn.Module, str]]:
        return [(self.decoder.out_net, "forward"), (self.decoder.out_net, "distortion_nats")]

    def preprocess(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The encoder's input and the likelihood's target, from uint8 images."""
        pixels = pixels.to(self.device).float()
        return (pixels - self.H.input_mean) / self.H.input_std, self.likelihood.target(pixels)

    def bottom_up(self, x: Tensor) -> Features:
        x = x.movedim(-1, 1)
        if self.H.border:
            x = F.pad(x, [self.H.border] * 4, value=-self.H.input_mean / self.H.input_std)
        if self.H.patch > 1:
            x = F.pixel_unshuffle(x, self.H.patch)
        with self.trunk_precision():
            features = self.encoder(x.contiguous(memory_format=torch.channels_last))
        # Cast once here, or every layer would make and keep a copy of its own.
        return {resolution: h.bfloat16() if self.bf16_trunk else h for resolution, h in features.items()}

    def infer(self, features: Features, noise: Tensor) -> Record:
        """Draw every layer from its posterior. `noise` is uniform, [N, noise_size]."""
        parts = noise.split([self.family.uniforms * units for units in self.layer_units], dim=1)
        sources = [
            Source(features[r], part.unflatten(1, (r, r, -1)).contiguous().movedim(-1, 1))
            for (r, _), part in zip(self.decoder.specs, parts, strict=True)
        ]
        with self.trunk_precision():
            return self.decoder(len(noise), sources)

    def posterior_means(self, features: Features) -> list[Tensor]:
        """Each layer's value, given the means of those above."""
        with self.trunk_precision():
            record = self.decoder(
                len(next(iter(features.values()))), [Source(features[r]) for r, _ in self.decoder.specs]
            )
        return [layer.value for layer in record.layers]

    def generate(self, n: int, given: Sequence[Tensor] = (), t: Temperature = None) -> Record:
        """Take the top layers' values from `given`, and draw the rest from the prior at temperature `t`."""
        depth = len(self.layer_units)
        temperatures = t if isinstance(t, Sequence) else [1.0 if t is None else t] * depth
        sources = [Source(given=value) for value in given]
        sources += [Source(temperature=t) for t in temperatures[len(given) :]]
        with self.trunk_precision():
            return self.decoder(n, sources)

    def distortion_nats(self, record: Record, target: Tensor) -> Tensor:
        return self.decoder.out_net.distortion_nats(record.output, target)

    def loss_terms(self, record: Record, target: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's distortion and rate, in nats per dimension. Training minimises their sum."""
        distortion, rate = self.distortion_nats(record, target), record.kl_nats.sum(1)
        return distortion.mean() / self.dimensions, rate.mean() / self.dimensions

    def render(self, record: Record, drawn: bool = True) -> np.ndarray:
        """uint8 NHWC images drawn from the likelihood, or else at its centre."""
        return self.likelihood.render(record.output, drawn).to(torch.uint8).cpu().numpy()

    def draw_noise(self, n: int) -> Tensor:
        return torch.rand(n, self.noise_size, device=self.device)

    # VDVAE's four methods.

    def forward(self, x: Tensor, x_target: Tensor) -> dict[str, Tensor]:
        """The negative ELBO and its two parts, in nats per dimension."""
        distortion, rate = self.loss_terms(self.infer(self.bottom_up(x), self.draw_noise(len(x))), x_target)
        return {"elbo": distortion + rate, "distortion": distortion, "rate": rate}

    def forward_get_latents(self, x: Tensor) -> list[dict[str, Tensor | None]]:
        record = self.infer(self.bottom_up(x), self.draw_noise(len(x)))
        return [{"z": self.family.natural(layer.value), "kl": layer.kl} for layer in record.layers]

    def forward_uncond_samples(self, n_batch: int, t: Temperature = None) -> np.ndarray:
        return self.forward_samples_set_latents(n_batch, [], t)

    @torch.no_grad()
    def forward_samples_set_latents(self, n_batch: int, latents: Sequence[Tensor], t: Temperature = None) -> np.ndarray:
        return self.render(self.generate(n_batch, [self.family.from_natural(z) for z in latents], t))


def _detached(distribution: Any) -> Any:
    """A compiled block would otherwise send zeros back through each of these, every step."""
    return distribution and type(distribution)(*(parameter.detach() for parameter in distribution))
