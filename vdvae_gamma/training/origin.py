"""Where a run starts: afresh, from VDVAE's `--restore_*` files, or from a checkpoint of its own."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from torch import nn

from vdvae_gamma.checkpoints import AdamState, Checkpoint, Progress, load_adam
from vdvae_gamma.errors import UserError, reading
from vdvae_gamma.hps import Kind, Request
from vdvae_gamma.runs import read_log


@dataclass(frozen=True)
class Origin:
    request: Request  # With what the files add.
    weights: Checkpoint | None = None
    average: Checkpoint | None = None
    resumed: bool = False

    @classmethod
    def resuming(cls, path: Path, request: Request) -> Self:
        checkpoint = Checkpoint.load(path)
        if checkpoint.settings is None:
            raise UserError(f"{path} is from OpenAI's VDVAE: continue it with the four --restore_* flags")
        if checkpoint.adam is None:
            raise UserError(f"{path} holds only weights: resume from a *-model.th, or start with --restore_path")
        return cls(checkpoint.complete(request, {Kind.MODEL, Kind.RECIPE}), checkpoint, checkpoint, resumed=True)

    @classmethod
    def restoring(cls, request: Request, device: str) -> Self:
        """Either file of weights stands in for the other."""
        paths = [request.get(flag) for flag in ("restore_path", "restore_ema_path")]
        files = [Checkpoint.load(Path(path)) for path in dict.fromkeys(paths) if path]
        if not files:
            for flag in ("restore_optimizer_path", "restore_log_path"):
                if request.get(flag):
                    raise UserError(f"--{flag} needs the weights too: add --restore_path")
            return cls(request.starting_on(device))
        for file in files:
            request = file.complete(request, {Kind.MODEL})
        return cls(request, files[0], files[-1])

    def load_weights(self, model: nn.Module, ema_model: nn.Module) -> None:
        if self.weights and self.average:
            self.average.load_into(ema_model, averaged=True)
            self.weights.load_into(model, averaged=not (self.resumed or self.request.get("restore_path")))

    def adam(self, model: nn.Module) -> AdamState | None:
        if self.weights and self.resumed:
            return self.weights.adam
        path = self.request.get("restore_optimizer_path")
        return load_adam(_or_our_checkpoint(path), model) if path else None

    def progress(self, global_batch: int, steps_per_epoch: int) -> Progress:
        if self.weights is None:
            return Progress()
        own, path = self.weights.progress, self.request.get("restore_log_path")
        if self.resumed and own:
            return own
        logged = _logged_progress(_or_our_checkpoint(path), global_batch, steps_per_epoch) if path else None
        # Our weights know their own step, whereas a log may have run on past them.
        return replace((own or logged) if logged else Progress(), restored=True)

    def without_tensors(self) -> Self:
        """Frees the files' memory, and keeps what they said."""
        weights = self.weights and replace(self.weights.shareable(), ema={})
        return replace(self, weights=weights, average=None)


def _or_our_checkpoint(name: str) -> Path:
    """A `-model.th` of ours also holds what VDVAE keeps in `-opt.th` and `-log.jsonl`, so it answers for them."""
    ours = Path(re.sub(r"-(opt\.th|log\.jsonl)$", "-model.th", name))
    return ours if ours.exists() and not Path(name).exists() else Path(name)


def _logged_progress(path: Path, global_batch: int, steps_per_epoch: int) -> Progress:
    if path.suffix == ".th":
        if progress := Checkpoint.load(path).progress:
            return progress
        raise UserError(f"{path} does not say at which step it was saved")
    records = [record for record in read_log(path) if record.get("type") == "train_loss"]
    if not records:
        raise UserError(f"{path} has no train_loss record")
    with reading(path, "VDVAE's log"):
        step, epoch = max((int(record["step"]), int(record["epoch"])) for record in records)
    return Progress(step, epoch, step % steps_per_epoch * global_batch, updates=step, validated_step=step)
