"""Optimisers of one flat buffer: AdamW from torch or from NVIDIA's apex, and Muon. All keep Adam's state."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from vdvae_gamma.errors import UserError, first_line
from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.training.flat import Layout

Groups = list[tuple[slice, tuple[float, float]]]  # Parts of the buffer, and their Adam betas.


class FusedAdamW:
    """torch's kernel clips and skips by itself, from the two attributes that GradScaler would set."""

    on_device = True  # Whether an update needs no host round trip, and so can be captured.

    def __init__(self, weights: Tensor, H: Hyperparams, groups: Groups) -> None:
        assert weights.grad is not None
        self.weights = weights
        self.lr = weights.new_tensor(H.lr)
        self.exp_avg, self.exp_avg_sq = torch.zeros_like(weights), torch.zeros_like(weights)
        self.steps = weights.new_zeros(len(groups))
        parts = [{"params": [weights[part]], "betas": betas} for part, betas in groups]
        self.inner: Any = self._build(parts, weight_decay=H.wd, eps=1e-8)
        for (part, _), group, step in zip(groups, self.inner.param_groups, self.steps, strict=True):
            (view,) = group["params"]
            view.grad = weights.grad[part]
            self.inner.state[view] = {"step": step, "exp_avg": self.exp_avg[part], "exp_avg_sq": self.exp_avg_sq[part]}

    def _build(self, parts: list[Any], **options: Any) -> Any:
        adamw: Any = torch.optim.AdamW(parts, self.lr, fused=True, capturable=self.weights.is_cuda, **options)
        adamw._warned_capturable_if_run_uncaptured = True  # Rehearsals run it uncaptured on purpose.
        return adamw

    def update(self, divisor: Tensor, skip: Tensor) -> None:
        """Step along `weights.grad / divisor`, unless `skip`."""
        self.inner.grad_scale, self.inner.found_inf = divisor, skip.float()
        self.inner.step()


class ApexAdamW(FusedAdamW):
    """FusedAdam ignores those attributes, so the host decides."""

    on_device = False

    def _build(self, parts: list[Any], **options: Any) -> Any:
        try:
            from apex.optimizers import FusedAdam

            return FusedAdam(parts, adam_w_mode=True, **options)
        except (ImportError, RuntimeError) as error:
            raise UserError(
                "--optimizer apex needs github.com/NVIDIA/apex built with its CUDA extensions; "
                f"PyPI's apex is another project ({first_line(error)})"
            ) from error

    def update(self, divisor: Tensor, skip: Tensor) -> None:
        if skip.item():
            return
        assert self.weights.grad is not None
        self.weights.grad.div_(divisor)
        for group in self.inner.param_groups:
            group.update(lr=self.lr.item(), step=int(self.steps[0]))
        self.inner.step()
        self.steps += 1


class Muon(FusedAdamW):
    """A matrix moves along its orthogonalised momentum (Jordan et al., 2024), and all else as under AdamW.

    AdamW's kernel runs on the whole buffer and keeps the momentum; the matrices' steps are then replaced.
    """

    def __init__(self, weights: Tensor, H: Hyperparams, groups: Groups, layout: Layout) -> None:
        super().__init__(weights, H, groups)
        self.wd, self.momentum = H.wd, H.adam_beta1
        by_shape = defaultdict(list)  # Matrices of one shape are orthogonalised as a batch.
        for name, places in layout.views(torch.arange(layout.size, device=weights.device)).items():
            if name.endswith(".weight") and places.ndim > 1:
                matrix = places.movedim(1, -1).flatten(1)
                matrix = matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
                by_shape[matrix.shape].append(matrix.flatten())
        self.shapes = list(by_shape)
        self.sizes = [sum(map(len, group)) for group in by_shape.values()]
        self.places = torch.cat([matrix for group in by_shape.values() for matrix in group])

    def update(self, divisor: Tensor, skip: Tensor) -> None:
        assert self.weights.grad is not None
        before, gradient = self.weights.take(self.places), self.weights.grad.take(self.places) / divisor
        super().update(divisor, skip)
        nesterov = gradient.lerp_(self.exp_avg.take(self.places), self.momentum)
        groups = zip(nesterov.split(self.sizes), self.shapes, strict=True)
        direction = torch.cat([_orthogonalised(group.view(-1, *shape)).flatten() for group, shape in groups])
        moved = before - self.lr * direction.add_(before, alpha=self.wd)
        self.weights.scatter_(0, self.places, torch.where(skip, before, moved))


def _orthogonalised(wide: Tensor) -> Tensor:
    """Push each matrix's singular values to about 1 by Newton-Schulz steps, and give it Adam's usual size."""
    x = wide / torch.linalg.matrix_norm(wide, keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x * (0.2 * wide.shape[-1] ** 0.5)  # A root mean square of 0.2, so one rate serves both (Liu et al., 2025).


def optimizer_for(weights: Tensor, H: Hyperparams, groups: Groups, layout: Layout) -> FusedAdamW:
    if H.optimizer == "muon":
        return Muon(weights, H, groups, layout)
    return (ApexAdamW if H.optimizer == "apex" else FusedAdamW)(weights, H, groups)
