"""A table as Markdown, LaTeX or CSV. Cells may hold users' names, and stay plain text in each."""

import csv
import io
import re
from collections.abc import Callable
from typing import NamedTuple


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]

    def cells(self, escape: Callable[[str], str]) -> list[list[str]]:
        return [[escape(re.sub(r"\s", " ", cell)) for cell in row] for row in [self.headings, *self.rows]]


_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "±": r"$\pm$",
    "β": r"$\beta$",
    "γ": r"$\gamma$",
    "λ": r"$\lambda$",
}


def markdown(table: Table) -> str:
    rows = table.cells(lambda cell: re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", cell))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |\n" for row in rows]
    return f"{table.title}\n\n{''.join(lines)}"


def latex(table: Table) -> str:
    heading, *rows = (
        " & ".join(row) + r" \\" for row in table.cells(lambda cell: cell.translate(str.maketrans(_LATEX)))
    )
    tabular = [rf"\begin{{tabular}}{{{'l' * len(table.headings)}}}", heading, r"\hline", *rows, r"\end{tabular}"]
    return "\n".join([r"\begin{table}", rf"\caption{{{table.title}}}", *tabular, r"\end{table}", ""])


def comma_separated(table: Table) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(table.cells(lambda cell: re.sub(r"^(?= *[=+\-@])", "'", cell)))
    return text.getvalue()


FORMATS = {"markdown": markdown, "latex": latex, "csv": comma_separated}
