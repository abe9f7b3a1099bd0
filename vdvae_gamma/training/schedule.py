"""What is due at each point of a run. All of it follows from the settings and the progress."""

from dataclasses import dataclass

from vdvae_gamma.checkpoints import Progress
from vdvae_gamma.data.batches import BatchStream
from vdvae_gamma.hps import Hyperparams

_EARLY_STEPS = {1} | {2**power for power in range(3, 14)}  # Where VDVAE also logs and draws samples.


@dataclass(frozen=True)
class Schedule:
    H: Hyperparams
    stream: BatchStream

    def lr(self, at: Progress) -> float:
        warm_up = min(1, (at.step + 1) / max(1, self.H.warmup_iters))
        return self.H.lr * warm_up * (0.1 if at.epoch >= self.H.drop_epoch else 1)

    def advance(self, at: Progress) -> None:
        at.step += 1
        at.position += self.stream.global_batch
        self.settle(at)

    def settle(self, at: Progress) -> None:
        """Start the next epoch if this one has no whole batch left."""
        if self.stream.steps_left_in_epoch(at.position) < 1:
            at.epoch, at.position = at.epoch + 1, 0

    def last_step(self, at: Progress) -> int:
        """Where the epochs run out."""
        if self.finished(at):
            return at.step
        later = (self.H.num_epochs - at.epoch - 1) * self.stream.steps_left_in_epoch(0)
        return at.step + self.stream.steps_left_in_epoch(at.position) + later

    def finished(self, at: Progress) -> bool:
        return at.epoch >= self.H.num_epochs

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
        drop = f", a tenth from epoch {H.drop_epoch}" if H.drop_epoch < H.num_epochs else ""
        return (
            f"{H.num_epochs:,} epochs, {self.last_step(at):,} steps; "
            f"rate {H.lr:g} after {H.warmup_iters} steps of warm-up{drop}"
        )
