"""The mathematics, to import. It lives in vdvae_gamma/distributions.py and vdvae_gamma/likelihoods.py.

posterior, prior = Weibull.with_mean(log_shape, log_mean), Gamma(log_concentration, log_rate)
log_theta = posterior.draw(torch.rand_like(log_mean))
kl = kl_weibull_gamma(posterior, prior)
"""

from vdvae_gamma.distributions import (
    Gamma,
    GammaPosterior,
    Normal,
    Weibull,
    kl_gamma_gamma,
    kl_normal_normal,
    kl_weibull_gamma,
)
from vdvae_gamma.likelihoods import Bernoulli, BinnedGaussian, LogisticMixture, Poisson, likelihood_for

__all__ = [
    "Bernoulli",
    "BinnedGaussian",
    "Gamma",
    "GammaPosterior",
    "LogisticMixture",
    "Normal",
    "Poisson",
    "Weibull",
    "kl_gamma_gamma",
    "kl_normal_normal",
    "kl_weibull_gamma",
    "likelihood_for",
]
