"""What training changes: weights, their average and Adam's moments, each one flat buffer."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from vdvae_gamma.checkpoints import AdamState, Weights
from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.objectives import Objective
from vdvae_gamma.training import flat
from vdvae_gamma.training.optimizers import optimizer_for


class TrainingState:
    def __init__(self, objective: Objective, ema_model: nn.Module, H: Hyperparams) -> None:
        self.model, self.ema_model, self.ema_rate = objective.model, ema_model, H.ema_rate
        device = next(self.model.parameters()).device
        trained = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        early_ids = set(map(id, objective.after_the_cuts()))
        self.early = {name: p for name, p in trained.items() if id(p) in early_ids}
        self.late = {name: p for name, p in trained.items() if name not in self.early}
        self.layout = flat.Layout(self.late | self.early)
        self.weights = self.layout.adopt(self.model, device)
        self.ema = self.layout.adopt(ema_model, device)

        # The statistics ride behind the early gradients, so one exchange carries both.
        self.exchanged = self.weights.new_zeros(self.layout.size + objective.statistics_size)
        self.gradients, self.statistics = self.exchanged.split([self.layout.size, objective.statistics_size])
        self.late_part, self.early_part = self.exchanged.tensor_split([flat.Layout(self.late).size])
        self._gradient_views = self.layout.views(self.gradients)
        self.weights.grad = self.gradients
        groups = self.layout.runs(lambda name: objective.adam_betas(name) or (H.adam_beta1, H.adam_beta2))
        self.optimizer = optimizer_for(self.weights, H, groups, self.layout)
        self.updates = torch.zeros((), dtype=torch.int64, device=device)

    def collect_gradients(self, parameters: Mapping[str, nn.Parameter]) -> None:
        """Add what a backward pass left. Letting autograd add in place would cost a kernel a parameter."""
        found = {name: parameter.grad for name, parameter in parameters.items() if parameter.grad is not None}
        if found:
            torch._foreach_add_([self._gradient_views[name] for name in found], list(found.values()))
        for parameter in parameters.values():
            parameter.grad = None

    def update_average(self, applied: Tensor) -> None:
        # Warmed up: at a constant 0.9999, the initial weights would still be 37% of it after 10,000 steps.
        decay = ((1 + self.updates) / (10 + self.updates)).clamp(max=self.ema_rate)
        self.ema.lerp_(self.weights, (1 - decay) * applied)
        self.updates += applied

    def fingerprint(self) -> int:
        """Equal on ranks that hold the same weights, bit for bit."""
        return int(self.weights.view(torch.int32).sum(dtype=torch.int32))

    def adam_state(self) -> AdamState:
        moments = (for_storage(self.layout.views(buffer)) for buffer in self._moments())
        return AdamState(int(self.optimizer.steps[0]), *moments)

    def load_adam_state(self, adam: AdamState) -> None:
        self.optimizer.steps.fill_(adam.step)
        for buffer, tensors in zip(self._moments(), (adam.exp_avg, adam.exp_avg_sq), strict=True):
            self.layout.fill(buffer, tensors)

    def _moments(self) -> Iterator[Tensor]:
        yield from (self.optimizer.exp_avg, self.optimizer.exp_avg_sq)


def for_storage(tensors: Mapping[str, Tensor]) -> Weights:
    """Plain copies on the host, which show nothing of the buffer's layout."""
    return {name: t.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, t in tensors.items()}
