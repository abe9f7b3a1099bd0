"""Fit the linear gamma belief network to a corpus, by MCMC."""

import argparse
from pathlib import Path

from vdvae_gamma.cli.arguments import add_json, add_reading, natural, positive, reader_for
from vdvae_gamma.gbn.settings import GIBBS_SAMPLERS, LINKS, MINI_BATCH_SAMPLERS
from vdvae_gamma.project import Project
from vdvae_gamma.runs import to_json

_SETTINGS = ["widths", "max_width", "depth", "sweeps", "link", "sampler", "batch_size", "eta", "seed"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def widths(text: str) -> tuple[int, ...]:
        return tuple(map(positive, text.replace(" ", "").replace("-", ",").split(",")))

    add = parser.add_argument
    add("corpus", metavar="CORPUS", type=Path, help="a folder or file of text, a count matrix, or demo")
    add("--widths", type=widths, metavar="N,N,...", help="units of each layer, from the data up [128,64,32]")
    add("--max_width", type=positive, metavar="N", help="instead, infer the widths from this budget [100]")
    add("--depth", type=positive, metavar="N", help="layers to infer [3]")
    add("--sweeps", type=positive, metavar="N", help="in all, or for each inferred layer [200]; or steps [1000]")
    add("--link", type=str.lower, choices=LINKS, help="counts, presence, or non-negative numbers [poisson]")
    add("--batch_size", type=positive, metavar="N", help="use mini-batches, and keep the corpus on disk")
    add("--sampler", type=str.lower, choices=GIBBS_SAMPLERS + MINI_BATCH_SAMPLERS, help="[the best that fits]")
    add("--eta", type=float, metavar="X", help="larger gives fewer, broader units [0.05]")
    add("--seed", type=natural, metavar="N", help="[0]")
    add("--heldout", type=Path, metavar="FILE", help="more tokens of the same documents, for perplexity")
    add("--vocab", type=Path, metavar="FILE", help="a word a line: a matrix's columns, or the words to count")
    add("--max_words", type=positive, default=20_000, metavar="N", help="else keep this many of text's [20000]")
    add_reading(parser)
    add("--threads", type=positive, metavar="N", help="the result does not depend on it [every core; 1 a rank]")
    add("--out", type=Path, default=Path("saved_models/gbn"), metavar="FOLDER", help="[saved_models/gbn]")
    add("--resume", action="store_true", help="continue the run in --out")
    add_json(parser)


def run(args: argparse.Namespace, project: Project) -> None:
    from vdvae_gamma.data.corpora import read_vocabulary
    from vdvae_gamma.gbn.launch import Inputs, fit_in_folder
    from vdvae_gamma.gbn.team import join_team

    asked = {name: getattr(args, name) for name in _SETTINGS if getattr(args, name) is not None}
    vocabulary = args.vocab and read_vocabulary(args.vocab, args.encoding)
    inputs = Inputs(args.corpus, args.heldout, reader_for(args, vocabulary=vocabulary, max_words=args.max_words))
    with join_team() as team:
        result = fit_in_folder(asked, inputs, args.out, args.resume, args.threads, team)
    if args.json and team.rank == 0:
        print(to_json(result))
