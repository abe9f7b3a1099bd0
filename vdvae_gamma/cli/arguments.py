"""Arguments that several commands share."""

import argparse
import math

from vdvae_gamma.hps import Kind, names_of

RUN_HELP = "a run folder (its best validated EMA weights, else its latest) or a checkpoint"
MODEL_FLAGS = [*names_of(Kind.MODEL), "dataset", "seed", "n_batch", "device", "precision", "compile"]


def add_presets(parser: argparse.ArgumentParser, positional: bool = False) -> None:
    help = "presets, as in cifar10,paper; later ones win, and flags win over all"
    if positional:
        parser.add_argument("hps", nargs="?", default=argparse.SUPPRESS, metavar="PRESETS", help=help)
    parser.add_argument("--hps", "--hparam_sets", default="", metavar="PRESETS", help=help)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one last line of JSON")


def add_temperature(parser: argparse.ArgumentParser) -> None:
    def temperature(word: str) -> float:
        if not 0 <= float(word) < math.inf:
            raise argparse.ArgumentTypeError(f"must be 0 or more, not {word}")
        return float(word)

    parser.add_argument("--temperature", type=temperature, default=1.0, metavar="T", help="lower is smoother [1]")


def positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, not {word!r}")
    return int(word)
