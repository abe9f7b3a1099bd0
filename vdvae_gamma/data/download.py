"""Fetch a public file once, whichever rank asks first, and keep it only if its checksum matches."""

import hashlib
import shutil
import sys
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from tqdm import tqdm

from vdvae_gamma.errors import UserError, first_line
from vdvae_gamma.files import replacing


class Download(NamedTuple):
    url: str
    algorithm: str  # One of hashlib's, or "git" for the id of a file in a repository.
    digest: str

    def to(self, path: Path, alternative: str = "set --data_root") -> Path:
        with preparing(path):
            if not path.exists():
                with replacing(path) as partial:
                    self._fetch(partial, f"Save {self.url} as {path.resolve()}, or {alternative}")
        return path

    def _fetch(self, path: Path, remedy: str) -> None:
        print(f"downloading {self.url}", file=sys.stderr, flush=True)
        try:
            with (
                urllib.request.urlopen(self.url, timeout=30) as response,
                path.open("wb") as file,
                tqdm.wrapattr(file, "write", total=response.length, disable=None, leave=False) as counted,
            ):
                shutil.copyfileobj(response, counted)
        except (OSError, HTTPException) as error:
            raise UserError(f"the download failed ({first_line(error)}). {remedy}") from error
        if self._digest_of(path) != self.digest:
            raise UserError(f"the download has the wrong checksum: it was cut short, or is a web page. {remedy}")

    def _digest_of(self, path: Path) -> str:
        git = self.algorithm == "git"
        start = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if git else hashlib.new(self.algorithm)
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: start).hexdigest()


def preparing(path: Path) -> FileLock:
    """The lock under which one process makes `path` while the others wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"))
