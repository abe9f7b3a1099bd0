"""The commands, one short file each. They import torch only once their flags have been read."""

import argparse
import sys
import time
from collections.abc import Sequence
from typing import NoReturn

from vdvae_gamma.cli import (
    data,
    disentangle,
    encode,
    evaluate,
    fid,
    gbn,
    hps,
    likelihood,
    reconstruct,
    report,
    sample,
    table,
    topics,
    train,
    traverse,
    vae,
)
from vdvae_gamma.errors import UserError, explain
from vdvae_gamma.launcher import current_launch
from vdvae_gamma.project import Project

COMMANDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        train,
        evaluate,
        sample,
        reconstruct,
        encode,
        likelihood,
        fid,
        disentangle,
        traverse,
        report,
        table,
        gbn,
        topics,
        data,
        hps,
        vae,
    )
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see --help)")


def main(argv: Sequence[str] | None = None, command: str | None = None, project: Project | None = None) -> None:
    """Run the command that `argv` names or, from one of a checkout's scripts, the given one."""
    launch = current_launch()
    try:
        args = _parser(command).parse_args(argv)
        args.program = launch.words() + ([] if command else [args.command])
        COMMANDS[command or args.command].run(args, project or Project())
    except (Exception, KeyboardInterrupt) as error:
        # Ranks that have not met yet all fail alike, so the first speaks and the others give it time.
        if launch.rank == 0:
            print(explain(error), file=sys.stderr)
        else:
            time.sleep(2)
        sys.exit(130 if isinstance(error, KeyboardInterrupt) else 1)


def _parser(command: str | None) -> argparse.ArgumentParser:
    if command:
        parser = _Parser(description=COMMANDS[command].__doc__, allow_abbrev=False)
        COMMANDS[command].add_arguments(parser)
        return parser
    parser = _Parser(prog="vdvae-gamma", description="Very deep VAEs with non-negative latents.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        )
    return parser
