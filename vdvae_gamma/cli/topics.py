"""Show what the units of a gamma belief network or a text model mean."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vdvae_gamma.cli.arguments import add_json, add_reading, natural, positive, reader_for
from vdvae_gamma.errors import UserError
from vdvae_gamma.project import Project
from vdvae_gamma.runs import to_json

if TYPE_CHECKING:
    from vdvae_gamma.gbn.network import Network


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def unit(text: str) -> tuple[int, int]:
        if not (match := re.fullmatch(r"([1-9]\d*)[.:]([1-9]\d*)", text)):
            raise argparse.ArgumentTypeError(f"must be LAYER.RANK, as in 3.1, not {text!r}")
        return int(match[1]), int(match[2])

    add = parser.add_argument
    add("run", metavar="RUN", type=Path, help="a folder that gbn or train wrote, or a network or checkpoint in it")
    add("--n", type=positive, help="units of each layer, the most used first [all]")
    add("--words", type=positive, default=10, metavar="N", help="words of each [10]")
    add("--imagine", type=positive, metavar="N", help="show N documents drawn from the prior instead")
    add("--seed", type=natural, default=0, metavar="N", help="of those draws [0]")
    add("--out", type=Path, help="draw a tree as .png, .svg or .pdf; for images, tiles as .png")
    add("--roots", type=unit, nargs="+", metavar="LAYER.RANK", help="of the tree [the top layer's first unit]")
    add("--threshold", type=float, default=3.0, metavar="X", help="draw links of X times the even weight [3]")
    add("--branches", type=positive, default=4, metavar="N", help="but at most this many from a unit [4]")
    add("--corpus", type=Path, metavar="PATH", help="measure each layer's coherence on these documents")
    add_reading(parser)
    add_json(parser)


def run(args: argparse.Namespace, project: Project) -> None:
    import numpy as np

    from vdvae_gamma.evaluation.topics import load_topics
    from vdvae_gamma.figures.topics import draw_tiles, draw_tree, top_words, word_names

    network, vocabulary, image_shape = load_topics(args.run)
    names, depth = word_names(vocabulary, len(network.phi[0])), len(network.phi)
    imagined = args.imagine and [network.imagine(args.imagine, np.random.default_rng(args.seed))]
    result: dict[str, Any] = {"widths": network.widths}
    if args.out and image_shape and not args.roots:
        draw_tiles(args.out, imagined or [network.ranked_topics(t)[: args.n] for t in range(depth)], image_shape)
    elif args.out and imagined:
        raise UserError("imagined documents are printed: leave out --out")
    elif args.out:
        draw_tree(args.out, network, names, args.roots or [(depth, 1)], args.threshold, args.branches, args.words)
    elif imagined:
        print("\n".join(" ".join(top_words(rates, names, args.words)) for rates in imagined[0]))
    else:
        result |= _list_units(network, vocabulary, args)
    if args.out:
        print(f"wrote {args.out}")
    if args.json:
        print(to_json(result))


def _list_units(network: Network, vocabulary: list[str] | None, args: argparse.Namespace) -> dict[str, list[float]]:
    """Print them, and give each layer's scores."""
    from vdvae_gamma.figures.topics import top_words, word_names
    from vdvae_gamma.metrics.topics import coherence, diversity

    names, scores = word_names(vocabulary, len(network.phi[0])), {"diversity": list(map(diversity, network.topics))}
    if args.corpus:
        counts = reader_for(args, link="binary").bound_to(vocabulary).read(args.corpus).counts
        if counts.shape[1] != len(names):
            raise UserError(f"{args.corpus} has {counts.shape[1]:,} words, and the network {len(names):,}")
        scores["coherence"] = [coherence(topics, counts) for topics in network.topics]
    for layer, weights in enumerate(network.weights):
        print(f"layer {layer + 1}: {len(weights)} units", *(f"{k} {v[layer]:.3f}" for k, v in scores.items()), sep=", ")
        for rank, unit in enumerate(network.ranking(layer)[: args.n], start=1):
            words = top_words(network.topics[layer][unit], names, args.words)
            print(f"{layer + 1:3}.{rank:<4}{weights[unit] / weights.sum():6.1%} ", *words)
    return scores
