"""Write each document's weights at every layer of a text model."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from vdvae_gamma.cli.arguments import RUN_HELP, add_json, add_reading, one_process, reader_for
from vdvae_gamma.errors import UserError
from vdvae_gamma.files import replacing
from vdvae_gamma.hps import Request, add_flags
from vdvae_gamma.project import Project
from vdvae_gamma.runs import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help=RUN_HELP)
    parser.add_argument("input", metavar="INPUT", type=Path, help="a folder or file of text, or a count matrix")
    parser.add_argument("--out", type=Path, default=Path("codes.npz"), help="layer1 holds the topics' [codes.npz]")
    add_reading(parser)
    add_json(parser)
    add_flags(parser, only=["device"])


def run(args: argparse.Namespace, project: Project) -> None:
    one_process("encode")
    if args.out.suffix.lower() != ".npz" or args.out.resolve() == args.input.resolve():
        raise UserError(f"--out must be an .npz other than the input, not {args.out}")
    request = Request(flags={"device": args.device} if "device" in args else {})

    import numpy as np

    from vdvae_gamma.console import Console
    from vdvae_gamma.evaluation.documents import encode_documents
    from vdvae_gamma.evaluation.trained import Trained
    from vdvae_gamma.ranks import join

    console = Console()
    with join(request.get("device")) as ranks:
        trained = Trained.load(args.run, request, project, ranks.device).of_kind("text")
        corpus = reader_for(args, vocabulary=trained.checkpoint.vocabulary).read(args.input)
        if corpus.vocabulary != trained.checkpoint.vocabulary:
            raise UserError("the model was trained on a matrix without --vocab, so it cannot read text")
        console.say(trained.describe())
        codes = encode_documents(trained.model, corpus.counts, partial(console.task_progress, "encoding"))
    seconds = console.task_seconds()
    console.close()
    arrays: dict[str, Any] = {f"layer{number}": code for number, code in enumerate(codes, start=1)}
    args.out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(args.out) as path, path.open("wb") as file:
        np.savez(file, **arrays)
    console.say(f"wrote the codes of {len(codes[0]):,} documents to {args.out}")
    if args.json:
        console.say(to_json({"n": len(codes[0]), "widths": [code.shape[1] for code in codes], "seconds": seconds}))
