"""One page that needs no network. Everything from the runs goes in as JSON, which the page sets only as text."""

import base64
import json
import re
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vdvae_gamma.data.decoding import open_picture
from vdvae_gamma.errors import UserError, reading
from vdvae_gamma.figures.images import grid_rows
from vdvae_gamma.report.curves import TITLES, Record, points, standing
from vdvae_gamma.runs import Run, read_log

_MOST_POINTS, _MOST_MOMENTS, _WIDEST_GRID = 400, 16, 1024
_SEARCHED_WORDS, _BRANCHES = 30, 8


def page(folders: list[Path]) -> str:
    names = [folder.name for folder in folders]
    runs = [{"name": f.name if names.count(f.name) == 1 else "/".join(f.parts[-2:]), **_describe(f)} for f in folders]
    data = json.dumps({"titles": TITLES, "runs": runs}, allow_nan=False).replace("<", "\\u003c")
    return files(__package__).joinpath("page.html").read_text("utf-8").replace("/*DATA*/", data)


def _describe(folder: Path) -> dict[str, Any]:
    if not Run(folder).is_ours():
        return {"facts": {}, "curves": {}, "notes": [], "moments": [], "topics": _topics(folder)}
    log = read_log(folder / "log.jsonl") if (folder / "log.jsonl").exists() else []
    with reading(folder / "log.jsonl", "a run's log"):
        settings = {record["key"]: record["value"] for record in log if record["type"] == "hparam"}
        records, curves = standing(log), dict[str, list[Any]]()
        for record in records:
            for title, value in points(record).items():
                curves.setdefault(title, []).append([record["step"], value])
        facts = {"step": records[-1]["step"] if records else 0, "last logged": log[-1]["time"] if log else ""}
        described = {
            "facts": facts | settings,
            "curves": {title: _thinned(curve, title) for title, curve in curves.items()},
            "notes": _notes(records, settings),
        }
    try:
        topics = _topics(folder) if settings.get("model") == "text" and records else None
    except UserError:  # No update has been saved yet.
        topics = None
    return described | {
        "moments": _moments(folder, _rows(settings, len(records[-1]["kl_nats"]))) if records else [],
        "topics": topics,
    }


def _thinned(curve: list[Any], title: str) -> list[Any]:
    """Keeps every skipped step in a running total, and the worst gradient norms."""
    if title == "skipped steps":
        curve = [[step, int(total)] for (step, _), total in zip(curve, np.cumsum([n for _, n in curve]), strict=True)]
    size = -(-len(curve) // _MOST_POINTS)
    parts = [curve[start : start + size] for start in range(0, len(curve), size)]
    return [max(part, key=lambda point: point[1] or 0) if "norm" in title else part[-1] for part in parts]


def _notes(records: list[Record], settings: Record) -> list[str]:
    """The usual reasons why a run is not learning."""
    train, valid = ([each for each in records if each["type"] == kind] for kind in ("train_loss", "eval_loss"))
    notes = []
    if train:
        last, steps = train[-1], train[-1]["step"] - (train[-2]["step"] if len(train) > 1 else 0)
        if last["non_finite_steps"]:
            notes.append(f"{last['non_finite_steps']:,} of the last {steps:,} steps were not finite: lower --lr.")
        elif last["skipped_updates"] > 0.05 * steps:
            notes.append(
                f"{last['skipped_updates']:,} of the last {steps:,} steps were skipped, at gradient norms up to "
                f"{last['grad_norm']:.3g}: lower --lr, or raise --skip_threshold from {settings['skip_threshold']:g}."
            )
    if valid:
        last, key = valid[-1], "perplexity" if "perplexity" in valid[-1] else "elbo"
        if idle := last["active_units"].count(0):
            notes.append(
                f"{idle} of {len(last['units'])} layers have no active unit: try --kl_warmup, or fewer layers."
            )
        best = min(valid, key=lambda record: record[key] or np.inf)
        if best[key] and last[key] and last[key] > 1.01 * best[key]:
            notes.append(f"Validation was best at step {best['step']:,}, and has worsened since.")
    return notes


def _rows(settings: Record, layers: int) -> list[str]:
    """What each row of a training grid shows."""
    depths, temperatures = grid_rows(
        layers, settings["num_variables_visualize"], settings["num_temperatures_visualize"]
    )
    return ["data", *(f"from {n} of {layers} layers" for n in depths), *(f"samples at {t:g}" for t in temperatures)]


def _moments(folder: Path, rows: list[str]) -> list[dict[str, Any]]:
    """Some of the samples that training wrote, with the first and the last."""
    named = (re.fullmatch(r"samples-(\d+)\.(png|txt)", path.name) for path in folder.iterdir())
    found = sorted((int(match[1]), folder / match[0]) for match in named if match)
    chosen = np.unique(np.linspace(0, len(found) - 1, min(len(found), _MOST_MOMENTS)).round().astype(int))
    return [{"step": found[index][0], **_sample(found[index][1], rows)} for index in chosen]


def _sample(path: Path, rows: list[str]) -> dict[str, Any]:
    with reading(path, "samples"):
        if path.suffix == ".txt":
            return {"text": path.read_text("utf-8")}
        with open_picture(path) as grid:
            grid.thumbnail((_WIDEST_GRID, 4 * _WIDEST_GRID))
            return {"picture": _inline(grid), "rows": rows}


def _inline(picture: Image.Image) -> str:
    picture.save(content := BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def _topics(folder: Path) -> list[list[dict[str, Any]]]:
    """Each layer's units by rank, from the topics up. A child is [its layer, its rank, the link's weight]."""
    from vdvae_gamma.evaluation.topics import load_topics
    from vdvae_gamma.figures.topics import top_words, word_names

    network, vocabulary, image_shape = load_topics(folder)
    names, layers = word_names(vocabulary, len(network.phi[0])), []
    for layer, weights in enumerate(network.weights):
        below, units = network.below(layer), []
        ranks = np.argsort(network.ranking(below)) if layer else np.arange(0)
        for unit in network.ranking(layer):
            rates, links = network.topics[layer][unit], network.links(layer, [int(unit)], 1, _BRANCHES)
            children = [[below, int(ranks[child]), round(weight, 3)] for at, _, child, weight in links if at == layer]
            units.append({"share": round(float(weights[unit] / weights.sum()), 4), "children": children})
            if image_shape:
                pixels = (255 * rates / rates.max()).astype(np.uint8).reshape(*image_shape[:2], -1)
                units[-1] |= {"words": [], "picture": _inline(Image.fromarray(pixels.squeeze()))}
            else:
                units[-1]["words"] = top_words(rates, names, _SEARCHED_WORDS)
        layers.append(units)
    return layers
