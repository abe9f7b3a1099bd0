"""A text model over a corpus: held-out perplexity, the use of its layers, and codes."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from vdvae_gamma.data.documents import Tokens
from vdvae_gamma.errors import UserError
from vdvae_gamma.evaluation.layers import layer_usage
from vdvae_gamma.metrics.perplexity import log_likelihood, perplexity
from vdvae_gamma.models.bags import Bags
from vdvae_gamma.models.base import Record
from vdvae_gamma.models.text import TextVAE
from vdvae_gamma.ranks import Ranks
from vdvae_gamma.seeds import Stream, derive_seed
from vdvae_gamma.tuning import seed_device

_SCORED_A_BLOCK, DOCUMENTS_A_BLOCK = 512, 2048  # The first is smaller, for ranks to share out.

Watch = Callable[[int, int], None]


def check_words(model: TextVAE, counts: csr_array) -> None:
    if counts.shape[1] != model.words:
        raise UserError(f"the counts have {counts.shape[1]:,} words, and the model {model.words:,}")


@torch.no_grad()
def measure_text(model: TextVAE, tokens: Tokens, draws: int, ranks: Ranks, watch: Watch) -> dict[str, Any]:
    """Over the documents that have held-out tokens. Noise is keyed by blocks of them, which the ranks share out."""
    check_words(model, tokens.observed)
    scored, log_phi = np.flatnonzero(np.diff(tokens.heldout.indptr)), model.log_phi()
    blocks = np.split(scored, range(_SCORED_A_BLOCK, len(scored), _SCORED_A_BLOCK))
    sums = torch.zeros(3 + 2 * sum(model.layer_units), dtype=torch.float64)
    for first in range(0, len(blocks), ranks.size):
        watch(first, len(blocks))
        if (index := first + ranks.rank) < len(blocks):
            seed_device(model.device, derive_seed(Stream.EVALUATION_NOISE, model.H.seed, index))
            rows = blocks[index]
            sums += _sums(model, log_phi, tokens.observed[rows], tokens.heldout[rows], draws)
    (heldout_nats, distortion, observed), units = ranks.sum(sums).split([3, len(sums) - 3])
    kl, floor = (part.split(model.layer_units) for part in (units / len(scored)).chunk(2))
    nats = float(distortion / len(scored) + sum(map(torch.sum, kl)))
    elbo = nats * len(scored) / max(1.0, float(observed))
    return {
        "n": len(scored),
        "draws": draws,
        "heldout_tokens": round(tokens.heldout.data.sum(dtype=float)),
        "perplexity": perplexity(float(heldout_nats), tokens.heldout),
        "elbo": elbo,
        "bpd": elbo / math.log(2),
        "nats": nats,
    } | layer_usage(kl, floor)


def _sums(model: TextVAE, log_phi: Tensor, observed: csr_array, heldout: csr_array, draws: int) -> Tensor:
    """The held-out log-likelihood, the distortion, the observed tokens, and each unit's KL and then its floor."""
    bags, hidden = Bags.of(observed, model.device), Bags.of(heldout, model.device)
    phi = log_phi[bags.words].exp()
    features = model.bottom_up(bags, phi)
    record = model.draw_posterior(bags, phi, features)
    theta = record.output
    for _ in range(draws - 1):
        _, prior = model.infer(features, torch.rand(len(bags), model.noise_size, device=model.device))
        theta = theta + model.weigh_topics(bags, bags.counts, phi, prior).log_mean.exp()
    rates, totals = hidden.rates(theta, log_phi[hidden.words].exp()), theta.sum(1)
    heldout_nats = log_likelihood(heldout, *(each.double().cpu().numpy() for each in (rates, totals)))

    floors = [model.family.least_kl(layer.prior) for layer in record.layers[:-1]] + [torch.zeros_like(theta)]
    units = torch.cat([*(layer.kl for layer in record.layers if layer.kl is not None), *floors], dim=1)
    scalars = [heldout_nats, float(_distortion(bags, phi, record).sum()), float(bags.counts.sum())]
    return torch.cat([torch.tensor(scalars, dtype=torch.float64), units.double().sum(0).cpu()])


def _distortion(bags: Bags, phi: Tensor, record: Record) -> Tensor:
    """Each document's -log p(x | θ), at the θ drawn."""
    drawn, counts = record.layers[-1].value.exp(), bags.counts
    return drawn.sum(1) - bags.totals(counts * bags.rates(drawn, phi).clamp(min=1e-30).log() - torch.lgamma(counts + 1))


def _blocks(model: TextVAE, counts: csr_array, watch: Watch) -> Iterator[tuple[Bags, Tensor]]:
    """With the topics' rows for their words."""
    log_phi = model.log_phi()
    for start in range(0, counts.shape[0], DOCUMENTS_A_BLOCK):
        watch(start, counts.shape[0])
        bags = Bags.of(counts[start : start + DOCUMENTS_A_BLOCK], model.device)
        yield bags, log_phi[bags.words].exp()


@torch.no_grad()
def encode_documents(model: TextVAE, counts: csr_array, watch: Watch) -> Iterator[list[np.ndarray]]:
    """In blocks, each layer's posterior means [documents, units], from the topics up."""
    for bags, phi in _blocks(model, counts, watch):
        yield [means.cpu().numpy() for means in model.encode(bags, phi)]


@torch.no_grad()
def bound_by_document(model: TextVAE, counts: csr_array, draws: int, watch: Watch) -> np.ndarray:
    bounds = []
    for bags, phi in _blocks(model, counts, watch):
        features = model.bottom_up(bags, phi)
        records = (model.draw_posterior(bags, phi, features) for _ in range(draws))
        bounds.append(torch.stack([_distortion(bags, phi, each) + each.kl_nats.sum(1) for each in records]).mean(0))
    return -torch.cat(bounds).double().cpu().numpy()
