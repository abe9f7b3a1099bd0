"""Collects stored results into groups that differ only by seed."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from vdvae_gamma.errors import reading
from vdvae_gamma.runs import Run, find_runs
from vdvae_gamma.tables.paper import (
    DISENTANGLEMENT,
    FID_EXTRACTOR,
    FID_SAMPLES,
    LIKELIHOOD_COLUMNS,
    SCORE_POINTS,
    SCORE_STEPS,
    SCORES,
)

Result = dict[str, Any]


class Kind(NamedTuple):
    """What the results of a group share."""

    trained_on: str
    measure: str
    protocol: str
    follows_paper: bool
    latents: str
    network: str
    recipe: str
    step: int  # 0 where seeds of one recipe end at different steps: the best validated, or a timed run's last.


@dataclass(frozen=True)
class Group:
    kind: Kind
    values: list[float]
    steps: list[int]
    runs: list[str]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)

    @property
    def spread(self) -> float | None:
        return statistics.stdev(self.values) if len(self.values) > 1 else None


def latents_name(latent: str, posterior: str = "weibull", heads: str = "default") -> str:
    if latent == "gaussian":
        return "Gaussian"
    return f"gamma, {'Weibull' if posterior == 'weibull' else 'gamma'} posterior, {heads} heads"


def group_results(paths: Iterable[Path]) -> list[Group]:
    """A run counts with its last result under each protocol, and a seed counts once."""
    by_kind: dict[Kind, dict[int, tuple[float, int, str]]] = defaultdict(dict)
    for run in map(Run, find_runs(paths)):
        with reading(run.results_path, "stored results"):
            results = [(kind, result) for result in run.results() if result["recipe"] for kind in _kinds(result)]
            for kind, result in {(kind.measure, kind.protocol): (kind, result) for kind, result in results}.values():
                by_kind[kind][result["training_seed"]] = float(result[kind.measure]), result["step"], run.folder.name
    return [Group(kind, *map(list, zip(*seeds.values(), strict=True))) for kind, seeds in sorted(by_kind.items())]


def _kinds(result: Result) -> list[Kind]:
    """One for each figure of the result."""
    usual = _perplexity if "perplexity" in result else _likelihood
    measure, protocol, follows_paper = {"fid": _fid, "disentangle": _scores}.get(result["command"], usual)(result)
    latents = latents_name(result["latent"], result["posterior"], result["heads"])
    if result["weights"] == "training weights":
        protocol += ", training weights"
    network = f"{result['layers']} layers, {result['parameters']:,} parameters"
    if measure == "perplexity":
        network += f", {result['decoder']} decoder"
    if result.get("model") == "single":
        network = _method(result)
    step = 0 if result["validated"] or result["timed"] else result["step"]
    kind = Kind(result["trained_on"], measure, protocol, follows_paper, latents, network, result["recipe"], step)
    return [kind._replace(measure=score) for score in SCORES] if measure in SCORES else [kind]


def _method(result: Result) -> str:
    strength, beta = result["strength"], result["kl_weight"]
    name = {
        "none": "VAE" if beta == 1 else "β-VAE",
        "factor": f"FactorVAE, γ = {strength:g}",
        "tc": f"β-TCVAE, β = {strength + 1:g}",
        "dip_i": f"DIP-VAE-I, λ = {strength:g}",
        "dip_ii": f"DIP-VAE-II, λ = {strength:g}",
    }[result["regulariser"]]
    return name + f", KL weight {beta:g}" * (beta != 1)


def _scores(result: Result) -> tuple[str, str, bool]:
    single = result["model"] == "single"
    protocol = f"{result['dataset']}, n = {result['n']:,}" + f", layer {result['layer']}" * (not single)
    taken = single, result["n"], result["step"], result["dataset"]
    fair = taken == (True, SCORE_POINTS, SCORE_STEPS, result["trained_on"]) and result["dataset"] in DISENTANGLEMENT
    return "mig", protocol, fair


def _likelihood(result: Result) -> tuple[str, str, bool]:
    measure, full_depth = "nats" if result["bits"] == 1 else "bpd", result["bits"] in (1, 8)
    protocol = f"{result['dataset']} {result['split']}, n = {result['n']:,}, K = {result['iw_samples']:,}"
    taken = result["dataset"], measure, result["n"], result["iw_samples"]
    fair = result["split"] == "test" and result["dataset"] == result["trained_on"] and full_depth
    protocol += "" if full_depth else f", {result['bits']} bits"
    return measure, protocol, fair and taken in [column[1:] for column in LIKELIHOOD_COLUMNS]


def _perplexity(result: Result) -> tuple[str, str, bool]:
    tokens = f"{result['heldout_tokens']:,} tokens"
    return "perplexity", f"{result['dataset']} {result['split']}, {tokens}, {result['draws']:,} draws", False


def _fid(result: Result) -> tuple[str, str, bool]:
    protocol = (
        f"{result['extractor']}, n = {result['n']:,}, t = {result['temperature']:g}, "
        f"against {result['n_reference']:,} of {result['against']}"
    )
    taken = [result[key] for key in ("extractor", "n", "n_reference", "temperature", "trained_on", "against")]
    return "fid", protocol, taken == [FID_EXTRACTOR, FID_SAMPLES, FID_SAMPLES, 1, "cifar10", "cifar10"]
