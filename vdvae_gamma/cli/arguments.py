"""Arguments that several commands share."""

from __future__ import annotations

import argparse
import math
from typing import TYPE_CHECKING, Any

from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Kind, names_of
from vdvae_gamma.launcher import current_launch

if TYPE_CHECKING:
    from vdvae_gamma.data.corpora import Reader

RUN_HELP = "a run folder (its best validated EMA weights, else its latest) or a checkpoint"
MODEL_FLAGS = [*names_of(Kind.MODEL), "dataset", "seed", "n_batch", "device", "precision", "compile"]


def add_presets(parser: argparse.ArgumentParser, positional: bool = False) -> None:
    help = "presets, as in cifar10,paper; later ones win, and flags win over all"
    if positional:
        parser.add_argument("hps", nargs="?", default=argparse.SUPPRESS, metavar="PRESETS", help=help)
    parser.add_argument("--hps", "--hparam_sets", default="", metavar="PRESETS", help=help)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one last line of JSON")


def add_temperature(parser: argparse.ArgumentParser, default: float = 1.0) -> None:
    def temperature(word: str) -> float:
        if not 0 <= float(word) < math.inf:
            raise argparse.ArgumentTypeError(f"must be 0 or more, not {word}")
        return float(word)

    parser.add_argument(
        "--temperature", type=temperature, default=default, metavar="T", help="lower is smoother [%(default)g]"
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--column", metavar="NAME", help="a table's or JSON's text, or the array of a .mat or .npz")
    parser.add_argument("--documents_in", choices=["rows", "columns"], help="of a .mat's matrix")
    parser.add_argument("--encoding", default="utf-8-sig", metavar="NAME", help="of text, such as cp1252 [UTF-8]")


def reader_for(args: argparse.Namespace, **more: Any) -> Reader:
    from vdvae_gamma.data.corpora import Reader

    return Reader(column=args.column, documents_in=args.documents_in, encoding=args.encoding, **more)


def one_process(command: str) -> None:
    if current_launch().size > 1:
        raise UserError(f"{command} runs in one process: start it without mpiexec or torchrun")


def natural(word: str, least: int = 0) -> int:
    if not word.isdecimal() or int(word) < least:
        raise argparse.ArgumentTypeError(f"must be a whole number from {least} up, not {word!r}")
    return int(word)


def positive(word: str) -> int:
    return natural(word, least=1)
