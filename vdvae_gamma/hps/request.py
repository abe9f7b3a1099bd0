"""From presets and flags to settings, for a new run or on top of a stored one."""

import argparse
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

from vdvae_gamma.errors import UserError
from vdvae_gamma.hps.presets import DATASET_DEFAULTS, GPU_SIZES, HPARAMS_REGISTRY, Preset
from vdvae_gamma.hps.schema import STORED, Hyperparams, Kind, names_of

_TRUTH = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}
_HEADINGS = {
    Kind.MODEL: "model",
    Kind.RECIPE: "recipe, fixed for a run",
    Kind.SCHEDULE: "schedule, which --resume may change",
    Kind.FREE: "logging and speed, which --resume may change",
    Kind.LOCAL: "this invocation only",
}


@dataclass(frozen=True)
class Request:
    """What the user asked for. Flags win over presets."""

    presets: Preset = field(default_factory=dict)
    flags: Preset = field(default_factory=dict)
    gpu_sizes: Preset = field(default_factory=dict)  # What the presets change for a new run on a GPU.

    def __post_init__(self) -> None:
        if self.get("num_minutes") and "max_minutes" in self.flags:  # A run of fixed time fits itself to the limit.
            flags = dict(self.flags)
            flags["num_minutes"] = flags.pop("max_minutes")
            object.__setattr__(self, "flags", flags)

    @classmethod
    def of(cls, names: str, flags: Preset, registry: Mapping[str, Preset] = HPARAMS_REGISTRY) -> Self:
        merged: Preset = {}
        gpu_sizes: Preset = {}
        for name in filter(None, names.replace(" ", "").split(",")):
            if name not in registry:
                raise UserError(f"no preset is called {name!r}; there are {', '.join(registry)}")
            if unknown := registry[name].keys() - set(names_of(*Kind)):
                raise UserError(f"preset {name!r} sets {min(unknown)!r}, which is not a setting")
            merged |= registry[name]
            gpu_sizes = {key: value for key, value in gpu_sizes.items() if key not in registry[name]}
            gpu_sizes |= GPU_SIZES.get(name, {})
        return cls(merged, flags, gpu_sizes)

    @classmethod
    def from_args(cls, args: argparse.Namespace, registry: Mapping[str, Preset]) -> Self:
        flags = {name: getattr(args, name) for name in names_of(*Kind) if getattr(args, name, None) is not None}
        return cls.of(getattr(args, "hps", ""), flags | _located(flags), registry)

    @property
    def asked(self) -> Preset:
        return self.presets | self.flags

    def get(self, name: str) -> Any:
        """One setting, before a checkpoint has supplied the rest."""
        return self.asked.get(name, getattr(Hyperparams, name))

    def starting_on(self, device: str) -> Self:
        """A GPU's sizes count as flags, so that the run keeps them wherever it is resumed."""
        return type(self)(self.presets, self.gpu_sizes | self.flags) if device == "cuda" else self

    def resolve(self) -> Hyperparams:
        return Hyperparams(**DATASET_DEFAULTS.get(self.get("dataset"), {}) | self.asked)

    def on_top_of(self, stored: Hyperparams, flagged: Collection[str], fixed: set[Kind], source: object) -> Self:
        """Fill in from a checkpoint's settings, refusing changes to the fixed kinds.

        What flags gave the stored run (`flagged`) still wins over presets, so a run started with
        `--hps cifar10 --width 64` resumes with `--hps cifar10` alone.
        """
        inherited = stored.values(*STORED)
        old_flags = {name: value for name, value in inherited.items() if name in flagged}
        merged = type(self)(inherited | self.presets, old_flags | self.flags)
        changes = [
            f"--{name} {value} (not {merged.get(name)})"
            for name, value in stored.values(*fixed).items()
            if merged.get(name) != value
        ]
        if changes:
            raise UserError(f"{source} was trained with {', '.join(changes)}, which cannot change")
        return merged


def _located(flags: Preset) -> Preset:
    """The folder of `--dataset PATH` becomes the data root, which a run remembers and its checkpoints do not show."""
    name = flags.get("dataset", "")
    path = Path(flags.get("data_root", ""), Path(name).expanduser()).expanduser()
    if name.isidentifier() or not name or not path.exists():
        return {}
    path = Path(os.path.abspath(path))
    return {"dataset": f"./{path.name}", "data_root": str(path.parent)}


def settings(presets: str, /, **flags: Any) -> Hyperparams:
    """The settings of `--hps PRESETS --flag value ...`, as in `settings("cifar10,paper", width=64)`."""
    return Request.of(presets, flags).resolve()


def add_flags(parser: argparse.ArgumentParser, only: Collection[str] | None = None) -> None:
    """Give each setting a flag. One that is not typed stays out of the parsed namespace."""
    groups = {kind: parser.add_argument_group(heading) for kind, heading in _HEADINGS.items()}
    for spec in fields(Hyperparams):
        if only is not None and spec.name not in only:
            continue
        options = get_args(spec.type) or (spec.type,)
        parsing: dict[str, Any]
        if spec.type is bool:
            parsing = {"type": _truth, "nargs": "?", "const": True, "metavar": "on|off"}
        elif "on" in options:
            parsing = {"type": _switch, "nargs": "?", "const": "on", "metavar": "auto|on|off"}
        elif get_origin(spec.type) is Literal:
            parsing = {"type": str.lower, "metavar": "|".join(options), "choices": options}
        else:
            parsing = {"type": options[0], "metavar": {int: "N", float: "X", str: "TEXT"}[options[0]]}
        default = "" if spec.default in (None, "") else f" [{_word(spec.default)}]"
        groups[spec.metadata["kind"]].add_argument(
            f"--{spec.name}", default=argparse.SUPPRESS, help=spec.metadata["help"] + default, **parsing
        )


def flag_words(values: Preset) -> list[str]:
    """The command-line words that ask for these values."""
    return [word for name, value in values.items() for word in (f"--{name}", _word(value))]


def _word(value: Any) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def _truth(word: str) -> bool:
    if word.lower() not in _TRUTH:
        raise argparse.ArgumentTypeError(f"must be on or off, not {word!r}")
    return _TRUTH[word.lower()]


def _switch(word: str) -> str:
    return "auto" if word.lower() == "auto" else _word(_truth(word))
