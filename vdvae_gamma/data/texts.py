"""Documents as text: a folder, lines, or a column. Each reader streams, and can be run twice."""

import csv
import gzip
import json
import re
import sysconfig
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

from vdvae_gamma.errors import UserError, reading
from vdvae_gamma.files import files_below

_USUAL_COLUMNS = ("text", "body", "content", "document", "abstract")
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 20
_NOT_TEXT = {".xlsx", ".xls", ".ods", ".numbers", ".docx", ".doc", ".rtf", ".pdf", ".parquet", ".zip"}
_MOST_CHARACTERS = 2**26  # Of a line. A gzipped one may be endless.


def open_text(path: Path, encoding: str, newline: str | None = None) -> TextIO:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=encoding, newline=newline)


def lines(path: Path, encoding: str, newline: str | None = None) -> Iterator[str]:
    if path.suffix.lower() in _NOT_TEXT:
        raise UserError(f"{path} is not plain text: unpack it, or save it as CSV or text in UTF-8")
    with reading(path, f"{encoding} text (see --encoding)"), open_text(path, encoding, newline) as file:
        while line := file.readline(_MOST_CHARACTERS):
            if len(line) == _MOST_CHARACTERS:
                raise UserError(f"a line of {path} reaches the limit of {_MOST_CHARACTERS:,} characters")
            if "\0" in line:
                raise ValueError("it has zero bytes, as UTF-16 and binary files do")
            yield line


def from_folder(folder: Path, encoding: str) -> Iterator[str]:
    """Every file in and below it, in sorted order, but for hidden and system files."""
    return ("".join(lines(folder / name, encoding)) for name in files_below(folder))


def from_lines(path: Path, encoding: str) -> Iterator[str]:
    """If the lines are `label<TAB>text`, the labels are left out."""
    start = [line for line in islice(lines(path, encoding), 1000) if line.strip()]
    labelled = all(re.match(r"\S+\t", line) for line in start)
    return (line.split("\t", 1)[-1] if labelled else line for line in lines(path, encoding))


def from_json_lines(path: Path, encoding: str, column: str | None) -> Iterator[str]:
    for number, line in enumerate(lines(path, encoding), start=1):
        if line.strip():
            with reading(path, f"JSON Lines, at line {number}"):
                record = {key.strip().lower(): value for key, value in json.loads(line).items()}
            column = column or _usual_column(list(record)) or (next(iter(record)) if len(record) == 1 else None)
            if column is None or not isinstance(text := record.get(column.lower(), 0), str | None):
                raise UserError(f"line {number} of {path} has {', '.join(record)}: name a text field with --column")
            yield text or ""


def from_table(path: Path, encoding: str, column: str | None) -> Iterator[str]:
    """Rows without any cell filled are left out. A row that lacks only its text is an empty document."""
    csv.field_size_limit(2**31 - 1)
    skipped, separator, header, index = _find_header(path, encoding, column)
    with reading(path, "a table"):
        rows = csv.reader(islice(lines(path, encoding, newline=""), skipped, None), delimiter=separator, strict=True)
        for row in rows:
            if any(row[len(header) :]):
                raise UserError(
                    f"line {skipped + rows.line_num} of {path} has more cells than its header: is a quote missing?"
                )
            if any(cell.strip() for cell in row):
                yield "".join(row[index : index + 1])


def _find_header(path: Path, encoding: str, column: str | None) -> tuple[int, str, list[str], int]:
    """The lines up to and including the header, its separator, its cells, and which of them holds the text."""
    start = list(islice(lines(path, encoding), _MOST_TITLE_LINES))
    for number, line in enumerate(start, start=1):
        splits = [(next(csv.reader([line], delimiter=separator)), separator) for separator in _SEPARATORS]
        for cells, separator in sorted(splits, key=lambda pair: -len(pair[0])):
            names = [cell.strip().lower() for cell in cells]
            if (name := column.lower() if column else _usual_column(names)) in names:
                if names.count(name) > 1:
                    raise UserError(f"{path} has several columns called {name}")
                # A single column needs no quotes around its separators, so then there is none.
                return number, separator if len(names) > 1 else "\0", names, names.index(name)
    wanted = f"a column called {column}" if column else "a text column, which --column names"
    raise UserError(f"{path} has no header with {wanted}; it starts {''.join(start).strip()[:80]!r}")


def _usual_column(names: list[str]) -> str | None:
    return next((name for name in _USUAL_COLUMNS if name in names), None)


def docstrings() -> Iterator[str]:
    """The longer docstrings of Python's standard library, as real text that needs no download."""
    root = Path(sysconfig.get_path("stdlib"))
    for path in sorted([*root.glob("*.py"), *root.glob("*/*.py")]):
        if path.parent.name not in ("test", "site-packages", "dist-packages"):
            found = re.findall(r':\n\s+r?"""(.*?)"""', path.read_text("utf-8", "replace"), re.DOTALL)
            yield from (text for text in found if len(text.split()) >= 30 and ">>>" not in text)
