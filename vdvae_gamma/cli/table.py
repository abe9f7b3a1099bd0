"""Print the paper's tables with the results stored in runs."""

import argparse
from pathlib import Path

from vdvae_gamma.errors import UserError
from vdvae_gamma.files import replacing
from vdvae_gamma.project import Project
from vdvae_gamma.tables.build import fid_table, likelihood_table, perplexity_table, runs_table
from vdvae_gamma.tables.formats import FORMATS
from vdvae_gamma.tables.groups import group_results
from vdvae_gamma.tables.paper import SCORES
from vdvae_gamma.tables.scores import disentanglement_table, scores_table

_TABLES = {
    "1": likelihood_table,
    "2": disentanglement_table,
    "3": perplexity_table,
    "fid": fid_table,
    "runs": runs_table,
    "scores": scores_table,
}
_SUFFIXES = {".md": "markdown", ".tex": "latex", ".csv": "csv"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", type=Path, nargs="*", help="runs, or folders of runs")
    parser.add_argument("--format", type=str.lower, choices=FORMATS, help="[by the ending of --out, else markdown]")
    parser.add_argument("--only", type=str.lower, choices=_TABLES, help="print one table")
    parser.add_argument("--out", type=Path, help="write a .md, .tex or .csv file instead")


def run(args: argparse.Namespace, project: Project) -> None:
    name = args.format or (_SUFFIXES.get(args.out.suffix.lower()) if args.out else "markdown")
    if name is None:
        raise UserError(f"--out must end in .md, .tex or .csv, unless --format is given: {args.out}")
    groups = group_results(args.runs)
    scored, rest = ([each for each in groups if (each.kind.measure in SCORES) == wanted] for wanted in (True, False))
    tables = [
        build(scored if key in ("2", "scores") else rest) for key, build in _TABLES.items() if args.only in (None, key)
    ]
    text = "\n".join(FORMATS[name](table) for table in tables if table.rows or args.only)
    if args.out:
        args.out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(args.out) as partial:
            partial.write_text(text, encoding="utf-8-sig" if name == "csv" else "utf-8")  # Excel needs the mark.
    else:
        print(text, end="")
