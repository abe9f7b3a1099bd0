"""Lays out the paper's tables, and the table of our own results that their cells point to."""

from itertools import zip_longest

from vdvae_gamma.tables.formats import Table
from vdvae_gamma.tables.groups import Group, latents_name
from vdvae_gamma.tables.paper import FID_EXTRACTOR, FIDS, LIKELIHOOD_COLUMNS, LIKELIHOODS, PERPLEXITIES

_DIGITS = {"nats": 2, "bpd": 3, "fid": 1, "perplexity": 1}
_ALWAYS_SHOWN = [latents_name("gamma"), latents_name("gamma", heads="paper"), latents_name("gaussian")]


def likelihood_table(groups: list[Group]) -> Table:
    ours = _our_rows(groups, [(column.dataset, column.measure) for column in LIKELIHOOD_COLUMNS])
    quoted = [[name, "the paper", *(_number(value, 2) for value in row)] for name, row in LIKELIHOODS.items()]
    headings = ["model", "source", *(column.heading for column in LIKELIHOOD_COLUMNS)]
    return Table("Table 1: test likelihood; lower is better", headings, ours + quoted)


def fid_table(groups: list[Group]) -> Table:
    quoted = [[name, "the paper", _number(value, 1)] for name, value in FIDS.items()]
    rows = _our_rows(groups, [("cifar10", "fid")]) + quoted
    return Table("Figure 4: FID on CIFAR-10; lower is better", ["model", "source", "FID"], rows)


def perplexity_table(groups: list[Group]) -> Table:
    """No run can follow its protocol, so ours are only among our results."""
    quoted = [[name, "the paper", *map(str, row)] for name, row in PERPLEXITIES.items()]
    headings = ["model", "source", "layers", "20 Newsgroups", "RCV1", "R8"]
    return Table("Table 3: perplexity, on files that are not public; lower is better", headings, quoted)


def runs_table(groups: list[Group]) -> Table:
    headings = ["row", "trained on", "latents", "network", "measure", "mean", "sd", "seeds", "steps", "protocol"]
    rows = []
    for number, group in enumerate(groups, start=1):
        kind, digits = group.kind, _DIGITS[group.kind.measure]
        measure = kind.measure
        if measure == "fid":
            measure = "FID" if kind.protocol.startswith(FID_EXTRACTOR) else "Fréchet distance"
        steps = " to ".join(f"{step:,}" for step in sorted({min(group.steps), max(group.steps)}))
        figures = [_number(group.mean, digits), _number(group.spread, digits), str(len(group.values)), steps]
        rest = [kind.protocol, "yes" if kind.follows_paper else "no", ", ".join(group.runs)]
        rows.append([str(number), kind.trained_on, kind.latents, kind.network, measure, *figures, *rest])
    return Table("Our results: mean and standard deviation over seeds", [*headings, "as in the paper", "runs"], rows)


def _our_rows(groups: list[Group], columns: list[tuple[str, str]]) -> list[list[str]]:
    """A row for each kind of latents, and more where several networks compete for one cell."""
    cells: dict[str, list[list[str]]] = {latents: [[] for _ in columns] for latents in _ALWAYS_SHOWN}
    for number, group in enumerate(groups, start=1):
        kind, digits = group.kind, _DIGITS[group.kind.measure]
        if kind.follows_paper and (column := (kind.trained_on, kind.measure)) in columns:
            spread = "" if group.spread is None else f" ± {_number(group.spread, digits)}"
            row = cells.setdefault(kind.latents, [[] for _ in columns])
            row[columns.index(column)].append(f"{_number(group.mean, digits)}{spread} (row {number})")
    return [
        [latents, "ours", *line]
        for latents, row in cells.items()
        for line in list(zip_longest(*row, fillvalue="")) or [("",) * len(columns)]
    ]


def _number(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"
