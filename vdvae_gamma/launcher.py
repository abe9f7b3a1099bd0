"""Who this process is, under mpiexec, torchrun or neither. Needs no torch."""

import os
import socket
import sys
import warnings
from dataclasses import dataclass
from ipaddress import IPv4Interface
from typing import TYPE_CHECKING, NoReturn

from vdvae_gamma.errors import UserError, first_line

if TYPE_CHECKING:
    from mpi4py import MPI

Whereabouts = tuple[str, list[tuple[str, str]]]  # A host's name, and its interfaces' names and addresses.

# The variables in which each launcher gives a process its rank and the job's size.
_TORCHRUN = ("RANK", "WORLD_SIZE")
_MPI = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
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
        if self.size > 1 and not self.mpi:
            return ["torchrun", "--nproc_per_node", str(self.size), *(word for word in program if word != "-u")]
        words = [python, *program] if sys.argv[0].endswith(".py") else [sys.argv[0]]
        return ["mpiexec", "-n", str(self.size), *words] if self.mpi else words

    def exit(self, status: int) -> NoReturn:
        """End a rank without shutting the interpreter down. Every rank must call this.

        Gloo's threads outlive their group, and abort the process if they free a tensor during shutdown.
        """
        sys.stdout.flush()
        sys.stderr.flush()
        if self.mpi:
            from mpi4py import MPI

            MPI.Finalize()
        os._exit(status)


def current_launch() -> Launch:
    """What the launcher claims, read from the environment."""
    for rank, size in [_TORCHRUN, *_MPI]:
        if rank in os.environ and int(os.environ.get(size, 1)) > 1:  # Containers often preset WORLD_SIZE=1.
            return Launch(int(os.environ[rank]), int(os.environ[size]), mpi=(rank, size) != _TORCHRUN)
    return Launch()


def mpi_world(launch: Launch) -> "MPI.Intracomm":
    """Refuses wherever each process would take itself for rank 0."""
    try:
        import mpi4py

        mpi4py.rc(initialize=False, finalize=True)
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise UserError(
            f"{launch.size} ranks were launched, but mpi4py cannot start ({first_line(error)}): "
            "install the mpi extra, as in pip install -e '.[mpi]', or use torchrun"
        ) from error
    vendor = MPI.get_vendor()[0]
    # MPICH does not run alone under Open MPI's launcher: it aborts, with no word of the cause.
    foreign = vendor == "MPICH" and "OMPI_COMM_WORLD_SIZE" in os.environ
    if not (foreign or MPI.Is_initialized()):
        with warnings.catch_warnings(action="ignore"):  # Its hint of a foreign launcher would repeat ours.
            MPI.Init_thread(MPI.THREAD_FUNNELED)
    if foreign or MPI.COMM_WORLD.size != launch.size:
        raise UserError(
            f"{launch.size} ranks were launched, but mpi4py uses {vendor} and the launcher belongs to another MPI: "
            f"use {vendor}'s mpiexec, or torchrun"
        )
    return MPI.COMM_WORLD


def whereabouts() -> Whereabouts:
    import psutil

    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    return socket.gethostname(), [
        (name, f"{each.address}/{each.netmask}")
        for name, addresses in sorted(psutil.net_if_addrs().items())
        for each in addresses
        if name in up and each.family == socket.AF_INET and each.netmask
    ]


def choose_network(everyone: list[Whereabouts], rank: int) -> str | None:
    """Tell Gloo which interface to use, unless the user has. Gives rank 0's address there, if there is such a network.

    One host keeps to the loopback. Several take a subnet on which each has an address of its own, since a host's
    name often means its own loopback.
    """
    hosts, asked = len(set(map(repr, everyone))), os.environ.get("GLOO_SOCKET_IFNAME", "").partition(",")[0]
    subnets = [
        {(each := IPv4Interface(address)).network: (name, each.ip) for name, address in interfaces}
        for _, interfaces in everyone
    ]
    for subnet, (name, address) in subnets[0].items():
        usable = all(subnet in theirs for theirs in subnets) and len({theirs[subnet][1] for theirs in subnets}) == hosts
        if usable and (name == asked if asked else address.is_loopback == (hosts == 1)):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", subnets[rank][subnet][0])
            return str(address)
    return None


def meet_over_mpi(launch: Launch, port: int) -> tuple[str, int, socket.socket | None]:
    """Agree on a host and a port. Rank 0 also gets the socket that listens there."""
    world = mpi_world(launch)
    host = choose_network(world.allgather(whereabouts()), world.rank)
    listener = None
    address: tuple[str, int] | str = ""  # Or why there is none, so that all ranks give up together.
    if world.rank == 0:
        try:
            listener = socket.create_server((host or "", port))
        except OSError as error:
            address = f"cannot listen on --port {port} ({error.strerror}): leave it out to get a free one"
        else:
            address = host or socket.gethostname(), listener.getsockname()[1]
    address = world.bcast(address)
    if not isinstance(address, tuple):
        raise UserError(address)
    return *address, listener
