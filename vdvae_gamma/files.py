"""Users' folders and archives, and writes that leave either the old file or the whole new one."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vdvae_gamma.errors import UserError

MAX_FILE_BYTES = 2**30  # Of one picture or document, unpacked.
_FREE_EXPANSION_BYTES, _MOST_EXPANSION = 2**31, 200  # dSprites, which is mostly black, grows 115-fold.
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin"}


@contextmanager
def replacing(path: Path, keep_old_as: Path | None = None) -> Iterator[Path]:
    """Give a temporary path to write, and move it into place once it is safely on disk.

    The temporary name is fixed, so a killed writer's leftovers are reused. Writers hold a lock.
    """
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if keep_old_as and path.exists():
            path.replace(keep_old_as)
        partial.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def is_clutter(name: str) -> bool:
    return (name.startswith(".") and name != ".") or name.lower() in _SYSTEM_FILES


def files_below(folder: Path, above: tuple[Path, ...] = ()) -> list[str]:
    """Relative paths in sorted order, without hidden and system files or our own runs. Links are followed once."""
    found, above = [], (*above, folder.resolve())
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_clutter(entry.name):
            continue
        if not entry.is_dir():
            found.append(entry.name)
        elif Path(entry).resolve() not in above and not all(Path(entry, x).exists() for x in ("run.json", "log.jsonl")):
            found += [f"{entry.name}/{name}" for name in files_below(Path(entry), above)]
    return found


def open_archive(path: Path) -> zipfile.ZipFile:
    """A zip or .npz. Python unpacks no more than it declares."""
    archive = zipfile.ZipFile(path)
    size = sum(member.file_size for member in archive.infolist())
    if size > max(_FREE_EXPANSION_BYTES, _MOST_EXPANSION * path.stat().st_size):
        archive.close()
        raise UserError(
            f"{path} unpacks to {size / 2**30:,.1f} GiB, and past 2 GiB an archive may grow only "
            f"{_MOST_EXPANSION}-fold: unpack it yourself if you trust it"
        )
    return archive
