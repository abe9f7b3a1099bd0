"""The ELBO and the importance-sampled bound (Burda et al., 2016). Every example counts once."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vdvae_gamma.data.images import Images
from vdvae_gamma.evaluation.passes import Evaluator


class Bounds(NamedTuple):
    """Nats for each example, on every rank."""

    distortion: Tensor
    rate: Tensor
    bound: Tensor  # The negative K-sample bound.


@torch.no_grad()
def bounds_by_example(evaluator: Evaluator, images: Images, iw_samples: int = 1) -> Bounds:
    """Memory does not grow with `iw_samples`: the weights are summed as they come."""
    model = evaluator.model
    sums = torch.zeros(2, len(images), dtype=torch.float64, device=model.device)
    log_weight_sums = torch.full_like(sums[0], -math.inf)
    for examples, counts, target, record in evaluator.passes(images, iw_samples):
        distortion = model.distortion_nats(record, target).double()
        terms = torch.stack([distortion, record.kl_nats.double().sum(1)]).unflatten(1, counts.shape)
        sums.index_add_(1, examples, terms.where(counts, 0).sum(2))
        if iw_samples > 1:
            log_weights = (record.log_density_ratio() - distortion).view(counts.shape).where(counts, -math.inf)
            total = torch.logaddexp(log_weight_sums[examples], log_weights.logsumexp(1))
            log_weight_sums.scatter_reduce_(0, examples, total, "amax")  # Padding repeats example 0.
    distortion, rate = evaluator.ranks.sum(sums) / iw_samples
    if iw_samples == 1:  # The same expectation as one weight's, with the KL in closed form.
        return Bounds(distortion, rate, distortion + rate)
    log_weight_sums = torch.stack(evaluator.ranks.gather(log_weight_sums.cpu())).logsumexp(0)
    return Bounds(distortion, rate, math.log(iw_samples) - log_weight_sums)


def measure_likelihood(evaluator: Evaluator, images: Images, iw_samples: int = 1) -> dict[str, Any]:
    """A non-finite example is counted, and leaves the means non-finite too."""
    distortion, rate, bound = bounds_by_example(evaluator, images, iw_samples)
    dimensions = evaluator.model.dimensions
    return {
        "n": len(images),
        "iw_samples": iw_samples,
        "elbo": (distortion + rate).mean().item() / dimensions,
        "distortion": distortion.mean().item() / dimensions,
        "rate": rate.mean().item() / dimensions,
        "nats": bound.mean().item(),
        "bpd": bound.mean().item() / dimensions / math.log(2),
        "non_finite": int((~(distortion + rate + bound).isfinite()).sum()),
    }
