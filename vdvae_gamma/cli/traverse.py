"""Draw what each latent of a single-layer VAE does: the paper's Figures 5 and 1, and an animation."""

import argparse
from functools import partial
from pathlib import Path

from vdvae_gamma.cli.arguments import RUN_HELP, natural, one_process
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Request, add_flags
from vdvae_gamma.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help=RUN_HELP)
    parser.add_argument("--out", type=Path, default=Path("traversals"), metavar="FOLDER", help="[traversals]")
    parser.add_argument("--image", type=natural, metavar="ROW", help="the one that is varied [the grid's middle]")
    add_flags(parser, only=["dataset", "data_root", "device", "precision"])


def run(args: argparse.Namespace, project: Project) -> None:
    one_process("traverse")
    request = Request.from_args(args, project.presets)
    if args.out.suffix and not args.out.is_dir():
        raise UserError(f"--out is a folder for three pictures, not a file like {args.out}")

    import numpy as np

    from vdvae_gamma.console import Console
    from vdvae_gamma.evaluation.codes import layer_encoder, read_grid
    from vdvae_gamma.evaluation.trained import Trained
    from vdvae_gamma.figures import traversals
    from vdvae_gamma.ranks import join

    console = Console()
    with join(request.get("device")) as ranks:
        trained = Trained.load(args.run, request, project, ranks.device).of_kind("single")
        model, grid = trained.model, read_grid(trained.H)
        row = np.ravel_multi_index([size // 2 for size in grid.sizes], grid.sizes) if args.image is None else args.image
        if row >= len(grid.pixels):
            raise UserError(f"--image must be below {len(grid.pixels):,}")
        console.say(trained.describe())
        args.out.mkdir(parents=True, exist_ok=True)
        images = grid.splits().train.first(traversals.MOST_IMAGES)
        evaluator = trained.evaluator(ranks, console, "encoding", 0)
        encode = layer_encoder(model, 1, evaluator.rows, partial(console.task_progress, "encoding", total=len(images)))
        codes = np.concatenate([encode(images[start : start + 1024]) for start in range(0, len(images), 1024)])
        image = grid.pixels[[row]]
        traversals.draw_latents(args.out / "latents.png", model, image, grid, images.rows, codes)
        traversals.animate(args.out / "latents.gif", model, image)
        traversals.draw_activations(args.out / "activations.png", model, images[:1000])
    console.close()
    console.say(f"wrote latents.png, latents.gif and activations.png to {args.out}")
