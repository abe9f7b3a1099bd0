"""Measure a trained model's likelihood, or a text model's perplexity."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vdvae_gamma.cli.arguments import MODEL_FLAGS, RUN_HELP, add_json, add_presets, positive
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Request, add_flags
from vdvae_gamma.project import Project
from vdvae_gamma.runs import to_json

if TYPE_CHECKING:
    from vdvae_gamma.console import Console
    from vdvae_gamma.evaluation.trained import Trained
    from vdvae_gamma.ranks import Ranks

_TEXT_DRAWS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help=RUN_HELP)
    add_presets(parser)
    add_measurement_arguments(parser)
    add_flags(parser, only=[*MODEL_FLAGS, "data_root", "column", "documents_in", "encoding", "micro_batch", "port"])


def add_measurement_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--split", choices=["train", "valid", "test"], help="what to evaluate on [test]")
    parser.add_argument("--limit", type=positive, metavar="N", help="evaluate only the first N examples")
    parser.add_argument("--iw_samples", type=positive, metavar="K", help="draws an example [1; for text, 10]")
    parser.add_argument("--heldout", type=Path, metavar="FILE", help="text: more tokens of the corpus's documents")
    add_json(parser)


def run(args: argparse.Namespace, project: Project) -> None:
    measure(args.run, Request.from_args(args, project.presets), args, project)


def measure(source: Path, request: Request, args: argparse.Namespace, project: Project, averaged: bool = True) -> None:
    from vdvae_gamma.console import Console
    from vdvae_gamma.evaluation.trained import Trained
    from vdvae_gamma.ranks import join

    with join(request.get("device"), request.get("port")) as ranks:
        console = Console(ranks.leads)
        trained = Trained.load(source.expanduser(), request, project, ranks.device, averaged)
        limit = args.limit or request.flags.get("eval_limit")
        if trained.H.model == "text" or args.heldout:
            result, summary = _perplexity(trained.of_kind("text"), args, limit, ranks, console)
        else:
            result, summary = _likelihood(trained, args, limit, project, ranks, console)
        result = trained.facts() | result | {"seconds": console.task_seconds()}
        console.close()
        console.say(f"{trained.H.dataset} {result['split']}, {summary}")
        if args.json:
            console.say(to_json(result))
        if ranks.leads:
            trained.store("evaluate", result, logged_as="test_loss")


def _likelihood(
    trained: Trained, args: argparse.Namespace, limit: int | None, project: Project, ranks: Ranks, console: Console
) -> tuple[dict[str, Any], str]:
    from vdvae_gamma.data import Images, own_path
    from vdvae_gamma.data.albums import Decoded, open_album
    from vdvae_gamma.evaluation.likelihood import measure_likelihood

    H, split, draws = trained.H, args.split or "test", args.iw_samples or 1
    if (path := own_path(H)) and trained.is_unseen() and not args.split:
        split, images = "all", Images.of(Decoded(open_album(path, H.column), H.image_size, H.image_channels))
    else:
        split = "valid" if path and not args.split else split
        images = getattr(project.set_up_data(H), split)
    images = images.first(limit)
    images.check_fit(trained.H)
    console.say(trained.describe())
    result = measure_likelihood(trained.evaluator(ranks, console, "evaluating", len(images) * draws), images, draws)
    if result["non_finite"]:
        raise UserError(f"{result['non_finite']:,} of {len(images):,} images have no finite likelihood")
    return {"split": split} | result, (
        f"{len(images):,} images, {draws:,} sample{'s' * (draws > 1)} each: "
        f"{result['bpd']:.4f} bpd, {result['nats']:.2f} nats; elbo {result['elbo']:.4f} nats a dimension"
    )


def _perplexity(
    trained: Trained, args: argparse.Namespace, limit: int | None, ranks: Ranks, console: Console
) -> tuple[dict[str, Any], str]:
    from vdvae_gamma.data.documents import tokens_to_score
    from vdvae_gamma.evaluation.documents import measure_text

    H, checkpoint, draws = trained.H, trained.checkpoint, args.iw_samples or _TEXT_DRAWS
    split, tokens = tokens_to_score(H, checkpoint.vocabulary, args.split, args.heldout, trained.is_unseen())
    console.say(trained.describe())
    watch = partial(console.task_progress, "evaluating")
    result = measure_text(trained.model, tokens.first(limit), draws, ranks, watch)
    layers = zip(*(reversed(result[key]) for key in ("active_units", "units", "kl_nats")), strict=True)
    return {"split": split} | result, "\n".join(
        [
            f"{result['heldout_tokens']:,} tokens of {result['n']:,} documents: "
            f"perplexity {result['perplexity']:.1f}, from the mean of {draws:,} draw{'s' * (draws > 1)}",
            *("layer {}: {} of {} units active, KL {:.2f} nats".format(n, *x) for n, x in enumerate(layers, start=1)),
        ]
    )
