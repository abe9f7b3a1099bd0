"""The sum of gradients over ranks, and the time that a step spends waiting for it."""

import time
from typing import Any

import torch
from torch import Tensor

from vdvae_gamma.ranks import Ranks


class Exchange:
    def __init__(self, ranks: Ranks) -> None:
        self.ranks = ranks
        self._under_way: list[Any] = []
        self._waits: list[tuple[Any, Any]] = []

    def start(self, part: Tensor) -> None:
        self._under_way.append(self.ranks.start_sum(part))

    def finish(self, last_part: Tensor) -> None:
        before = self._now()
        self.start(last_part)
        while self._under_way:
            self._under_way.pop(0).wait()
        self._waits.append((before, self._now()))

    def take_seconds_waited(self) -> float:
        """Since the last call. The device must have finished those steps."""
        waits, self._waits = self._waits, []
        if self.ranks.device.type == "cuda":
            return sum(before.elapsed_time(after) for before, after in waits) / 1000
        return sum(after - before for before, after in waits)

    def _now(self) -> Any:
        if self.ranks.device.type != "cuda":
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)  # The host runs ahead, so ask the device.
        event.record()
        return event
