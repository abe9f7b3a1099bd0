"""Table 2, and our scores of disentanglement under any protocol."""

from collections import defaultdict

from vdvae_gamma.tables.formats import Table
from vdvae_gamma.tables.groups import Group, Kind
from vdvae_gamma.tables.paper import DISENTANGLEMENT, SCORES

_IN_THE_PAPER = list(SCORES)[:7]


def disentanglement_table(groups: list[Group]) -> Table:
    rows, ours = [], _by_run(groups)
    for dataset, quoted in DISENTANGLEMENT.items():
        for number, (kind, scores) in enumerate(ours.items(), start=1):
            if kind.follows_paper and kind.trained_on == dataset:
                model = f"{kind.network}; {kind.latents}"
                rows.append([dataset, model, f"ours (row {number})", *(_cell(scores[key]) for key in _IN_THE_PAPER)])
        rows += [[dataset, name, "the paper", *(f"{value:.3f}" for value in row)] for name, row in quoted.items()]
    headings = ["data", "model", "source", *(SCORES[key][0] for key in _IN_THE_PAPER)]
    return Table("Table 2: disentanglement; higher is better", headings, rows)


def scores_table(groups: list[Group]) -> Table:
    rows = []
    for number, (kind, scores) in enumerate(_by_run(groups).items(), start=1):
        runs = scores["mig"]
        model = [
            str(number),
            kind.trained_on,
            kind.latents,
            kind.network,
            str(len(runs.values)),
            f"{max(runs.steps):,}",
        ]
        rest = [kind.protocol, "yes" if kind.follows_paper else "no", ", ".join(runs.runs)]
        rows.append([*model, *(_cell(scores[key]) for key in SCORES), *rest])
    headings = ["row", "trained on", "latents", "model", "seeds", "steps", *(name for name, _ in SCORES.values())]
    title = "Our scores of disentanglement: mean ± standard deviation over seeds"
    return Table(title, [*headings, "protocol", "as in the paper", "runs"], rows)


def _by_run(groups: list[Group]) -> dict[Kind, dict[str, Group]]:
    found: dict[Kind, dict[str, Group]] = defaultdict(dict)
    for group in groups:
        found[group.kind._replace(measure="")][group.kind.measure] = group
    return found


def _cell(group: Group) -> str:
    digits = SCORES[group.kind.measure][1] + (group.kind.measure == "active_units" and group.spread is not None)
    return f"{group.mean:.{digits}f}" + ("" if group.spread is None else f" ± {group.spread:.{digits}f}")
