"""Draw images from a trained model."""

import argparse
from pathlib import Path

from vdvae_gamma.cli.arguments import (
    MODEL_FLAGS,
    RUN_HELP,
    add_json,
    add_presets,
    add_temperature,
    one_process,
    positive,
)
from vdvae_gamma.hps import Request, add_flags
from vdvae_gamma.project import Project
from vdvae_gamma.runs import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help=RUN_HELP)
    parser.add_argument("--n", type=positive, default=64, help="how many [64]")
    add_temperature(parser)
    parser.add_argument(
        "--out", type=Path, default=Path("samples.png"), help="a .png grid, an .npy array or a new folder [samples.png]"
    )
    add_presets(parser)
    add_json(parser)
    add_flags(parser, only=MODEL_FLAGS)


def run(args: argparse.Namespace, project: Project) -> None:
    one_process("sample")
    request = Request.from_args(args, project.presets)

    from vdvae_gamma.console import Console
    from vdvae_gamma.evaluation.samples import draw_samples
    from vdvae_gamma.evaluation.trained import Trained
    from vdvae_gamma.figures.images import writer_for
    from vdvae_gamma.ranks import join

    write, console = writer_for(args.out), Console()
    with join(request.get("device")) as ranks:
        trained = Trained.load(args.run, request, project, ranks.device).of_kind("hierarchy", "single")
        console.say(trained.describe())
        evaluator = trained.evaluator(ranks, console, "sampling", args.n)
        write(draw_samples(evaluator, args.n, args.temperature), args.n)
    console.close()
    console.say(f"wrote {args.n:,} samples at temperature {args.temperature:g} to {args.out}")
    if args.json:
        console.say(to_json({"n": args.n, "temperature": args.temperature, "seconds": console.task_seconds()}))
