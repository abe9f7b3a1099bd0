"""Measure a trained model's likelihood."""

import argparse
from pathlib import Path

from vdvae_gamma.cli.arguments import MODEL_FLAGS, RUN_HELP, add_json, add_presets, positive
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Request, add_flags
from vdvae_gamma.project import Project
from vdvae_gamma.runs import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help=RUN_HELP)
    add_presets(parser)
    add_measurement_arguments(parser)
    add_flags(parser, only=[*MODEL_FLAGS, "data_root", "micro_batch", "port"])


def add_measurement_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--split", choices=["train", "valid", "test"], help="what to evaluate on [test]")
    parser.add_argument("--limit", type=positive, metavar="N", help="evaluate only the first N examples")
    parser.add_argument("--iw_samples", type=positive, metavar="K", help="importance samples an example [1]")
    add_json(parser)


def run(args: argparse.Namespace, project: Project) -> None:
    measure(args.run, Request.from_args(args, project.presets), args, project)


def measure(source: Path, request: Request, args: argparse.Namespace, project: Project, averaged: bool = True) -> None:
    from vdvae_gamma.console import Console
    from vdvae_gamma.evaluation.likelihood import measure_likelihood
    from vdvae_gamma.evaluation.trained import Trained
    from vdvae_gamma.ranks import join

    split, draws = args.split or "test", args.iw_samples or 1
    with join(request.get("device"), request.get("port")) as ranks:
        console = Console(ranks.leads)
        trained = Trained.load(source.expanduser(), request, project, ranks.device, averaged)
        images = getattr(project.set_up_data(trained.H), split).first(args.limit or request.flags.get("eval_limit"))
        images.check_fit(trained.H)
        console.say(trained.describe())
        evaluator = trained.evaluator(ranks, console, "evaluating", len(images) * draws)
        result = trained.facts() | {"split": split} | measure_likelihood(evaluator, images, draws)
        result["seconds"] = console.task_seconds()
        console.close()
        if result["non_finite"]:
            raise UserError(f"{result['non_finite']:,} of {len(images):,} images have no finite likelihood")
        console.say(
            f"{trained.H.dataset} {split}, {len(images):,} images, {draws:,} sample{'s' * (draws > 1)} each: "
            f"{result['bpd']:.4f} bpd, {result['nats']:.2f} nats; elbo {result['elbo']:.4f} nats a dimension"
        )
        if args.json:
            console.say(to_json(result))
        if ranks.leads:
            trained.store("evaluate", result, logged_as="test_loss")
