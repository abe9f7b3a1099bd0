"""Threads, and the fixed blocks that they share out. No result depends on which thread took a block."""

import itertools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

T = TypeVar("T")


@dataclass(frozen=True)
class Workers:
    count: int = 1
    pool: ThreadPoolExecutor | None = None

    def map(self, work: Callable[[int, int], T], tasks: int) -> list[T]:
        """`work(task, worker)` for every task. One worker's calls never overlap, so it can own a buffer."""
        numbers, results = itertools.count(), {}

        def take_tasks(worker: int) -> None:
            while (task := next(numbers)) < tasks:
                results[task] = work(task, worker)

        others = (
            [self.pool.submit(take_tasks, worker) for worker in range(1, min(self.count, tasks))] if self.pool else []
        )
        try:
            take_tasks(0)
        finally:
            numbers = itertools.count(tasks)  # After Ctrl-C, the others take no more.
            for other in others:
                other.result()
        return [results[task] for task in range(tasks)]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def start_workers(threads: int | None) -> Iterator[Workers]:
    """None means every core. BLAS keeps to one thread, since its sums depend on their number."""
    count = threads or cores()
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(count) as pool:
        yield Workers(count, pool)


def split(rows: int, parts: int) -> list[slice]:
    return [slice(*pair) for pair in itertools.pairwise(np.linspace(0, rows, parts + 1).astype(int).tolist())]
