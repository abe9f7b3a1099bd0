"""Draw images or documents from a trained model."""

import argparse
from pathlib import Path

from vdvae_gamma.cli.arguments import add_temperature, positive
from vdvae_gamma.cli.using import add_model, using
from vdvae_gamma.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--n", type=positive, default=64, help="how many [64]")
    add_temperature(parser)
    parser.add_argument("--out", type=Path, help="a .png grid, an .npy or a new folder; for text a .txt [samples.png]")
    add_model(parser, inputs=False)


def run(args: argparse.Namespace, project: Project) -> None:
    with using(args, project, "sampling") as (model, result):
        from vdvae_gamma.use.writing import output_for

        args.out, write = output_for(model, args.out, "samples")
        write(model.sample_batches(args.n, args.temperature), args.n)
        result |= {"n": args.n, "temperature": args.temperature}
