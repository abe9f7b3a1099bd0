"""How much each layer is used: its KL, its active units, and how many of its values are near zero."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from vdvae_gamma.data.images import Images
from vdvae_gamma.evaluation.passes import Evaluator
from vdvae_gamma.models.base import Layer

EXAMPLES = 256
ACTIVE_NATS = 0.01  # A unit is active when its mean KL exceeds its prior's floor by this much.
NEAR_ZERO = 0.01  # A value is near zero under this share of its unit's mean size.


@torch.no_grad()
def measure_layers(evaluator: Evaluator, images: Images) -> dict[str, Any]:
    """One entry a layer, from the top. The second pass sees the same draws, so none is stored."""
    family, units, images = evaluator.model.family, evaluator.model.layer_units, images.first(EXAMPLES)

    def unit_means(quantities: Callable[[int, Layer], list[Tensor]]) -> tuple[Tensor, ...]:
        """For each layer, [quantity, unit]."""
        total: Any = 0
        for _, counts, _, record in evaluator.passes(images):
            layers = [torch.stack(quantities(*entry)).flatten(2) for entry in enumerate(record.layers)]
            total += torch.cat(layers, dim=2).where(counts, 0).sum(1)
        return (evaluator.ranks.sum(total) / len(images)).split(units, dim=1)

    def usage(_: int, layer: Layer) -> list[Tensor]:
        assert layer.kl is not None
        return [layer.kl, family.least_kl(layer.prior), family.natural(layer.value).abs()]

    means = unit_means(usage)
    limits = [NEAR_ZERO * size.to(evaluator.model.device) for _, _, size in means]
    near_zero = unit_means(lambda index, layer: [family.natural(layer.value).abs().flatten(1) < limits[index]])
    usage_by_layer = layer_usage([kl for kl, _, _ in means], [floor for _, floor, _ in means])
    return usage_by_layer | {"near_zero": [shares.mean().item() for shares in near_zero]}


def layer_usage(kl: Sequence[Tensor], floors: Sequence[Tensor]) -> dict[str, Any]:
    """From each layer's means by unit."""
    return {
        "units": list(map(len, kl)),
        "kl_nats": [units.sum().item() for units in kl],
        "active_units": [int((units - floor > ACTIVE_NATS).sum()) for units, floor in zip(kl, floors, strict=True)],
    }
