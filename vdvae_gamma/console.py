"""Progress for a person: a bar on a terminal, and otherwise a plain line every 30 seconds."""

import sys
import time

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 30


class Console:
    """Only the first rank's console speaks."""

    def __init__(self, speaks: bool = True) -> None:
        self.speaks = speaks
        self._bar: tqdm | None = None
        self._last_line = self._task_started = time.monotonic()

    def say(self, text: str) -> None:
        if self.speaks:
            tqdm.write(text)
            sys.stdout.flush()

    def wants_progress(self) -> bool:
        return sys.stdout.isatty() or time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES

    def progress(self, done: int, total: int, text: str) -> None:
        self._last_line = time.monotonic()
        if not sys.stdout.isatty():
            self.say(text)
        elif self.speaks:
            if self._bar is None:
                layout = "{percentage:3.0f}%|{bar}| {desc}"
                self._bar = tqdm(file=sys.stdout, bar_format=layout, dynamic_ncols=True, leave=False)
            self._bar.n, self._bar.total = done, total
            self._bar.set_description_str(text)

    def task_progress(self, name: str, done: int, total: int) -> None:
        """For a task of equal passes. Call it before each, from `done` = 0."""
        if done == 0:
            self._task_started = time.monotonic()
        elif self.wants_progress():
            left = self.task_seconds() / done * (total - done)
            self.progress(done, total, f"{name}: {done / total:.0%}, {duration(left)} left")

    def task_seconds(self) -> float:
        return time.monotonic() - self._task_started

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.{int(seconds < 10 * length)}f} {unit}"
    return f"{seconds:.0f} s"
