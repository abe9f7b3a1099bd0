"""Encode inputs and decode them again, from the top layers or with units turned off or up."""

import argparse
import re
from pathlib import Path

from vdvae_gamma.cli.arguments import add_temperature, positive
from vdvae_gamma.cli.using import add_model, read_inputs, using
from vdvae_gamma.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def scaled(text: str) -> tuple[tuple[int, int], float]:
        if not (match := re.fullmatch(r"([1-9]\d*)[.:]([1-9]\d*)=(\d+\.?\d*|\.\d+)", text)):
            raise argparse.ArgumentTypeError(f"must be LAYER.UNIT=FACTOR, as in 2.5=0, not {text!r}")
        return (int(match[1]), int(match[2])), float(match[3])

    add = parser.add_argument
    add("--layers", type=positive, metavar="K", help="keep the top K, and take the rest from the prior [all]")
    add("--scale", type=scaled, nargs="+", default=[], metavar="LAYER.UNIT=X", help="multiply a unit; 0 turns it off")
    add("--out", type=Path, help="as for sample [reconstructions.png, or .txt for text]")
    add_temperature(parser, default=0)
    add_model(parser)


def run(args: argparse.Namespace, project: Project) -> None:
    with using(args, project, "reconstructing") as (model, result):
        from vdvae_gamma.use.writing import output_for

        args.out, write = output_for(model, args.out, "reconstructions")
        inputs = read_inputs(model, args)
        codes = model.top_codes(inputs, args.layers, dict(args.scale))
        write(model.decode_batches(codes, args.temperature), len(inputs.names))
        result["n"] = len(inputs.names)
