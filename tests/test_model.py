import numpy as np
import pytest
import torch
from helpers import random_pixels, shaken_model, tiny_settings
from torch.nn import functional as F

from vdvae_gamma.hps import HPARAMS_REGISTRY, settings
from vdvae_gamma.models.hierarchy import VAE, Source


@pytest.mark.parametrize(
    ("preset", "layers", "parameters"),
    [("cifar10", 33, 31_813_540), ("vdvae_cifar10", 43, 39_145_700), ("mnist", 16, None), ("celeba64", 42, None)],
)
def test_presets_have_the_published_sizes(preset, layers, parameters):
    with torch.device("meta"):
        model = VAE(settings(preset))
    assert len(model.decoder.dec_blocks) == layers
    assert parameters in (None, sum(parameter.numel() for parameter in model.parameters()))


@pytest.mark.parametrize(
    "preset", [name for name, each in HPARAMS_REGISTRY.items() if "dataset" in each and name != "vdvae_cifar10"]
)
def test_every_other_preset_is_valid_and_gamma(preset):
    assert settings(preset).latent == "gamma"


def test_parameters_have_the_names_and_order_of_openais_files():
    """Their optimiser files go by order alone."""
    names = [name for name, _ in VAE(tiny_settings()).named_parameters()]

    def convolutions(*prefixes):
        return [f"{prefix}.{part}" for prefix in prefixes for part in ("weight", "bias")]

    def block(prefix):
        return convolutions(*(f"{prefix}.c{number}" for number in range(1, 5)))

    expected = [*convolutions("encoder.in_conv"), *block("encoder.enc_blocks.0"), *block("encoder.enc_blocks.1")]
    expected += ["decoder.gain", "decoder.bias"]
    for layer in ("decoder.dec_blocks.0", "decoder.dec_blocks.1"):
        expected += block(f"{layer}.enc") + block(f"{layer}.prior") + convolutions(f"{layer}.z_proj")
        expected += block(f"{layer}.resnet")
    assert names == [*expected, "decoder.bias_xs.0", "decoder.bias_xs.1", *convolutions("decoder.out_net.out_conv")]


def test_the_rewritten_layer_equals_the_plain_one():
    layer = shaken_model(latent="gaussian").decoder.dec_blocks[1]
    x, h, noise = torch.randn(3, 8, 8, 8), torch.randn(3, 8, 8, 8), torch.rand(3, 2, 8, 8)

    def plain(block, x):
        for conv in (block.c1, block.c2, block.c3, block.c4):
            x = F.conv2d(F.gelu(x), conv.weight, conv.bias, padding="same")
        return x

    mean, log_std = plain(layer.enc, torch.cat([x, h], dim=1)).chunk(2, dim=1)
    prior_mean, prior_log_std, shortcut = plain(layer.prior, x).split([2, 2, 8], dim=1)
    posterior = torch.distributions.Normal(mean, log_std.exp())
    state = x + shortcut + F.conv2d(posterior.icdf(noise), layer.z_proj.weight, layer.z_proj.bias)
    kl = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(prior_mean, prior_log_std.exp()))
    found, record = layer(x, Source(F.gelu(h), noise))
    torch.testing.assert_close((found, record.kl), (state + plain(layer.resnet, state), kl))


@pytest.mark.parametrize("presets", ["demo", "demo,paper"])
def test_a_new_gamma_model_pays_almost_no_kl(presets):
    model = VAE(tiny_settings(presets))
    latents = model.forward_get_latents(model.preprocess(random_pixels(model.H, 4))[0])
    assert max(layer["kl"].mean() for layer in latents) < 1e-3  # At α = softplus(0) it would be 0.0028 or more.


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"heads": "paper", "likelihood": "poisson"},
        {"latent": "gaussian", "image_channels": 3, "custom_width_str": "2:12", "no_bias_above": 2},
        {"likelihood": "bernoulli", "border": 1},
        {"likelihood": "gaussian"},
    ],
)
def test_vdvaes_four_methods(changes):
    model = shaken_model(**changes)
    x, target = model.preprocess(random_pixels(model.H, 3))
    stats = model(x, target)
    assert stats.keys() == {"elbo", "distortion", "rate"}
    assert stats["elbo"] == stats["distortion"] + stats["rate"]
    stats["elbo"].backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())

    latents = model.forward_get_latents(x)
    assert (
        [layer["z"].shape for layer in latents]
        == [layer["kl"].shape for layer in latents]
        == [(3, 2, 2, 2), (3, 2, 8, 8)]
    )
    assert all((layer["z"] >= 0).all() for layer in latents) == (model.H.latent == "gamma")
    for images in (
        model.forward_uncond_samples(3, t=[1, 0.5]),
        model.forward_samples_set_latents(3, [latents[0]["z"]], 0.1),
    ):
        assert (images.shape, images.dtype) == ((3, *model.H.image_shape), np.uint8)


def test_given_values_reproduce_the_posterior_pass():
    model = shaken_model()
    record = model.infer(model.bottom_up(model.preprocess(random_pixels(model.H, 3))[0]), model.draw_noise(3))
    again = model.generate(3, [layer.value for layer in record.layers], t=0.3)
    torch.testing.assert_close(again.output, record.output)


@pytest.mark.parametrize("latent", ["gamma", "gaussian"])
def test_temperature_scales_what_the_network_reads_about_its_mean(latent):
    model, readings = shaken_model(latent=latent), []
    model.decoder.dec_blocks[0].z_proj.register_forward_pre_hook(lambda _, inputs: readings.append(inputs[0]))
    for t in (1, 0.5, 0):
        torch.manual_seed(1)
        model.generate(2000, t=t)
    hot, warm, cold = readings
    torch.testing.assert_close(warm, (hot + cold) / 2)
    torch.testing.assert_close(cold[0], hot.mean(0), atol=0.15, rtol=0)


def test_a_position_reads_and_writes_its_own_patch():
    model = shaken_model(patch=3, border=2, enc_blocks="4", dec_blocks="4")
    assert model.H.image_shape == (8, 8, 1)
    state = torch.zeros(1, model.H.width, 4, 4)
    moved = state.clone()
    moved[:, :, 1, 2] = 1
    outputs = [model.decoder.out_net(x, model.decoder.gain, model.decoder.bias) for x in (state, moved)]
    expected = torch.zeros(8, 8, dtype=torch.bool)
    expected[1:4, 4:7] = True
    assert (outputs[0] != outputs[1]).any(-1)[0].equal(expected)

    read = []
    model.encoder.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0]))
    model.bottom_up(expected[None, ..., None] * 100.0)
    assert (read[0] == 100).nonzero()[:, 2:].tolist() == [[1, 2]] * 9
