"""What is due at each point of a run. All of it follows from the settings and the progress."""

import math
from dataclasses import dataclass

from vdvae_gamma.checkpoints import Progress
from vdvae_gamma.data.batches import BatchStream
from vdvae_gamma.hps import Hyperparams

_EARLY_STEPS = {1} | {2**power for power in range(3, 14)}  # Where VDVAE also logs and draws samples.
_SHARE_BEFORE_DROP = 0.8
_SHARE_OF_LINEAR_DECAY = 0.7
_FIRST_KL_WEIGHT = 0.1


@dataclass(frozen=True)
class Schedule:
    H: Hyperparams
    stream: BatchStream

    def lr(self, at: Progress) -> float:
        H = self.H
        rate = H.lr * min(1, (at.step + 1) / max(1, H.warmup_iters))
        if H.lr_decay == "linear":
            return rate * min(1, (1 - self._share_done(at)) / _SHARE_OF_LINEAR_DECAY)
        late = H.lr_drop_epoch is None and self._share_of_steps_or_time(at) >= _SHARE_BEFORE_DROP
        return rate * (0.1 if late or at.epoch >= H.drop_epoch else 1)

    def kl_weight(self, at: Progress) -> float:
        warm_up = min(1, self._share_done(at) / self.H.kl_warmup) if self.H.kl_warmup else 1
        return self.H.kl_weight * (1 - (1 - warm_up) * (1 - _FIRST_KL_WEIGHT))

    def _share_done(self, at: Progress) -> float:
        epochs = at.epoch + at.position / len(self.stream.examples)
        return max(epochs / self.H.num_epochs, self._share_of_steps_or_time(at))

    def _share_of_steps_or_time(self, at: Progress) -> float:
        time = (at.seconds - at.warm_seconds) / max(1e-9, self._seconds - at.warm_seconds)
        return max(at.step / (self.H.num_steps or math.inf), time)

    def advance(self, at: Progress) -> None:
        at.step += 1
        at.position += self.stream.global_batch
        self.settle(at)

    def settle(self, at: Progress) -> None:
        """Start the next epoch if this one has no whole batch left."""
        if self.stream.steps_left_in_epoch(at.position) < 1:
            at.epoch, at.position = at.epoch + 1, 0

    def last_step(self, at: Progress) -> int:
        """Where the epochs or steps run out."""
        if self.finished(at):
            return at.step
        later = (self.H.num_epochs - at.epoch - 1) * self.stream.steps_left_in_epoch(0)
        last = at.step + self.stream.steps_left_in_epoch(at.position) + later
        return min(last, self.H.num_steps or last)

    def seconds_left(self, at: Progress) -> float:
        """Infinite, unless the run's length is a time."""
        return self._seconds - at.seconds

    @property
    def _seconds(self) -> float:
        return 60 * (self.H.num_minutes or math.inf)

    def finished(self, at: Progress) -> bool:
        out_of_time = self.seconds_left(at) <= 0 < at.step
        return at.epoch >= self.H.num_epochs or at.step >= (self.H.num_steps or math.inf) or out_of_time

    def at_max_steps(self, at: Progress) -> bool:
        return self.H.max_steps is not None and at.step >= self.H.max_steps

    def logs(self, at: Progress) -> bool:
        return at.step % self.H.iters_per_print == 0 or at.step in _EARLY_STEPS

    def draws(self, at: Progress) -> bool:
        return at.step % self.H.iters_per_images == 0 or at.step in _EARLY_STEPS

    def saves(self, at: Progress) -> bool:
        return at.step % self.H.iters_per_save == 0

    def archives(self, at: Progress) -> bool:
        return at.step % self.H.iters_per_ckpt == 0

    def validates(self, at: Progress) -> bool:
        """Stays true until done, so a validation that was interrupted is made up for on resuming."""
        if self.H.iters_per_eval:
            due = at.step % self.H.iters_per_eval == 0
        else:
            due = at.position == 0 and (at.epoch - 1) % self.H.epochs_per_eval == 0
        return (due or self.finished(at)) and at.validated_step != at.step

    def describe(self, at: Progress) -> str:
        H = self.H
        length, drop = f"{H.num_epochs:,} epochs, {self.last_step(at):,} steps", ""
        if H.num_minutes or H.num_steps:
            length = f"{H.num_minutes:g} minutes" if H.num_minutes else f"{self.last_step(at):,} steps"
        if H.num_minutes and H.num_steps:
            length = f"{self.last_step(at):,} steps or {length}, whichever ends first"
        if H.lr_decay == "linear":
            drop = f", falling to zero over the last {_SHARE_OF_LINEAR_DECAY:.0%}"
        elif H.lr_drop_epoch is None and (H.num_minutes or H.num_steps):
            drop = f", a tenth after {_SHARE_BEFORE_DROP:.0%} of the run"
        elif H.drop_epoch < H.num_epochs:
            drop = f", a tenth from epoch {H.drop_epoch}"
        kl = f"; the KL has weight {H.kl_weight:g} after {H.kl_warmup:.0%} of the run" if H.kl_warmup else ""
        return f"{length}; rate {H.lr:g} after {H.warmup_iters} steps of warm-up{drop}{kl}"
