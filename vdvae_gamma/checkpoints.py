"""The stored format (docs/runs.md), and OpenAI's files. Loading never runs code from a file."""

import hashlib
import json
import pickle
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from vdvae_gamma.errors import UserError, reading
from vdvae_gamma.files import replacing
from vdvae_gamma.hps import STORED, Hyperparams, Kind, Request
from vdvae_gamma.runs import Run

FORMAT = "vdvae-gamma"
FORMAT_VERSION = 1

Weights = dict[str, Tensor]


@dataclass
class Progress:
    """Where a run stands. With the settings, it decides every later batch and random number."""

    step: int = 0
    epoch: int = 0
    position: int = 0  # Examples of this epoch already used, over all ranks.
    seconds: float = 0.0  # Of training, over all invocations, without their start-up.
    warm_seconds: float = 0.0  # The part of them before the first step.
    updates: int = 0  # Steps that were not skipped.
    skips_in_a_row: int = 0
    grad_norm: float = float("inf")  # Of the last step.
    validated_step: int = 0
    ranks: int = 1
    examples: int = 0  # Of the training set, or 0 if that is not known.
    restored: bool = False  # Whether step 0 had trained weights already.


@dataclass(frozen=True)
class AdamState:
    step: int
    exp_avg: Weights
    exp_avg_sq: Weights


