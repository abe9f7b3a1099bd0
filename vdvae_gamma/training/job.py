"""Everything that one invocation of training needs, built and checked before anything is written."""

import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from vdvae_gamma.checkpoints import Checkpoint, custom_code
from vdvae_gamma.console import Console
from vdvae_gamma.hps import Kind, names_of
from vdvae_gamma.project import Project
from vdvae_gamma.ranks import Ranks
from vdvae_gamma.report.events import event_writer
from vdvae_gamma.runs import Run
from vdvae_gamma.training.images import ImageTask, SingleTask
from vdvae_gamma.training.loop import Trainer
from vdvae_gamma.training.origin import Origin
from vdvae_gamma.training.saving import Saver
from vdvae_gamma.training.schedule import Schedule
from vdvae_gamma.training.state import TrainingState
from vdvae_gamma.training.step import Step
from vdvae_gamma.training.task import Task
from vdvae_gamma.tuning import tune, uses_bf16


class Job:
    def __init__(self, origin: Origin, project: Project, ranks: Ranks) -> None:
        self.origin, self.ranks, self.console = origin.without_tensors(), ranks, Console(ranks.leads)
        self.H = H = origin.request.resolve()
        self.events = event_writer() if H.tensorboard else None
        self.task = task = _task_class(H.model)(H, project, ranks, self.console, origin.weights)
        stream = task.stream
        self.schedule = Schedule(H, stream)

        torch.manual_seed(H.seed)
        self.model = model = task.build_model().to(ranks.device)
        shared_buffers: dict[int, Any] = {id(buffer): buffer for buffer in model.buffers()}
        ema_model = copy.deepcopy(model, shared_buffers).requires_grad_(False).eval()
        origin.load_weights(model, ema_model)
        objective = task.objective(model)
        self.state = TrainingState(objective, ema_model, H)
        if adam := origin.adam(model):
            self.state.load_adam_state(adam)

        self.started_at = origin.progress(stream.global_batch, stream.steps_left_in_epoch(0))
        self.at = replace(self.started_at, ranks=ranks.size, examples=len(stream.examples))
        self.schedule.settle(self.at)
        self.state.updates.fill_(self.at.updates)

        tune(model, H)
        tune(ema_model, H)
        self.step = Step(objective, self.state, H, ranks, stream.batch(self.at.epoch, self.at.position))

    def train(self, run: Run | None, folder: Path, in_place: bool) -> None:
        """`run` is None on all ranks but the first."""
        if run and self.events:
            run.listener = self.events(folder, self.at.step)
        self._announce(run, folder)
        if not self.origin.weights:
            self.at.seconds = self.at.warm_seconds = self.task.warm_start([self.model, self.state.ema_model])
        self.step.prepare(self.console.say)
        self.console.say(f"step: {self._describe_step()}")
        flagged = [name for name in self.origin.request.flags if name not in names_of(Kind.LOCAL)]
        blank = Checkpoint({}, self.H, flagged, custom_code(self.model), vocabulary=self.task.vocabulary)
        saver = Saver(run, self.state, blank, self.started_at if in_place and self.origin.resumed else None)
        Trainer(self.step, self.schedule, self.task, saver, run, self.console, self.at).train()

    def _announce(self, run: Run | None, folder: Path) -> None:
        H, say, stream, source = self.H, self.console.say, self.schedule.stream, self.origin.weights
        passes = f" x {H.accumulate} passes" * (H.accumulate > 1)
        say(f"model: {self.model.describe()}")
        say(f"data: {H.dataset}, {self.task.describe_data()}")
        say(f"ranks: {self.ranks.describe()}; global batch {stream.global_batch} ({stream.H.n_batch} a rank{passes})")
        say(f"schedule: {self.schedule.describe(self.at)}")
        say(f"run: {folder}" + (f", from {source.path} at step {self.at.step:,}" if source else ""))
        if self.origin.resumed:
            say(f"position: {self.at.position:,} {stream.examples.noun} into epoch {self.at.epoch:,}")
        changes = self._changes()
        if changes:
            say(f"changed: {', '.join(changes)}")
        if run:
            run.remember_data_root(H.data_root)
            for key, value in sorted(asdict(H).items()):
                run.log(type="hparam", key=key, value=value)
            run.log(type="start", step=self.at.step, ranks=self.ranks.size, changed=changes)

    def _changes(self) -> list[str]:
        source = self.origin.weights
        if not (self.origin.resumed and source and source.settings):
            return []
        old = source.settings.values(Kind.SCHEDULE, Kind.FREE) | {"ranks": self.started_at.ranks}
        new = self.H.values(Kind.SCHEDULE, Kind.FREE) | {"ranks": self.ranks.size}
        if (at := self.started_at).examples:
            examples, batch = f"training {self.task.stream.examples.noun}", self.task.stream.global_batch
            old |= {"the global batch": batch // self.ranks.size * at.ranks, examples: at.examples}
            new |= {"the global batch": batch, examples: self.at.examples}
        return [f"{name} from {old[name]} to {new[name]}" for name in new if old[name] != new[name]]

    def _describe_step(self) -> str:
        step = self.step
        parts = [
            "bf16 trunk" if uses_bf16(self.H, self.ranks.device) else "fp32",
            "compiled blocks" if step.compiled else "eager",
            *["captured in a CUDA graph"] * step.captured,
            *["recomputing activations"] * self.H.recompute,
            *[f"micro-batches of {step.micro_batch}"] * (step.micro_batch < self.H.n_batch),
        ]
        return ", ".join(parts)


def _task_class(model: str) -> type[Task]:
    if model == "text":
        from vdvae_gamma.training.text import TextTask  # It loads numba and scikit-learn.

        return TextTask
    return SingleTask if model == "single" else ImageTask
