"""Show what a gamma belief network's units mean."""

import argparse
import re
from pathlib import Path

from vdvae_gamma.cli.arguments import add_json, add_reading, natural, positive, reader_for
from vdvae_gamma.errors import UserError
from vdvae_gamma.project import Project
from vdvae_gamma.runs import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def unit(text: str) -> tuple[int, int]:
        if not (match := re.fullmatch(r"([1-9]\d*)[.:]([1-9]\d*)", text)):
            raise argparse.ArgumentTypeError(f"must be LAYER.RANK, as in 3.1, not {text!r}")
        return int(match[1]), int(match[2])

    add = parser.add_argument
    add("run", metavar="RUN", type=Path, help="a folder that gbn wrote, or one of its network files")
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

    from vdvae_gamma.figures.topics import draw_tiles, draw_tree, top_words
    from vdvae_gamma.gbn.storage import StoredNetwork
    from vdvae_gamma.metrics.topics import coherence, diversity

    network, _, vocabulary, image_shape = StoredNetwork.load(args.run)
    names = vocabulary or [str(column) for column in range(len(network.phi[0]))]
    ranked = [topics[network.ranking(layer)] for layer, topics in enumerate(network.topics)]
    if args.imagine:
        ranked = [network.imagine(args.imagine, np.random.default_rng(args.seed))]
    result: dict[str, object] = {"widths": network.widths}
    if args.out and image_shape and not args.roots:
        draw_tiles(args.out, [topics[: args.n] for topics in ranked], image_shape)
    elif args.out:
        if args.imagine:
            raise UserError("imagined documents are printed: leave out --out")
        draw_tree(args.out, network, names, args.roots or [(len(ranked), 1)], args.threshold, args.branches, args.words)
    elif args.imagine:
        print("\n".join(" ".join(top_words(rates, names, args.words)) for rates in ranked[0]))
    else:
        counts = args.corpus and reader_for(args, link="binary", vocabulary=vocabulary).read(args.corpus).counts
        if args.corpus and counts.shape[1] != len(names):
            raise UserError(f"{args.corpus} has {counts.shape[1]:,} words, and the network {len(names):,}")
        scores = {"diversity": list(map(diversity, ranked))}
        scores |= {"coherence": [coherence(topics, counts) for topics in ranked]} if args.corpus else {}
        result |= scores
        for layer, topics in enumerate(ranked):
            shares = np.sort(network.weights[layer])[::-1] / network.weights[layer].sum()
            print(
                f"layer {layer + 1}: {len(topics)} units", *(f"{k} {v[layer]:.3f}" for k, v in scores.items()), sep=", "
            )
            for rank, topic in enumerate(topics[: args.n]):
                print(f"{layer + 1:3}.{rank + 1:<4}{shares[rank]:6.1%} ", *top_words(topic, names, args.words))
    if args.out:
        print(f"wrote {args.out}")
    if args.json:
        print(to_json(result))
