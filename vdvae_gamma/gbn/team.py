"""The MPI ranks that share mini-batches. Unlike `ranks`, this needs no torch."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from vdvae_gamma.errors import UserError, explain
from vdvae_gamma.launcher import current_launch, mpi_world

if TYPE_CHECKING:
    from mpi4py import MPI

T = TypeVar("T")


class _SharedError(UserError):
    """Every rank raises it at once."""


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    world: MPI.Intracomm | None = None

    def gather(self, value: T) -> list[T]:
        return self.world.allgather(value) if self.world else [value]

    def sum_in_place(self, array: np.ndarray) -> None:
        if self.world:
            self.world.Allreduce(array.copy(), array)

    def from_first(self, work: Callable[[], T]) -> T:
        """Only the first rank works, and all get its result or its refusal."""
        if not self.world:
            return work()
        result: Any = None
        try:
            result = None if self.rank else work()
        except (UserError, OSError) as error:
            result = _SharedError(error)
        result = self.world.bcast(result)
        if isinstance(result, _SharedError):
            raise result
        return result


@contextmanager
def join_team() -> Iterator[Team]:
    launch = current_launch()
    if launch.size == 1:
        yield Team()
        return
    if not launch.mpi:
        raise UserError("gbn spreads over ranks under mpiexec, not torchrun")
    world = mpi_world(launch)
    try:
        yield Team(launch.rank, launch.size, world)
    except _SharedError:
        raise
    except BaseException as error:  # The others would wait for this rank for ever.
        print(explain(error, f" on rank {launch.rank}"), file=sys.stderr, flush=True)
        world.Abort(1)
