"""Write each input's posterior means at every layer, with the inputs' names."""

import argparse
from pathlib import Path

from vdvae_gamma.cli.arguments import positive
from vdvae_gamma.cli.using import add_model, prepare_out, read_inputs, using
from vdvae_gamma.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--layers", type=positive, metavar="K", help="only the top K [all]")
    parser.add_argument("--out", type=Path, default=Path("codes.npz"), help="names, layer1, ... [codes.npz]")
    add_model(parser)


def run(args: argparse.Namespace, project: Project) -> None:
    with using(args, project, "encoding") as (model, result):
        from vdvae_gamma.use.writing import write_codes

        prepare_out(args, ".npz")
        inputs = read_inputs(model, args)
        write_codes(args.out, inputs.names, model.layer_numbers(args.layers), model.top_codes(inputs, args.layers))
        result["n"] = len(inputs.names)
