"""Download, verify and prepare a data set."""

import argparse

from vdvae_gamma.hps import Hyperparams, Request, add_flags
from vdvae_gamma.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a data set, or a preset that names one")
    add_flags(parser, only=["data_root"])


def run(args: argparse.Namespace, project: Project) -> None:
    from vdvae_gamma.data import read_dataset

    preset = project.presets.get(args.name, {})
    name = preset.get("dataset", args.name)
    root = ({"data_root": Hyperparams.data_root} | preset | vars(args))["data_root"]
    if preset.get("model") == "text":
        from vdvae_gamma.data.documents import read_text_data

        documents, words = read_text_data(Request(preset, {"data_root": root}).resolve()).observed.shape
        print(f"{name}: {documents:,} documents, {words:,} words")
        return
    splits = read_dataset(name, root)
    sizes = ", ".join(f"{len(images):,} {split}" for split, images in splits._asdict().items())
    print(f"{name}: {sizes}; each {'x'.join(map(str, splits.train[:1].shape[1:]))}")
