"""Score how well a model's codes separate the known factors of its data."""

import argparse
import time
from functools import partial
from pathlib import Path

from vdvae_gamma.cli.arguments import RUN_HELP, add_json, natural, one_process, positive
from vdvae_gamma.files import replacing
from vdvae_gamma.hps import Request, add_flags
from vdvae_gamma.project import Project
from vdvae_gamma.runs import to_json
from vdvae_gamma.tables.paper import SCORE_POINTS, SCORES

_RECONSTRUCTED = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", type=Path, help=RUN_HELP)
    add("--layer", type=positive, default=1, metavar="N", help="of a hierarchy, from the top [1]")
    add("--n", type=partial(natural, least=100), default=SCORE_POINTS, help="training points a score [10000]")
    add("--threads", type=positive, metavar="N", help="for the scores [every core]")
    add("--out", type=Path, metavar="FILE", help="also write the result as JSON")
    add_json(parser)
    add_flags(parser, only=["dataset", "data_root", "seed", "device", "precision", "compile"])


def run(args: argparse.Namespace, project: Project) -> None:
    one_process("disentangle")
    request = Request.from_args(args, project.presets)

    from vdvae_gamma.console import Console
    from vdvae_gamma.evaluation.codes import layer_encoder, read_grid
    from vdvae_gamma.evaluation.layers import measure_layers
    from vdvae_gamma.evaluation.likelihood import measure_likelihood
    from vdvae_gamma.evaluation.trained import Trained
    from vdvae_gamma.metrics.disentanglement import disentanglement
    from vdvae_gamma.ranks import join

    console, started = Console(), time.monotonic()
    with join(request.get("device")) as ranks:
        trained = Trained.load(args.run, request, project, ranks.device).of_kind("hierarchy", "single")
        H, grid = trained.H, read_grid(trained.H)
        console.say(trained.describe())
        images = grid.splits().train.first(min(args.n, _RECONSTRUCTED))
        evaluator = trained.evaluator(ranks, console, "reconstructing", len(images))
        watch = partial(console.task_progress, "encoding", total=len(grid.pixels))
        encode = layer_encoder(trained.model, args.layer, evaluator.rows, watch)
        scores = disentanglement(encode, grid, args.n, H.seed, args.threads)
        scores["active_units"] = measure_layers(evaluator, images)["active_units"][args.layer - 1]
        likelihood = measure_likelihood(evaluator, images)
    scores |= {
        name: likelihood[key] * trained.model.dimensions
        for name, key in [("reconstruction", "distortion"), ("kl", "rate")]
    }
    result = trained.facts() | {"n": args.n, "layer": args.layer} | scores | {"seconds": time.monotonic() - started}
    console.close()
    trained.store("disentangle", result)
    console.say("\n".join(f"{heading:16}{scores[key]:.{digits}f}" for key, (heading, digits) in SCORES.items()))
    if args.out:
        with replacing(args.out) as path:
            path.write_text(to_json(result) + "\n")
    if args.json:
        console.say(to_json(result))
