"""Work on the device, written once, and then either run as it is or replayed as CUDA graphs.

Work is a generator function. Where it needs the host, as for an exchange between ranks, it yields what
the host must do. Each stretch between two yields becomes one graph, so work that never yields is one.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

Action = Callable[[], object]
Work = Callable[[], Iterator[Action]]


def run(work: Work) -> None:
    for action in work():
        action()


def rehearse(work: Work) -> None:
    """Run the device's part alone, so that no other rank is involved."""
    for _ in work():
        pass


def possible_on(device: torch.device) -> bool:
    return device.type == "cuda"


def capture(work: Work) -> list[Action]:
    """Calling the result's items in order repeats `work` on the same tensors."""
    program: list[Action] = []
    with _recording(work) as record:
        stretches = work()
        while True:
            with record() as replay:
                action = next(stretches, None)
            program.append(replay)
            if action is None:
                return program
            program.append(action)


@contextmanager
def _recording(work: Work) -> Iterator[Callable[[], AbstractContextManager[Action]]]:
    stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    @contextmanager
    def record() -> Iterator[Action]:
        graph = torch.cuda.CUDAGraph()
        # In the default mode, the polling of NCCL's watchdog thread would spoil the capture.
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            yield graph.replay

    gc.collect()  # A stale autograd graph would keep accumulating gradients on the default stream.
    torch.cuda.synchronize()
    try:
        with torch.cuda.stream(stream):
            rehearse(work)  # Libraries set up their workspaces for each stream, which a capture forbids.
            yield record
    finally:
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()  # Report what training needs, not what autotuning tried.
