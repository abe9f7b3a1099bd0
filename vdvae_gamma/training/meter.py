"""Reads the steps' outcomes from the device now and then, for the log and the progress line."""

import math
import time
from typing import Any

import torch
from torch import Tensor

from vdvae_gamma.checkpoints import Progress
from vdvae_gamma.console import Console, duration
from vdvae_gamma.memory import peak_memory_gib
from vdvae_gamma.training.schedule import Schedule
from vdvae_gamma.training.step import Step
from vdvae_gamma.training.tally import Tally


class Meter:
    def __init__(self, step: Step, schedule: Schedule, console: Console, at: Progress) -> None:
        self.step, self.schedule, self.console, self.at = step, schedule, console, at
        self.noun = schedule.stream.examples.noun
        self.unread: list[Tensor] = []
        self.since_log, self.since_shown, self.since_start = Tally(), Tally(), Tally()
        self.last_read = Tally()
        self.deadline = math.inf  # On the clock of `time.monotonic`.
        self._started = 0.0

    def before_step(self) -> None:
        if not self.unread:  # So that saves, figures and validation stay out of the timings.
            self._started = time.perf_counter()

    def read(self) -> None:
        """Wait for the device, and bring the progress and the tallies up to date."""
        if not self.unread:
            return
        outcomes = torch.stack(self.unread).cpu().numpy()
        self.unread.clear()
        seconds = time.perf_counter() - self._started
        waited = self.step.exchange.take_seconds_waited() if self.step.exchange else 0.0
        at = self.at
        at.grad_norm = float(outcomes[-1, 0])
        for applied in outcomes[:, 1].tolist():
            at.updates += int(applied)
            at.skips_in_a_row = 0 if applied else at.skips_in_a_row + 1
        self.last_read = Tally()
        for tally in (self.last_read, self.since_log, self.since_shown, self.since_start):
            tally.add(outcomes, seconds, waited)

    def take_record(self) -> dict[str, Any]:
        """VDVAE's `train_loss` fields and ours, over the steps since the last record."""
        tally, self.since_log = self.since_log, Tally()
        record = self.step.objective.name_statistics(tally.means()) | {
            "grad_norm": tally.largest_norm,
            "skipped_updates": tally.skipped,
            "non_finite_steps": tally.steps - tally.finite,
            "iter_time": tally.seconds / tally.steps,
            f"{self.noun}_per_second": self._examples_per_second(tally),
            "peak_memory_gib": peak_memory_gib(self.step.ranks.device),
        }
        if self.step.exchange:
            record["exchange_share"] = tally.exchange_seconds / tally.seconds
        return record

    def show(self) -> None:
        tally, self.since_shown, at = self.since_shown, Tally(), self.at
        if not tally.steps:
            return
        last = min(self.last_step(), self.schedule.H.max_steps or math.inf)
        left = min(self.seconds_until(last), self.deadline - time.monotonic())
        speed = self._examples_per_second(tally)
        self.console.progress(
            at.step,
            int(last),
            f"step {at.step:,}/{last:,}, {self.step.objective.headline(tally.means())}, "
            f"{speed:,.{2 * (speed < 100)}f} {self.noun}/s, {at.step - at.updates} skipped, "
            f"{duration(max(0, left))} left",
        )

    def last_step(self) -> int:
        """Where the run ends, which is a forecast if its length is a time."""
        in_time = max(0, self.schedule.seconds_left(self.at)) * self.since_start.steps / self.since_start.seconds
        return int(min(self.schedule.last_step(self.at), self.at.step + in_time))

    def seconds_until(self, step: float) -> float:
        return (step - self.at.step) * self.since_start.seconds / self.since_start.steps

    def _examples_per_second(self, tally: Tally) -> float:
        return tally.steps * self.schedule.stream.global_batch / tally.seconds
