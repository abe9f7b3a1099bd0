"""Lets Ctrl-C and SIGTERM end a run between steps, so that it can be saved whole."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def noting_signals(received: list[int]) -> Iterator[None]:
    """Within the block, those signals are only added to the list."""
    before = {
        each: signal.signal(each, lambda number, _: received.append(number)) for each in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
