"""Arguments that several commands share."""

import argparse


def add_presets(parser: argparse.ArgumentParser, positional: bool = False) -> None:
    help = "presets, as in cifar10,paper; later ones win, and flags win over all"
    if positional:
        parser.add_argument("hps", nargs="?", default=argparse.SUPPRESS, metavar="PRESETS", help=help)
    parser.add_argument("--hps", "--hparam_sets", default="", metavar="PRESETS", help=help)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one last line of JSON")


def positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, not {word!r}")
    return int(word)
