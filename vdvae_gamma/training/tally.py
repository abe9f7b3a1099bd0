"""Sums of step outcomes on the host, in constant memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Tally:
    steps: int = 0
    skipped: int = 0
    finite: int = 0
    seconds: float = 0.0
    exchange_seconds: float = 0.0
    largest_norm: float = 0.0
    sums: Any = 0.0  # Of the finite steps' statistics.

    def add(self, outcomes: np.ndarray, seconds: float, exchange_seconds: float) -> None:
        """Take rows of [gradient norm, 1 if applied, *statistics]."""
        finite = outcomes[np.isfinite(outcomes).all(axis=1)].astype(np.float64)
        self.steps += len(outcomes)
        self.skipped += int((outcomes[:, 1] == 0).sum())
        self.finite += len(finite)
        self.seconds += seconds
        self.exchange_seconds += exchange_seconds
        self.largest_norm = float(finite[:, 0].max(initial=self.largest_norm))
        self.sums = self.sums + finite[:, 2:].sum(axis=0)

    def means(self) -> np.ndarray:
        return self.sums / self.finite if self.finite else np.full_like(self.sums, np.nan)
