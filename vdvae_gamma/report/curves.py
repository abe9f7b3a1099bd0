"""Which curves a log has."""

from typing import Any

Record = dict[str, Any]

_SCALARS = {
    "train_loss": {
        "elbo": "training loss",
        "distortion": "distortion",
        "rate": "rate",
        "grad_norm": "largest gradient norm",
        "skipped_updates": "skipped steps",
        "lr": "learning rate",
        "penalty": "regulariser",
    },
    "eval_loss": {"elbo": "validation loss", "perplexity": "validation perplexity"},
}
_BY_LAYER = {
    "train_loss": {"kl_nats": "KL by layer"},
    "eval_loss": {"active_units": "active units by layer", "near_zero": "values near zero by layer"},
}
TITLES = [title for table in (_SCALARS, _BY_LAYER) for titles in table.values() for title in titles.values()]


def points(record: Record) -> dict[str, Any]:
    """A record's value on each curve that it belongs to: a number, or one for each layer from the top."""
    titles = _SCALARS.get(record.get("type", ""), {}) | _BY_LAYER.get(record.get("type", ""), {})
    return {title: record[key] for key, title in titles.items() if key in record}


def standing(log: list[Record]) -> list[Record]:
    """The records with curves, without the steps that a later resume went back on."""
    kept: list[Record] = []
    for record in log:
        if record.get("type") == "start":
            kept = [each for each in kept if each["step"] <= record["step"]]
        elif points(record):
            kept.append(record)
    return kept
