"""The ELBO of a bag of words, with the topics' weights integrated out."""

import numpy as np
import torch
from torch import Tensor

from vdvae_gamma.models.bags import Bags
from vdvae_gamma.models.text import TextVAE
from vdvae_gamma.objectives.base import Loss, Objective

_MOST_SHOWN = 0.9  # Past it, ever fewer tokens would carry ever more weight.


class WordByWord(Objective):
    """In nats per token.

    A factorised posterior of sparse weights θ gives so loose a bound that training on it blurs their prior. So let
    a document's tokens arrive at uniform times from 0 to 1. Given the upper layers they are a point process whose
    intensity at time s is Φ·E[θ | the tokens so far], and a draw of s estimates its log-likelihood.
    """

    model: TextVAE

    def __init__(self, model: TextVAE, tokens_a_document: float, documents: int) -> None:
        super().__init__(model, noise_size=1 + model.noise_size, layers=len(model.layer_units) - 1)
        self.tokens_a_document, self.documents = tokens_a_document, documents

    def __call__(self, batch: Tensor, noise: Tensor) -> Loss:
        model, bags, share = self.model, Bags.of_padded(batch, self.model.words), _MOST_SHOWN * noise[:, :1]
        log_phi, counts, shares = model.log_phi(), bags.counts, share[bags.documents, 0]
        phi, shown = log_phi[bags.words].exp(), torch.binomial(counts, shares)
        layers, prior = model.infer(model.bottom_up(bags, phi), noise[:, 1:])
        theta = model.weigh_topics(bags, shown, phi, prior, share).log_mean.exp()
        log_rates = (counts - shown) / (1 - shares) * bags.rates(theta, phi).log()
        distortion = (theta.sum() - log_rates.sum() + torch.lgamma(counts + 1).sum()) / len(bags)
        kl = torch.cat([theta[0, :0], *(layer.kl.sum(1).mean()[None] for layer in layers if layer.kl is not None)])
        penalty = -model.H.eta * log_phi.sum() / self.documents if model.H.train_topics else 0  # The prior of Φ.
        terms = torch.stack([distortion, kl.sum()]) / self.tokens_a_document
        loss = terms[0] + self.kl_weight * terms[1] + penalty / self.tokens_a_document
        return Loss(loss, torch.cat([terms, kl]).detach(), [])

    def headline(self, statistics: np.ndarray) -> str:
        return f"{self.name_statistics(statistics)['elbo']:.3f} nats a token"
