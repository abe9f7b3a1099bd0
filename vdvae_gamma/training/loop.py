"""The training loop. It knows a step, a batch stream and the ranks, and nothing of models or flags."""

import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from vdvae_gamma.checkpoints import Progress
from vdvae_gamma.console import Console, duration
from vdvae_gamma.errors import UserError
from vdvae_gamma.runs import Run
from vdvae_gamma.signals import noting_signals
from vdvae_gamma.training.meter import Meter
from vdvae_gamma.training.saving import Saver
from vdvae_gamma.training.schedule import Schedule
from vdvae_gamma.training.step import Step
from vdvae_gamma.training.task import Task

MOST_SKIPS_IN_A_ROW = 200
MOST_UNREAD_STEPS = 50
SECONDS_BETWEEN_READS = 1
SECONDS_BETWEEN_LOGS = 50  # These two leave a margin under the promised minute and quarter of an hour.
SECONDS_BETWEEN_SAVES = 12 * 60


@dataclass
class Diverged(Exception):
    step: int
    largest_norm: float  # Of the latest skipped steps, or 0 if none was finite.
    healthy: Progress
    moved: bool  # Whether any update was applied after the healthy checkpoint.


class _Stopped(Exception):
    """Leaves a validation early."""


class Trainer:
    def __init__(
        self,
        step: Step,
        schedule: Schedule,
        task: Task,
        saver: Saver,
        run: Run | None,
        console: Console,
        at: Progress,
    ) -> None:
        """`run` is None on all ranks but the first."""
        self.step, self.schedule, self.task, self.saver = step, schedule, task, saver
        self.run, self.console, self.at, self.ranks = run, console, at, step.ranks
        self.meter = Meter(step, schedule, console, at)
        self._signals: list[int] = []
        self._stopping = self._forecast_given = False
        self._last_read = self._last_log = self._last_save = time.monotonic()
        self._lr, self._drawn_step = 0.0, at.step
        self._clock_origin = time.monotonic() - at.seconds

    def train(self) -> None:
        """Go on until the run ends or something says stop, and save either way."""
        at, schedule = self.at, self.schedule
        if schedule.H.max_minutes:
            self.meter.deadline = time.monotonic() + 60 * schedule.H.max_minutes
        with noting_signals(self._signals), closing(self.console):
            self._save()
            while not self._stopping:
                if schedule.validates(at):
                    self._validate()
                elif schedule.finished(at) or schedule.at_max_steps(at):
                    break
                else:
                    self._take_step()
            self._read()
            self._log()
            self.meter.show()
            self._save()
            if not self._signals:
                self._draw()

    def _take_step(self) -> None:
        at, schedule, meter = self.at, self.schedule, self.meter
        meter.before_step()
        self._lr = schedule.lr(at)
        batch = schedule.stream.batch(at.epoch, at.position)
        meter.unread.append(self.step(batch, at.step, self._lr, schedule.kl_weight(at)))
        schedule.advance(at)

        # Clocks and signals differ between ranks, so these are decided together.
        now = time.monotonic()
        at.seconds = now - self._clock_origin
        if schedule.H.num_minutes:
            at.seconds = self.ranks.mean(at.seconds)
        self._stopping, read, log, save = self.ranks.any(
            self._wants_to_stop(),
            now - self._last_read >= SECONDS_BETWEEN_READS or len(meter.unread) >= MOST_UNREAD_STEPS,
            now - self._last_log >= SECONDS_BETWEEN_LOGS or schedule.logs(at),
            now - self._last_save >= SECONDS_BETWEEN_SAVES or schedule.saves(at) or schedule.archives(at),
        )
        if read or log or save or schedule.draws(at):
            self._read()
        if log:
            self._log()
        if save:
            self._save(archive=schedule.archives(at))
        if schedule.draws(at) and not self._stopping:
            self._draw()

    def _read(self) -> None:
        at, meter = self.at, self.meter
        meter.read()
        self._last_read = time.monotonic()
        if at.skips_in_a_row >= MOST_SKIPS_IN_A_ROW and meter.since_start.steps:
            self._give_up()
        if self.console.wants_progress():
            meter.show()
        if not self._forecast_given and (meter.since_start.steps >= 64 or meter.since_start.seconds > 10):
            self._forecast_given = True
            last, every = meter.last_step(), self.schedule.H.iters_per_ckpt
            gigabytes = self.saver.expected_bytes(archives=last // every - at.step // every) / 1e9
            self.console.say(
                f"at this speed the remaining {last - at.step:,} steps take {duration(meter.seconds_until(last))}, "
                f"and checkpoints take {gigabytes:.3g} GB"
            )

    def _log(self) -> None:
        if not self.meter.since_log.steps:
            return
        record = self.meter.take_record()
        if self.ranks.size > 1:
            record["ranks_agree"] = len(set(self.ranks.gather(self.step.state.fingerprint()))) == 1
        self._record("train_loss", lr=self._lr, **record)
        if record.get("ranks_agree") is False:
            raise UserError(f"the ranks' weights differ at step {self.at.step}: check the hardware, then resume")
        self._last_log = time.monotonic()

    def _save(self, archive: bool = False) -> None:
        self.saver.save(self.at, archive)
        self._last_save = time.monotonic()

    def _draw(self) -> None:
        if self.run and self._drawn_step != self.at.step:
            self._drawn_step = self.at.step
            self.task.draw(self.step.state.ema_model, self.run.folder / f"samples-{self.at.step}")

    def _validate(self) -> None:
        self._read()
        self._log()
        self._save()  # A validation can outlast the time between saves.
        try:
            result = self.task.validate(self.step.state.ema_model, self._watch_validation)
        except _Stopped:
            return
        self.at.validated_step = self.at.step
        self._record("eval_loss", **result)
        best = bool(self.task.criterion and self.saver.save_if_best(self.at, result, self.task.criterion))
        self.console.say(f"step {self.at.step:,}: validation {self.task.headline(result)}" + ", the best so far" * best)

    def _watch_validation(self, done: int, total: int) -> None:
        self.console.task_progress("validating", done, total)
        (self._stopping,) = self.ranks.any(self._wants_to_stop())
        if self._stopping:
            raise _Stopped

    def _give_up(self) -> None:
        largest_norm = self.meter.last_read.largest_norm
        self._log()
        healthy = self.ranks.from_first(lambda: self.saver.fall_back(self.at))
        raise Diverged(self.at.step, largest_norm, healthy, moved=self.at.updates > healthy.updates)

    def _record(self, kind: str, **fields: Any) -> None:
        if self.run:
            self.run.log(type=kind, model=self.run.folder.name, epoch=self.at.epoch, step=self.at.step, **fields)

    def _wants_to_stop(self) -> bool:
        return bool(self._signals) or time.monotonic() >= self.meter.deadline
