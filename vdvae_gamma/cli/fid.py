"""Measure the Fréchet distance of a model's samples, or of saved images, from a reference."""

from __future__ import annotations

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vdvae_gamma.cli.arguments import MODEL_FLAGS, RUN_HELP, add_json, add_presets, add_temperature, positive
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Request, add_flags
from vdvae_gamma.project import Project
from vdvae_gamma.runs import to_json
from vdvae_gamma.tables.paper import FID_EXTRACTOR, FID_SAMPLES

if TYPE_CHECKING:
    from vdvae_gamma.data import Images
    from vdvae_gamma.evaluation.trained import Trained


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN|FOLDER", type=Path, help=f"{RUN_HELP}; or pictures, in a folder or .npy")
    parser.add_argument("--against", metavar="NAME|PATH", help="a data set, folder or .npy [the run's data set]")
    parser.add_argument("--n", type=positive, help=f"how many samples [{FID_SAMPLES:,}], or of the pictures [all]")
    parser.add_argument("--limit", type=positive, metavar="N", help="use only the first N reference images")
    parser.add_argument(
        "--weights", metavar="FILE|timm/NAME", help="the feature extractor's [the standard ones, downloaded once]"
    )
    add_temperature(parser)
    add_presets(parser)
    add_json(parser)
    add_flags(parser, only=[*MODEL_FLAGS, "data_root", "port"])


def run(args: argparse.Namespace, project: Project) -> None:
    source, request = args.run.expanduser(), Request.from_args(args, project.presets)
    if not source.exists():
        raise UserError(f"there is no run, checkpoint or folder at {source}")
    saved = not any(source.glob("*.th")) if source.is_dir() else source.suffix.lower() == ".npy"
    if saved and not args.against:
        raise UserError(f"{source} holds no model, so name a reference with --against")

    from vdvae_gamma.console import Console
    from vdvae_gamma.data.pictures import read_pictures
    from vdvae_gamma.evaluation.extractors import load_extractor
    from vdvae_gamma.evaluation.features import FeatureFitter
    from vdvae_gamma.evaluation.samples import draw_samples
    from vdvae_gamma.evaluation.trained import Trained
    from vdvae_gamma.metrics.frechet import frechet_distance
    from vdvae_gamma.ranks import join

    with join(request.get("device"), request.get("port")) as ranks:
        console = Console(ranks.leads)
        trained = None if saved else Trained.load(source, request, project, ranks.device).of_kind("hierarchy", "single")
        pictures = [read_pictures(source).first(args.n)] if saved else []
        against, reference = _reference(args, trained, request, project)
        n, n_reference = sum(map(len, pictures)) if saved else args.n or FID_SAMPLES, sum(map(len, reference))
        if min(n, n_reference) < 2:
            raise UserError(f"a covariance needs two images or more, and the two sides have {n} and {n_reference}")
        fitter = FeatureFitter(load_extractor(args.weights, ranks.device), ranks, console)

        started, theirs = time.monotonic(), fitter.fit_reference(reference)
        result: dict[str, Any] = {}
        if trained:
            console.say(trained.describe())
            result = trained.facts() | {"temperature": args.temperature}
            ours = fitter.fit(draw_samples(trained.evaluator(ranks, console, "sampling", n), n, args.temperature))
        else:
            ours = fitter.fit_images(pictures, "features")
        console.close()
        distance, extractor = ranks.from_first(lambda: frechet_distance(ours, theirs)), fitter.extractor.name
        result |= {"fid": distance, "extractor": extractor, "n": n, "against": against, "n_reference": n_reference}
        result["seconds"] = time.monotonic() - started

        measure = "FID" if extractor == FID_EXTRACTOR else "Fréchet distance, not comparable with published FID,"
        what = f"samples at temperature {args.temperature:g}" if trained else "pictures"
        console.say(f"{measure} {distance:.2f}: {n:,} {what} against {n_reference:,} of {against}, by {extractor}")
        if args.json:
            console.say(to_json(result))
        if trained and ranks.leads:
            trained.store("fid", result)


def _reference(
    args: argparse.Namespace, trained: Trained | None, request: Request, project: Project
) -> tuple[str, list[Images]]:
    """A name for the reference, and its images. A data set gives all that it does not keep for testing."""
    from vdvae_gamma.data import DATASETS, read_dataset
    from vdvae_gamma.data.pictures import read_pictures

    name: str = trained.H.dataset if trained and not args.against else args.against
    if args.against and name not in DATASETS and (path := Path(name).expanduser()).exists():
        return f"./{path.resolve().name}", [read_pictures(path).first(args.limit)]  # Never a data set's name.
    if trained:
        train, valid, _ = project.set_up_data(replace(trained.H, dataset=name))
    else:
        train, valid, _ = read_dataset(name, request.get("data_root"))
    return name, [train.first(args.limit), valid.first(args.limit and max(0, args.limit - len(train)))]
