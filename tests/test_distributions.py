"""The mathematics, against SciPy and quadrature."""

import itertools
import math

import numpy as np
import pytest
import torch
from helpers import tiny_settings
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats

from vdvae_gamma.distributions import (
    GAMMA_UNIFORMS,
    Gamma,
    GammaPosterior,
    Normal,
    Weibull,
    kl_gamma_gamma,
    kl_normal_normal,
    kl_weibull_gamma,
    least_kl_weibull_gamma,
)
from vdvae_gamma.latents import family_for

FAMILIES = {"default": {}, "paper": {"heads": "paper"}, "gaussian": {"latent": "gaussian"}}
FAMILIES |= {f"{name}, exact": FAMILIES[name] | {"posterior": "gamma"} for name in ("default", "paper")}
DRAWS = 100_000


def logs(*values, n=1):
    return [torch.full((n,), math.log(value)) for value in values]


def kl_by_quadrature(shape, mean, concentration, rate):
    """Over log θ, where a Weibull is a left-skewed Gumbel and a gamma a log-gamma."""
    posterior = stats.gumbel_l(math.log(mean) - special.gammaln(1 + 1 / shape), 1 / shape)
    prior = stats.loggamma(concentration, -math.log(rate))
    grid = np.linspace(posterior.ppf(1e-15), posterior.args[0] + 6 / shape, 20001)
    return integrate.simpson(posterior.pdf(grid) * (posterior.logpdf(grid) - prior.logpdf(grid)), x=grid)


@given(*(st.floats(-limit, limit).map(math.exp) for limit in (2.3, 3, 6, 3)))
def test_kl_matches_quadrature(shape, mean, concentration, rate):
    kl = kl_weibull_gamma(Weibull.with_mean(*logs(shape, mean)), Gamma(*logs(concentration, rate)))
    assert kl.item() == pytest.approx(kl_by_quadrature(shape, mean, concentration, rate), rel=1e-5, abs=5e-4)


@pytest.mark.parametrize("concentration", [0.003, 0.05, 0.5, 1, 2, 10, 400])
def test_least_kl_is_the_minimum_over_weibulls(concentration):
    best = optimize.minimize(
        lambda x: kl_by_quadrature(*np.exp(x), concentration, 2.0),
        [0.5 * math.log(concentration), math.log(concentration / 2)],
        method="Nelder-Mead",
    )
    assert least_kl_weibull_gamma(Gamma(*logs(concentration, 2.0))).item() == pytest.approx(best.fun, abs=5e-4)


@given(st.floats(-2.3, 4), st.floats(-20, 6))
def test_kl_gradients_match_finite_differences(log_shape, log_concentration):
    def kl(x):
        return kl_weibull_gamma(Weibull.with_mean(x[0], x[1]), Gamma(x[2], x[3]))

    point = torch.tensor([log_shape, 0.3, log_concentration, -0.2], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(kl, point, atol=1e-3, rtol=1e-5)


def test_gaussian_kl_matches_torch():
    q, p = Normal(*torch.randn(2, 50)), Normal(*torch.randn(2, 50))
    oracles = (torch.distributions.Normal(mean, log_std.exp()) for mean, log_std in (q, p))
    torch.testing.assert_close(kl_normal_normal(q, p), torch.distributions.kl_divergence(*oracles))


@pytest.mark.parametrize("shape", [0.1, 1, 30])
def test_posterior_draws_match_the_weibull_cdf_with_the_given_mean(shape):
    oracle = stats.weibull_min(shape, scale=2.5 / stats.weibull_min(shape).mean())
    draws = Weibull.with_mean(*logs(shape, 2.5, n=DRAWS)).draw(torch.rand(DRAWS))
    assert stats.kstest(draws.double().exp(), oracle.cdf).pvalue > 1e-3


@pytest.mark.parametrize("concentration", [0.01, 0.3, 1, 400])
def test_prior_draws_match_the_gamma_cdf_without_underflow(concentration):
    draws = Gamma(*logs(concentration, 3.0, n=DRAWS)).sample()
    assert draws.isfinite().all()
    assert stats.kstest(draws, stats.loggamma(concentration, -math.log(3.0)).cdf).pvalue > 1e-3


@given(st.floats(-6, 12), st.floats(-3, 3), st.floats(-6, 6), st.floats(-3, 3))
def test_gamma_posteriors_kl_and_density_match_torch_in_fp64(log_concentration, log_mean, prior_first, prior_second):
    parameters = torch.tensor([log_concentration, log_mean, prior_first, prior_second], requires_grad=True)
    posterior, exact = GammaPosterior(*parameters[:2]), parameters.double().exp()
    oracle = torch.distributions.Gamma(exact[0], exact[0] / exact[1])
    kl = kl_gamma_gamma(posterior, Gamma(*parameters[2:]))
    expected = torch.distributions.kl_divergence(oracle, torch.distributions.Gamma(*exact[2:]))
    gradients = (torch.autograd.grad(each, parameters, retain_graph=True) for each in (kl, expected))
    torch.testing.assert_close(kl, expected.float(), rtol=1e-4, atol=1e-3)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=2e-3)
    value = parameters[1] + (oracle.stddev / oracle.mean).clamp(max=1).float()
    density = oracle.log_prob(value.double().exp()) + value
    assert posterior.log_prob(value).item() == pytest.approx(density.item(), abs=1e-3)


