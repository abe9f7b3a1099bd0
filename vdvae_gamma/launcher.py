"""Who this process is, under mpiexec, torchrun or neither. Needs no torch."""

import os
import socket
import sys
from dataclasses import dataclass

from vdvae_gamma.errors import UserError, first_line

# The variables in which each launcher gives a process its rank and the job's size.
_TORCHRUN = ("RANK", "WORLD_SIZE")
_MPI = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    size: int = 1
    mpi: bool = False

    def words(self) -> list[str]:
        """The command-line words that start this job again, up to the program's own arguments."""
        python, *program = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
        if self.size == 1:
            return [python, *program]
        if self.mpi:
            return ["mpiexec", "-n", str(self.size), python, *program]
        return ["torchrun", "--nproc_per_node", str(self.size), *(word for word in program if word != "-u")]


def current_launch() -> Launch:
    """What the launcher claims, read from the environment."""
    for rank, size in [_TORCHRUN, *_MPI]:
        if rank in os.environ and size in os.environ:
            return Launch(int(os.environ[rank]), int(os.environ[size]), mpi=(rank, size) != _TORCHRUN)
    return Launch()


def meet_over_mpi(launch: Launch, port: int) -> tuple[str, int, socket.socket | None]:
    """Agree on a host and a port. Rank 0 also gets the socket that listens there."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise UserError(
            f"{launch.size} ranks were launched, but mpi4py cannot start ({first_line(error)}): "
            "install the mpi extra, as in pip install -e '.[mpi]', or use torchrun"
        ) from error
    world = MPI.COMM_WORLD
    if world.size != launch.size:
        raise UserError(
            f"{launch.size} ranks were launched, but mpi4py sees {world.size}: it uses {MPI.get_vendor()[0]} "
            "and the launcher belongs to another MPI. Use that MPI's mpiexec, or torchrun"
        )
    one_host = len(set(world.allgather(socket.gethostname()))) == 1
    if one_host:  # Open nothing to the network. Interface 1 is the loopback.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    listener = address = None
    if world.rank == 0:
        listener = socket.create_server(("127.0.0.1" if one_host else "", port))
        address = "127.0.0.1" if one_host else socket.gethostname(), listener.getsockname()[1]
    host, port = world.bcast(address)
    return host, port, listener
