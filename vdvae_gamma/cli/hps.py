"""Print a preset's settings, or list the presets."""

import argparse
from dataclasses import asdict

from vdvae_gamma.cli.arguments import add_json, add_presets
from vdvae_gamma.hps import Request, add_flags
from vdvae_gamma.project import Project
from vdvae_gamma.runs import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_presets(parser, positional=True)
    add_json(parser)
    add_flags(parser)


def run(args: argparse.Namespace, project: Project) -> None:
    request = Request.from_args(args, project.presets)
    if not request.asked:
        print("\n".join(project.presets))
        return
    values = asdict(request.starting_on(request.get("device")).resolve())
    print(to_json(values) if args.json else "\n".join(f"{name:27} {value}" for name, value in values.items()))
