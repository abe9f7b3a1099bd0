"""Train a model, resume it, or evaluate it with --test_eval."""

import argparse
from pathlib import Path

from vdvae_gamma.cli import evaluate
from vdvae_gamma.cli.arguments import add_presets
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Request, add_flags
from vdvae_gamma.project import Project
from vdvae_gamma.runs import folder_for, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_presets(parser)
    parser.add_argument(
        "--resume", nargs="?", const="", metavar="CHECKPOINT", help="continue this run, or the given run or file"
    )
    parser.add_argument("--test_eval", action="store_true", help="evaluate a checkpoint instead of training")
    evaluate.add_measurement_arguments(parser)
    add_flags(parser)


def run(args: argparse.Namespace, project: Project) -> None:
    request = Request.from_args(args, project.presets)
    if args.test_eval:
        _test(args, request, project)
        return
    for flag in ("split", "limit", "iw_samples", "heldout"):
        if getattr(args, flag):
            raise UserError(f"--{flag} goes with --test_eval")
    if args.resume is None and not (request.get("restore_path") or request.get("restore_ema_path")):
        request.resolve()  # Refuse bad settings without waiting for torch.

    from vdvae_gamma.ranks import join
    from vdvae_gamma.training.launch import train

    with join(request.get("device"), request.get("port")) as ranks:
        result = train(request, args.resume, project, ranks, args.program)
        if args.json and ranks.leads:
            print(to_json(result), flush=True)


def _test(args: argparse.Namespace, request: Request, project: Project) -> None:
    average, weights = request.get("restore_ema_path") or args.resume, request.get("restore_path")
    source = Path(average or weights or folder_for(request))
    if not (average or weights or source.exists()):
        raise UserError(f"--test_eval needs a checkpoint: give --restore_ema_path FILE, as {source} holds no run")
    evaluate.measure(source, request, args, project, averaged=bool(average or not weights))
