"""A loaded model's outputs as files. Images and codes are written as they come."""

import math
import shutil
import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from vdvae_gamma.errors import UserError
from vdvae_gamma.figures.images import Batches, writer_for
from vdvae_gamma.files import replacing
from vdvae_gamma.tables.formats import Table, comma_separated
from vdvae_gamma.use.base import Codes, Inputs, Loaded


def output_for(model: Loaded, path: Path | None, stem: str) -> tuple[Path, Callable[[Batches, int], None]]:
    """Where decoded batches go, and what writes them, given their total length."""
    text = model.H.model == "text"
    path = path or Path(f"{stem}.{'txt' if text else 'png'}")
    if not text:
        return path, writer_for(path)
    if path.suffix.lower() != ".txt":
        raise UserError(f"a text model's documents go to a .txt, not to {path}")
    from vdvae_gamma.figures.topics import write_documents

    path.parent.mkdir(parents=True, exist_ok=True)
    return path, lambda batches, n: write_documents(path, chain.from_iterable(batches), model.vocabulary)


def write_codes(path: Path, names: list[str], numbers: Sequence[int], batches: Iterable[Codes]) -> None:
    """An .npz takes one array at a time, so each layer waits in a temporary file."""
    with replacing(path) as partial, ExitStack() as files:
        waiting = [files.enter_context(TemporaryFile(dir=path.parent)) for _ in numbers]
        for codes in batches:
            for file, code in zip(waiting, codes, strict=True):
                file.write(code.astype("<f4").tobytes())
        archive = files.enter_context(zipfile.ZipFile(partial, "w"))
        with archive.open("names.npy", "w", force_zip64=True) as member:
            np.save(member, names)
        for number, file, code in zip(numbers, waiting, codes, strict=True):
            with archive.open(f"layer{number}.npy", "w", force_zip64=True) as member:
                header = {"descr": "<f4", "fortran_order": False, "shape": (len(names), *code.shape[1:])}
                np.lib.format.write_array_header_1_0(member, header)
                file.seek(0)
                shutil.copyfileobj(file, member)


def write_likelihoods(path: Path, model: Loaded, inputs: Inputs, nats: np.ndarray) -> None:
    """`nats` is the negative bound, so outliers have large numbers."""
    columns = {"name": inputs.names, "nats": [f"{each:.3f}" for each in nats]}
    if model.H.model == "text":
        tokens = inputs.examples.sum(1)
        columns["tokens"] = [f"{each:.0f}" for each in tokens]
        columns["nats_per_token"] = [f"{each / n:.4f}" if n else "" for each, n in zip(nats, tokens, strict=True)]
    else:
        columns["bpd"] = [f"{each:.4f}" for each in nats / (model.model.dimensions * math.log(2))]
    table = Table("", list(columns), list(map(list, zip(*columns.values(), strict=True))))
    with replacing(path) as partial:
        partial.write_text(comma_separated(table), encoding="utf-8-sig", errors="backslashreplace")
