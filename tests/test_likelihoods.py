import itertools

import numpy as np
import pytest
import torch
from helpers import tiny_settings
from scipy import special, stats

from vdvae_gamma.likelihoods import likelihood_for

CASES = [
    ("logistic_mixture", 1, 8),
    ("logistic_mixture", 1, 5),
    ("logistic_mixture", 3, 5),
    ("gaussian", 1, 8),
    ("gaussian", 3, 4),
    ("bernoulli", 3, 1),
]


def build(name, channels, bits=8):
    return likelihood_for(tiny_settings(likelihood=name, image_channels=channels, bits=bits, num_mixtures=3))


def every_pixel(channels, bits):
    return torch.tensor(list(itertools.product(range(0, 256, 2 ** (8 - bits)), repeat=channels))).float()


def probabilities(likelihood, parameters, pixels):
    return likelihood.log_prob(parameters.expand(len(pixels), -1), likelihood.target(pixels)).double().exp()


@pytest.mark.parametrize(("name", "channels", "bits"), CASES)
@pytest.mark.parametrize("spread", [0.3, 3, 10])
def test_probabilities_sum_to_one(name, channels, bits, spread):
    likelihood, pixels = build(name, channels, bits), every_pixel(channels, bits)
    for parameters in spread * torch.randn(5, likelihood.outputs):
        assert probabilities(likelihood, parameters, pixels).sum().item() == pytest.approx(1, abs=1e-4)


def test_eight_bit_colour_mixture_sums_to_one():
    likelihood = likelihood_for(tiny_settings(image_channels=3, bits=8, num_mixtures=1))
    parameters, levels = torch.randn(likelihood.outputs), torch.arange(256.0)
    planes = (torch.cartesian_prod(red, levels, levels) for red in levels.split(1))
    assert sum(probabilities(likelihood, parameters, plane).sum().item() for plane in planes) == pytest.approx(
        1, abs=1e-5
    )


def test_poisson_sums_to_one_and_matches_scipy():
    likelihood, counts = build("poisson", 1), torch.arange(1000.0)[:, None]
    found = probabilities(likelihood, torch.zeros(1), counts)
    assert found.sum().item() == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(found, stats.poisson(tiny_settings().input_mean).pmf(range(1000)), atol=1e-5)


def test_colour_mixture_follows_vdvaes_channel_layout():
    likelihood, parameters, pixel = build("logistic_mixture", 3), torch.randn(30), torch.tensor([[17.0, 140, 255]])
    logits, (red, green, blue) = parameters[:3].numpy(), parameters[3:].view(3, 3, 3).double().numpy()
    r, g, b = pixel[0].double().numpy() / 127.5 - 1

    def mass(x, mean, log_scale):
        logistic = stats.logistic(mean, np.exp(log_scale))
        return (1 if x == 1 else logistic.cdf(x + 1 / 255)) - logistic.cdf(x - 1 / 255)

    expected = special.softmax(logits) @ (
        mass(r, red[0], red[1])
        * mass(g, green[0] + np.tanh(red[2]) * r, green[1])
        * mass(b, blue[0] + np.tanh(green[2]) * r + np.tanh(blue[2]) * g, blue[1])
    )
    assert probabilities(likelihood, parameters, pixel).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("name", "channels", "bits"), [("logistic_mixture", 3, 2), ("gaussian", 1, 3)])
def test_rendered_pixels_follow_the_probabilities(name, channels, bits):
    likelihood, pixels, n = build(name, channels, bits), every_pixel(channels, bits), 100_000
    parameters = 0.5 * torch.randn(likelihood.outputs)
    drawn = likelihood.render(parameters.expand(n, -1))
    counts = (drawn[:, None] == pixels).all(-1).sum(0)
    expected = probabilities(likelihood, parameters, pixels)
    assert stats.chisquare(counts, n * expected / expected.sum()).pvalue > 1e-3


@pytest.mark.parametrize(("name", "channels", "bits"), [*CASES, ("poisson", 3, 8)])
def test_extreme_outputs_give_finite_values_and_gradients(name, channels, bits):
    likelihood = build(name, channels, bits)
    parameters = (300 * torch.randn(2000, likelihood.outputs)).requires_grad_()
    log_prob = likelihood.log_prob(parameters, likelihood.target(torch.randint(256, (2000, channels)).float()))
    assert log_prob.isfinite().all()
    assert torch.autograd.grad(log_prob.sum(), parameters)[0].isfinite().all()
