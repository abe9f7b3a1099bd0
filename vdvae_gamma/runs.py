"""A run's folder: who may write there, its logs and its stored results."""

import itertools
import json
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from vdvae_gamma.errors import UserError, reading
from vdvae_gamma.files import replacing
from vdvae_gamma.hps import Request

FORMAT_VERSION = 1  # Of run.json, the logs beside it, and each line of results.jsonl.


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.listener: Callable[[dict[str, Any]], None] = lambda record: None  # Also gets what is logged.

    @classmethod
    @contextmanager
    def created(cls, folder: Path) -> Iterator[Self]:
        """Hold `folder`, or its first free numbered sibling if it has a run in it."""
        if folder.name in ("", ".."):
            folder = folder.resolve()
        for number in itertools.count():
            run = cls(folder.with_name(f"{folder.name}-{number}") if number else folder)
            if run._is_free():
                with run._try_lock() as held:
                    if held and run._is_free():  # Another job may have come and gone since the first look.
                        yield run
                        return

    @contextmanager
    def locked(self) -> Iterator[Self]:
        with self._try_lock() as held:
            if not held:
                raise UserError(f"another job is training in {self.folder}")
            yield self

    @contextmanager
    def _try_lock(self) -> Iterator[bool]:
        from filelock import FileLock, Timeout  # It loads asyncio, which `--help` can do without.

        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / ".lock")  # The system frees it when its holder dies.
        with suppress(Timeout):
            lock.acquire(timeout=0)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def _is_free(self) -> bool:
        return not any(
            any(self.folder.glob(pattern)) for pattern in ("run.json", "log.*", "*.th", "*.npz", "samples-*")
        )

    def is_ours(self) -> bool:
        return (self.folder / "run.json").exists()

    def checkpoint(self, name: str) -> Path:
        """The file that holds all that resuming needs."""
        return self.folder / f"{name}-model.th"

    def shared(self, name: str) -> Path:
        """The small file with the averaged weights."""
        return self.folder / f"{name}-model-ema.th"

    def resume_point(self) -> Path | None:
        # A kill can fall after `latest` became `healthy` and before the new `latest` is in place.
        return next((path for path in map(self.checkpoint, ("latest", "healthy")) if path.exists()), None)

    def remember_data_root(self, data_root: str) -> None:
        """Kept here and not in checkpoints, which travel to other people's machines."""
        with replacing(self.folder / "run.json") as path:
            path.write_text(
                json.dumps({"version": FORMAT_VERSION, "data_root": str(Path(data_root).expanduser().resolve())})
            )

    def data_root(self) -> str | None:
        """Where the run found its data, if that folder is still there."""
        if not self.is_ours():
            return None
        path = self.folder / "run.json"
        with reading(path, "a run's description"):
            data_root = json.loads(path.read_bytes())["data_root"]
            return data_root if Path(data_root).is_dir() else None

    def log(self, **record: Any) -> None:
        """Add a line to log.jsonl, and its twin to log.txt."""
        record = {"time": time.ctime(), **record}
        self._append("log.jsonl", to_json(record))
        self._append("log.txt", ", ".join(f"{key}: {_short(value)}" for key, value in record.items()))
        self.listener(record)

    def store_result(self, **result: Any) -> None:
        self._append(self.results_path.name, to_json({"version": FORMAT_VERSION, "time": time.ctime(), **result}))

    def results(self) -> list[dict[str, Any]]:
        results = read_log(self.results_path) if self.results_path.exists() else []
        if any(result["version"] > FORMAT_VERSION for result in results):
            raise UserError(f"{self.results_path} has a newer format: upgrade vdvae-gamma to read it")
        return results

    @property
    def results_path(self) -> Path:
        return self.folder / "results.jsonl"

    def _append(self, name: str, line: str) -> None:
        """A line that a full disk cuts short is taken back."""
        path, content = self.folder / name, (line + "\n").encode(errors="backslashreplace")
        with path.open("ab", buffering=0) as file:
            end = file.tell()
            try:
                while content:
                    content = content[file.write(content) :]
            except OSError as error:
                file.truncate(end)
                raise OSError(f"cannot write {path}: {error.strerror}") from error


def find_runs(paths: Iterable[Path], markers: tuple[str, ...] = ("run.json",)) -> list[Path]:
    """A path is a run, one of its files, or a folder with runs below it. A run has one of the `markers`."""
    folders: list[Path] = []
    for path in map(Path.expanduser, paths):
        files = (file for name in markers for file in (path.parent.glob(name) if path.is_file() else path.rglob(name)))
        if not (found := sorted(file.parent for file in files)):
            raise UserError(f"there is no run at {path}")
        folders += found
    return list(dict.fromkeys(folder.resolve() for folder in folders))


def folder_for(request: Request) -> Path:
    return Path(request.get("save_dir"), request.get("desc")).expanduser()


def read_log(path: Path) -> list[dict[str, Any]]:
    """The records of a log.jsonl, ours or VDVAE's, but for a last one that is still being written."""
    with reading(path, "a log with one JSON object a line"):
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        if lines[-1].startswith("{") and not lines[-1].rstrip().endswith("}"):
            lines.pop()
        return [dict(json.loads(line)) for line in lines if line.strip()]


def to_json(record: dict[str, Any]) -> str:
    """Strict JSON, in which a non-finite number is null."""

    def strict(value: Any) -> Any:
        if isinstance(value, list):
            return [strict(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps({key: strict(value) for key, value in record.items()})


def _short(value: Any) -> str:
    if isinstance(value, list):
        return f"[{' '.join(map(_short, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
