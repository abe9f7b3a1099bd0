"""What the commands share that apply a model to the user's inputs."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vdvae_gamma.cli.arguments import MODEL_FLAGS, RUN_HELP, add_json, add_presets, add_reading, one_process
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Request, add_flags
from vdvae_gamma.project import Project
from vdvae_gamma.runs import to_json

if TYPE_CHECKING:
    from vdvae_gamma.use.base import Inputs, Loaded


def add_model(parser: argparse.ArgumentParser, inputs: bool = True) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help=RUN_HELP)
    if inputs:
        parser.add_argument("input", metavar="INPUT", type=Path, help="pictures or a corpus, in any form that trains")
        add_reading(parser)
    add_presets(parser)
    add_json(parser)
    add_flags(parser, only=MODEL_FLAGS)


@contextmanager
def using(args: argparse.Namespace, project: Project, task: str) -> Iterator[tuple[Loaded, dict[str, Any]]]:
    """Gives the model and the result to fill in, which has at least `n`. Reports when the block has written `--out`."""
    one_process(args.command)
    request = Request.from_args(args, project.presets)
    if "input" in args and args.out and args.out.resolve().is_relative_to(args.input.resolve()):
        raise UserError(f"--out must lie outside the input, and {args.out} does not")

    from vdvae_gamma.console import Console
    from vdvae_gamma.evaluation.trained import Trained
    from vdvae_gamma.ranks import join
    from vdvae_gamma.use import wrap

    result: dict[str, Any] = {}
    with join(request.get("device")) as ranks, closing(Console()) as console:
        trained = Trained.load(args.run.expanduser(), request, project, ranks.device)
        console.say(trained.describe())
        evaluator = trained.evaluator(ranks, console, task, getattr(args, "n", 0))
        yield wrap(replace(trained, H=evaluator.H), partial(console.task_progress, task)), result
    noun = "documents" if trained.H.model == "text" else "images"
    console.say(f"wrote {args.out}, for {result['n']:,} {noun}")
    if args.json:
        console.say(to_json(result | {"seconds": console.task_seconds()}))


def read_inputs(model: Loaded, args: argparse.Namespace) -> Inputs:
    return model.read(args.input, column=args.column, documents_in=args.documents_in, encoding=args.encoding)


def prepare_out(args: argparse.Namespace, suffix: str) -> None:
    if args.out.suffix.lower() != suffix:
        raise UserError(f"--out must end in {suffix}, and {args.out} does not")
    args.out.parent.mkdir(parents=True, exist_ok=True)
