"""Write each input's likelihood as CSV, to find outliers."""

import argparse
from pathlib import Path

from vdvae_gamma.cli.arguments import positive
from vdvae_gamma.cli.using import add_model, prepare_out, read_inputs, using
from vdvae_gamma.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--iw_samples", type=positive, default=10, metavar="K", help="draws an input [10]")
    parser.add_argument("--out", type=Path, default=Path("likelihoods.csv"), help="[likelihoods.csv]")
    add_model(parser)


def run(args: argparse.Namespace, project: Project) -> None:
    with using(args, project, "scoring") as (model, result):
        from vdvae_gamma.use.writing import write_likelihoods

        prepare_out(args, ".csv")
        inputs = read_inputs(model, args)
        write_likelihoods(args.out, model, inputs, -model.log_likelihood(inputs, args.iw_samples))
        result["n"] = len(inputs.names)