@dataclass(frozen=True)
class Checkpoint:
    ema: Weights
    settings: Hyperparams | None = None  # OpenAI's files carry none.
    flagged: list[str] = field(default_factory=list)  # The settings that came from flags, not presets.
    custom_code: list[str] = field(default_factory=list)
    progress: Progress | None = None
    validation: dict[str, float] | None = None  # Its criterion and `n`, if these weights were validated.
    vocabulary: list[str] | None = None
    model: Weights | None = None
    adam: AdamState | None = None
    path: Path | None = None

    def shareable(self) -> Self:
        return replace(self, model=None, adam=None)

    def save(self, path: Path, keep_old_as: Path | None = None) -> None:
        assert self.settings and self.progress
        content = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "settings": self.settings.values(*STORED),
            "flagged": self.flagged,
            "custom_code": self.custom_code,
            "progress": asdict(self.progress),
            "validation": self.validation,
            "vocabulary": self.vocabulary,
            "ema": self.ema,
        }
        if self.adam:
            content |= {"model": self.model, "adam": vars(self.adam)}
        with replacing(path, keep_old_as) as partial, partial.open("wb") as file:
            try:
                torch.save(content, file)
            except RuntimeError as error:  # torch hides the system's reason, such as a full disk.
                raise (error.__context__ or error) from None

    @classmethod
    def load(cls, path: Path) -> Self:
        content = _read(path)
        with reading(path, "a checkpoint"):
            if content.get("format") != FORMAT:
                return cls(ema=_openai_weights(content, path), path=path)
            if content["version"] > FORMAT_VERSION:
                raise UserError(f"{path} has format version {content['version']}: upgrade vdvae-gamma to read it")
            with zipfile.ZipFile(path) as archive:  # torch.load does not check the sums that it stores.
                if archive.testzip():
                    raise UserError(f"{path} is damaged: its checksums do not match")
            return cls(
                ema=content["ema"],
                settings=Hyperparams(**content["settings"]),
                flagged=content["flagged"],
                custom_code=content["custom_code"],
                progress=Progress(**content["progress"]),
                validation=content["validation"],
                vocabulary=content.get("vocabulary"),
                model=content.get("model"),
                adam=AdamState(**content["adam"]) if "adam" in content else None,
                path=path,
            )

    def recipe(self) -> str | None:
        """A digest of all that decided the training but the seed. Runs that share it are repeats."""
        if not (self.settings and self.progress):
            return None
        values = self.settings.values(Kind.MODEL, Kind.RECIPE, Kind.SCHEDULE)
        del values["seed"]
        values["n_batch"] *= values.pop("accumulate") * self.progress.ranks
        text = json.dumps([values, self.custom_code, self.progress.restored], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def complete(self, request: Request, fixed: set[Kind]) -> Request:
        """Fill in what the user did not say from this file, and refuse what contradicts it."""
        if self.path and (data_root := Run(self.path.parent).data_root()):
            request = replace(request, presets=request.presets | {"data_root": data_root})
        if self.settings:
            return request.on_top_of(self.settings, self.flagged, fixed, self.path)
        if request.get("latent") != "gaussian":
            # The shapes would match, so nothing else would stop this.
            raise UserError(
                f"{self.path} is from OpenAI's VDVAE, whose latents are Gaussian: use --hps vdvae_cifar10 "
                "for its CIFAR-10 files, and otherwise its preset and flags with --latent gaussian"
            )
        return request

    def load_into(self, model: nn.Module, averaged: bool) -> None:
        """Give `model` the averaged weights, or else the training weights if this file has them."""
        if self.custom_code and not custom_code(model):
            raise UserError(
                f"{self.path} was trained with its own {', '.join(self.custom_code)}: "
                "run it through the train.py beside that vae.py, with --test_eval to evaluate"
            )
        weights = self.ema if averaged or self.model is None else self.model
        _check_fit(weights, model.state_dict(), self.path)
        model.load_state_dict(weights)


def custom_code(model: nn.Module) -> list[str]:
    """The methods that the user's subclasses define, without which the weights would mean something else."""
    classes = {cls for module in model.modules() for cls in type(module).__mro__}
    return sorted(
        f"{cls.__name__}.{name}"
        for cls in classes
        if cls.__module__.partition(".")[0] not in ("vdvae_gamma", "torch", "builtins")
        for name, member in vars(cls).items()
        if callable(member) and not isinstance(member, type)
    )


def weights_to_measure(path: Path) -> Path:
    """What RUN means: a file itself, or a folder's best validated weights, or else its latest."""
    if not path.is_dir():
        return path
    run = Run(path)
    for candidate in (run.shared("best"), run.shared("latest"), run.resume_point()):
        if candidate and candidate.exists():
            return candidate
    if (path / "network.npz").exists():
        raise UserError(f"{path} holds a linear network: use topics, report or GammaBeliefNetwork.load")
    raise UserError(f"{path} holds no checkpoint")


def load_adam(path: Path, model: nn.Module) -> AdamState:
    """Adam's state from one of our full checkpoints, or from VDVAE's `-opt.th`."""
    content = _read(path)
    parameters = dict(model.named_parameters())
    if "param_groups" in content:
        with reading(path, "an optimiser's state"):
            (group,) = content["param_groups"]
            if len(group["params"]) != len(parameters):
                raise UserError(f"{path} is for {len(group['params'])} tensors, and the model has {len(parameters)}")
            states = [content["state"][key] for key in group["params"]]
            moments = (
                {name: state[moment] for name, state in zip(parameters, states, strict=True)}
                for moment in ("exp_avg", "exp_avg_sq")
            )
            # apex counts steps in the group, and torch with each parameter.
            adam: AdamState | None = AdamState(int(group.get("step", states[0].get("step"))), *moments)
    else:
        adam = Checkpoint.load(path).adam
    if adam is None:
        raise UserError(f"{path} holds no optimiser state: name a *-model.th of ours, or VDVAE's *-opt.th")
    _check_fit(adam.exp_avg, parameters, path)
    return adam


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"there is no file {path}")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(f"{path} is not a checkpoint, or holds objects that are unsafe to load") from error
    except (PermissionError, MemoryError):
        raise
    except Exception as error:
        raise UserError(f"{path} is not a checkpoint, or was cut short") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a checkpoint")
    return content


def _openai_weights(content: dict[str, Any], path: Path) -> Weights:
    weights = {str(name).removeprefix("module."): tensor for name, tensor in content.items()}
    if "decoder.gain" not in weights or not all(isinstance(tensor, Tensor) for tensor in weights.values()):
        raise UserError(f"{path} holds weights of neither vdvae-gamma nor VDVAE")
    return weights


def _check_fit(found: Mapping[str, Tensor], wanted: Mapping[str, Tensor], path: Path | None) -> None:
    for name in [*wanted, *found]:
        there, here = (list(side[name].shape) if name in side else "absent" for side in (found, wanted))
        if there != here:
            raise UserError(
                f"{path} does not fit this model: {name} is {there} there and {here} here. "
                "Use the preset, flags and vae.py that it was trained with"
            )
