"""Timing for benchmarks that compare work on one core."""

import time


def timed(work, *arguments):
    """Its result, and its CPU seconds."""
    started = time.process_time()
    return work(*arguments), time.process_time() - started
