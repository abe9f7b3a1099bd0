"""One training step. It reads and writes fixed buffers and never asks the device for a value."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.objectives import Objective
from vdvae_gamma.ranks import Ranks
from vdvae_gamma.seeds import Stream, derive_seed
from vdvae_gamma.training import capture, flat
from vdvae_gamma.training.exchange import Exchange
from vdvae_gamma.training.state import TrainingState
from vdvae_gamma.tuning import compile_or_go_without, compiles, eagerly, failure_on_any_rank, seed_device

# What all CPU ranks of one machine may keep for the backward pass. A constant and not a share of the
# free memory, since another split would round differently and a resumed run would drift.
CPU_ACTIVATION_BYTES = 4 * 2**30


class Step:
    def __init__(
        self, objective: Objective, state: TrainingState, H: Hyperparams, ranks: Ranks, example_batch: np.ndarray
    ) -> None:
        self.objective, self.state, self.H, self.ranks = objective, state, H, ranks
        self.exchange = Exchange(ranks) if ranks.gradient_group is not None else None
        self.batch = torch.tensor(example_batch, device=ranks.device)
        self.noise = torch.full((len(self.batch), objective.noise_size), 0.5, device=ranks.device)
        self.outcome = torch.zeros(2 + objective.statistics_size, device=ranks.device)
        self.micro_batch = H.rows_at_once
        self.compiled = self.captured = False
        self._threshold = self.outcome.new_tensor(math.inf if H.skip_threshold == -1 else H.skip_threshold)
        self._generator = torch.Generator(ranks.device)
        self._program: list[capture.Action] = [partial(capture.run, self._work)]

    def __call__(self, batch: np.ndarray, step: int, lr: float, kl_weight: float = 1.0) -> Tensor:
        """Give [gradient norm, 1 if applied, *statistics], still on the device, and alike on all ranks."""
        host = torch.from_numpy(batch)
        self.batch.resize_(host.shape)  # Documents are padded to their batch's longest.
        self.batch.copy_(host.pin_memory() if self.batch.is_cuda else host, non_blocking=True)
        key = self.H.seed, self.ranks.rank, step
        self.noise.uniform_(generator=self._generator.manual_seed(derive_seed(Stream.TRAINING_NOISE, *key)))
        seed_device(self.ranks.device, derive_seed(Stream.USER_LAYERS, *key))
        self.state.optimizer.lr.fill_(lr)
        self.objective.kl_weight.fill_(kl_weight)
        for action in self._program:
            action()
        return self.outcome.clone()

    def _work(self) -> Iterator[capture.Action]:
        state = self.state
        state.exchanged.zero_()
        pieces = list(zip(self.batch.split(self.micro_batch), self.noise.split(self.micro_batch), strict=True))
        for number, (batch, noise) in enumerate(pieces, start=1):
            share = len(batch) / (len(self.batch) * self.ranks.size)
            loss = self.objective(batch, noise)
            (share * loss.value).backward()
            state.statistics.add_(loss.statistics, alpha=share)
            state.collect_gradients(state.early)
            if self.exchange and number == len(pieces):
                yield partial(self.exchange.start, state.early_part)
            reached = {whole: cut.grad for whole, cut in loss.cuts if whole.requires_grad and cut.grad is not None}
            torch.autograd.backward(list(reached), list(reached.values()))
            state.collect_gradients(state.late)
        if self.exchange:
            yield partial(self.exchange.finish, state.late_part)
        if state.optimizer.on_device:
            self._update()
        else:
            yield self._update

    def _update(self) -> None:
        state = self.state
        norm = flat.norm(state.gradients)
        # Both are sums over ranks, so all decide alike. A NaN or an infinity fails the comparison.
        applied = (norm < self._threshold) & state.statistics.isfinite().all()
        state.optimizer.update(divisor=(norm / self.H.grad_clip).clamp(min=1), skip=~applied)
        state.update_average(applied)
        self.outcome.copy_(torch.cat([torch.stack([norm, applied.float()]), state.statistics]))

    def prepare(self, say: Callable[[str], None]) -> None:
        """Split the batch, compile and capture, by rehearsing steps that are skipped and so change nothing."""
        kept = {tensor: tensor.clone() for tensor in [self._threshold, *self.state.model.buffers()]}
        self._threshold.fill_(-math.inf)
        if self.H.micro_batch is None and self.ranks.device.type == "cpu":
            self.micro_batch = self._micro_batch_that_fits()
        if compiles(self.H, self.ranks.device):
            self.compiled = compile_or_go_without(partial(capture.rehearse, self._work), self.ranks, say)
            self.state.model.zero_grad()  # A failed rehearsal may leave some.
        if self.H.cuda_graph and capture.possible_on(self.ranks.device):
            program: list[capture.Action] = []
            if failure := failure_on_any_rank(lambda: program.extend(capture.capture(self._work)), self.ranks):
                say(f"going on without a CUDA graph: {failure}")
                self.state.model.zero_grad()
            else:
                self._program, self.captured = program, True
        for tensor, value in kept.items():
            tensor.copy_(value)

    def _micro_batch_that_fits(self) -> int:
        kept: dict[int, int] = {}

        def note(tensor: Tensor) -> Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        examples = min(2, self.H.n_batch)
        with eagerly(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            self.objective(self.batch[:examples], self.noise[:examples])
        for shared in (self.state.weights, self.noise):
            kept.pop(shared.untyped_storage().data_ptr(), None)
        fitting = max(1, CPU_ACTIVATION_BYTES // self.ranks.on_this_host * examples // sum(kept.values()))
        return math.ceil(self.H.n_batch / math.ceil(self.H.n_batch / fitting))