@pytest.mark.parametrize("concentration", [0.01, 1, 7, 1e5])
def test_gamma_posterior_draws_and_their_gradients_follow_the_quantiles(concentration):
    log_concentration, log_mean = logs(concentration, 2.5, n=DRAWS)
    log_concentration.requires_grad_()
    draws = GammaPosterior(log_concentration[:, None], log_mean[:, None]).draw(torch.rand(DRAWS, GAMMA_UNIFORMS))[:, 0]
    assert stats.kstest(draws.detach(), stats.loggamma(concentration, math.log(2.5 / concentration)).cdf).pvalue > 1e-3
    # Var[log θ] = ψ'(α), so its derivative in log α is α·ψ''(α).
    (gradient,) = torch.autograd.grad(draws.double().var(), log_concentration)
    assert gradient.sum().item() == pytest.approx(concentration * special.polygamma(2, concentration), rel=0.04)


def test_gaussian_draws_match_the_cdf():
    draws = Normal(torch.full((DRAWS,), 2.0), *logs(0.5, n=DRAWS)).sample()
    assert stats.kstest(draws, stats.norm(2, 0.5).cdf).pvalue > 1e-3


def test_densities_match_scipy():
    value = torch.linspace(-3, 1.5, 20)
    theta = value.double().exp().numpy()
    weibull = stats.weibull_min(1.7, scale=2 / special.gamma(1 + 1 / 1.7))
    for ours, expected in [
        (Weibull.with_mean(*logs(1.7, 2)), weibull.logpdf(theta) + np.log(theta)),
        (Gamma(*logs(0.4, 3)), stats.gamma(0.4, scale=1 / 3).logpdf(theta) + np.log(theta)),
        (Normal(torch.ones(1), *logs(2)), stats.norm(1, 2).logpdf(value)),
    ]:
        np.testing.assert_allclose(ours.log_prob(value), expected, atol=1e-5)


@pytest.mark.parametrize("name", FAMILIES)
def test_values_and_gradients_are_finite_at_the_limits(name):
    family = family_for(tiny_settings(**FAMILIES[name]))
    reach = 15 if name == "gaussian" else 1e4  # Gaussian heads have no limits, as in VDVAE.
    outputs = [-reach, -6.9, math.log(0.1), 0, 7, reach]
    grid = torch.tensor(list(itertools.product(*[outputs] * 4, [0, 1e-30, 0.5, 1 - 2**-24, 1]))).T
    heads, noise = grid[:4, :, None].clone().requires_grad_(), grid[4]
    prior, posterior = family.prior(*heads[:2]), family.posterior(*heads[2:])
    value = posterior.draw(noise[:, None].expand(-1, family.uniforms))
    results = torch.stack([value, family.read(value), family.kl(posterior, prior), family.expected_reading(prior)])
    assert results.isfinite().all()
    assert torch.autograd.grad(results.sum(), heads)[0].isfinite().all()
    assert family.read(prior.sample()).isfinite().all()


@pytest.mark.parametrize(("name", "least_shape"), [("default", 0.1), ("paper", 1e-3)])
def test_heads_start_at_the_exponential_and_clip_the_shape(name, least_shape):
    family = family_for(tiny_settings(**FAMILIES[name]))
    start = torch.full((2, 1), family.head_bias)
    assert [part.item() for part in (*family.prior(*start), *family.posterior(*start))] == pytest.approx(
        [0] * 5, abs=1e-6
    )
    assert family.posterior(*(start - 50)).log_shape.exp().item() == pytest.approx(least_shape)
    assert family.posterior(*(start + 50)).log_shape.exp().item() > 10


@pytest.mark.parametrize("name", FAMILIES)
def test_expected_reading_is_the_mean_of_what_the_network_reads(name):
    family = family_for(tiny_settings(**FAMILIES[name]))
    prior = family.prior(torch.full((DRAWS,), -0.8), torch.full((DRAWS,), 0.6))
    readings = family.read(prior.sample())
    assert abs(readings.mean() - family.expected_reading(prior)[0]) < 4 * readings.std() / DRAWS**0.5
