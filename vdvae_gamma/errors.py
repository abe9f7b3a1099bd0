"""The failures that users see as one line instead of a traceback."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class UserError(ValueError):
    """Something the user can put right. The message says what, and how."""


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Blame the file for whatever a library raises while parsing it."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        raise UserError(f"cannot read {path} as {kind}: {first_line(error)}") from error


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def explain(error: BaseException, where: str = "") -> str:
    """One line for what the user or the machine caused, and a traceback for a fault in the code."""
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, UserError | OSError):
        return f"error{where}: {error}"
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in ("out of memory", "can't allocate")):
        return f"error{where}: out of memory. With train, try --recompute, or a smaller --micro_batch or --n_batch"
    return f"{''.join(traceback.format_exception(error))}error{where}: {first_line(error)}"
