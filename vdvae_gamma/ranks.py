"""The ranks of a job: their devices, what they tell each other, and how they end together.

Small decisions always travel over Gloo, on the host, so that they never wait for a GPU. Gradients
travel over NCCL when each rank has a card of its own.
"""

import json
import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NoReturn, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from vdvae_gamma.errors import UserError, explain
from vdvae_gamma.launcher import Launch, choose_network, current_launch, meet_over_mpi, whereabouts
from vdvae_gamma.memory import reuse_freed_memory

T = TypeVar("T")

_PATIENCE = timedelta(hours=6)  # One rank may be downloading. A dead rank is noticed at once regardless.
_SECONDS_TO_END_IN_ORDER = 5


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    on_this_host: int = 1
    gradient_group: Any = None  # None when there is nobody to exchange with.

    @property
    def leads(self) -> bool:
        """Whether this rank prints and writes for the job."""
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def from_first(self, work: Callable[[], T]) -> T:
        """Only the first rank works, and all get its result."""
        result: Any = self.gather(work() if self.leads else None)[0]
        return result

    def any(self, *flags: bool) -> list[bool]:
        """For each flag, whether some rank raised it."""
        return [bool(total) for total in self.sum(torch.tensor(flags, dtype=torch.int32)).tolist()]

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum over ranks, on the host."""
        total = tensor.to("cpu", copy=True)
        if self.size > 1:
            dist.all_reduce(total)
        return total

    def mean(self, value: float) -> float:
        return self.sum(torch.tensor(value, dtype=torch.float64)).item() / self.size

    def start_sum(self, gradients: Tensor) -> Any:
        """Begin summing in place. Call `wait()` on the result before reading."""
        return dist.all_reduce(gradients, group=self.gradient_group, async_op=True)

    def describe(self) -> str:
        threads = torch.get_num_threads()
        where = f"the CPU, {threads} thread{'s' * (threads > 1)}{' each' * (self.size > 1)}"
        if self.device.type == "cuda":
            where = torch.cuda.get_device_name(self.device)
        if self.gradient_group is None:
            return f"1 rank on {where}"
        return f"{self.size} ranks over {dist.get_backend(self.gradient_group).upper()} on {where}"


@contextmanager
def join(device: str = "auto", port: int = 0) -> Iterator[Ranks]:
    """Join the job that launched this process. With several ranks, leaving the block ends the process.

    A failure inside ends every rank, with one message.
    """
    launch = current_launch()
    if launch.size == 1:
        yield Ranks(device=_claim_device(device, 0))
        return
    store: dist.Store
    if launch.mpi:
        host, port, listener = meet_over_mpi(launch, port)
        descriptor = listener.detach() if listener else None
        store = dist.TCPStore(host, port, launch.size, launch.rank == 0, master_listen_fd=descriptor)
    else:
        store, _, _ = next(dist.rendezvous("env://"))
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "")  # The store outlives a restart.
        keys = [f"whereabouts/{attempt}/{rank}" for rank in range(launch.size)]
        store.set(keys[launch.rank], json.dumps(whereabouts()))
        choose_network([json.loads(store.get(key)) for key in keys], launch.rank)
    try:
        dist.init_process_group("gloo", store=store, rank=launch.rank, world_size=launch.size, timeout=_PATIENCE)
        yield _arrange(Ranks(launch.rank, launch.size), device)
        dist.barrier()
    except (Exception, KeyboardInterrupt) as error:
        _end_job(store, launch, error)
    dist.destroy_process_group()
    launch.exit(0)


def _arrange(ranks: Ranks, device_name: str) -> Ranks:
    """Share out this host's cards and cores."""
    host = socket.gethostname()
    cores = os.sched_getaffinity(0) if sys.platform == "linux" else set(range(os.cpu_count() or 1))
    here = {rank: theirs for rank, (name, theirs) in enumerate(ranks.gather((host, cores))) if name == host}
    if "OMP_NUM_THREADS" not in os.environ:
        sharers = sum(1 for theirs in here.values() if theirs & cores)
        torch.set_num_threads(max(1, len(cores) // sharers))
    device = _claim_device(device_name, list(here).index(ranks.rank))
    cards = ranks.gather(str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else "")
    own_cards = all(cards) and len(set(cards)) == ranks.size
    group = dist.new_group(backend="nccl" if own_cards else "gloo", timeout=_PATIENCE)
    return Ranks(ranks.rank, ranks.size, device, len(here), group)


def _claim_device(name: str, local_rank: int) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("--device cuda, but torch finds no GPU")
    if name == "cpu" or not torch.cuda.is_available():
        reuse_freed_memory()
        return torch.device("cpu")
    device = torch.device("cuda", local_rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


def _end_job(store: dist.Store, launch: Launch, error: BaseException) -> NoReturn:
    """The first rank to fail speaks. The others' errors are the same one, or follow from it.

    If all ranks get here in time, they exit in order. Otherwise this one drops out, at which the
    launcher kills the rest and adds a complaint of its own.
    """
    drop_out = threading.Timer(_SECONDS_TO_END_IN_ORDER, os._exit, [1])
    drop_out.start()
    sys.stdout.flush()
    with suppress(dist.DistError):  # The store goes down with rank 0.
        if store.add("failures", 1) == 1:
            print(explain(error, f" on rank {launch.rank}"), file=sys.stderr, flush=True)
        traceback.clear_frames(error.__traceback__)
        if dist.is_initialized():
            dist.destroy_process_group()  # Ranks that are waiting for this one now fail too.
        while store.add("failures", 0) < launch.size:
            time.sleep(0.02)
        launch.exit(1)
    os._exit(1)
