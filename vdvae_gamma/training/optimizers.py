"""AdamW on one flat buffer, from torch or from NVIDIA's apex, behind the same few methods."""

from typing import Any

import torch
from torch import Tensor

from vdvae_gamma.errors import UserError, first_line
from vdvae_gamma.hps import Hyperparams


class FusedAdamW:
    """torch's kernel clips and skips by itself, from the two attributes that GradScaler would set."""

    on_device = True  # Whether an update needs no host round trip, and so can be captured.

    def __init__(self, weights: Tensor, H: Hyperparams) -> None:
        self.weights = weights
        self.lr = weights.new_tensor(H.lr)
        self.exp_avg, self.exp_avg_sq = torch.zeros_like(weights), torch.zeros_like(weights)
        self.steps = weights.new_zeros(())
        self.inner: Any = self._build(betas=(H.adam_beta1, H.adam_beta2), weight_decay=H.wd, eps=1e-8)
        self.inner.state[weights] = {"step": self.steps, "exp_avg": self.exp_avg, "exp_avg_sq": self.exp_avg_sq}

    def _build(self, **options: Any) -> Any:
        adamw: Any = torch.optim.AdamW([self.weights], self.lr, fused=True, capturable=self.weights.is_cuda, **options)
        adamw._warned_capturable_if_run_uncaptured = True  # Rehearsals run it uncaptured on purpose.
        return adamw

    def update(self, divisor: Tensor, skip: Tensor) -> None:
        """Step along `weights.grad / divisor`, unless `skip`."""
        self.inner.grad_scale, self.inner.found_inf = divisor, skip.float()
        self.inner.step()


class ApexAdamW(FusedAdamW):
    """FusedAdam ignores those attributes, so the host decides."""

    on_device = False

    def _build(self, **options: Any) -> Any:
        try:
            from apex.optimizers import FusedAdam

            return FusedAdam([self.weights], adam_w_mode=True, **options)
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
        self.inner.param_groups[0].update(lr=self.lr.item(), step=int(self.steps))
        self.inner.step()
        self.steps += 1


def optimizer_for(weights: Tensor, H: Hyperparams) -> FusedAdamW:
    return (ApexAdamW if H.optimizer == "apex" else FusedAdamW)(weights, H)
