"""All that the trainer knows of a kind of model and its data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vdvae_gamma.checkpoints import Checkpoint
from vdvae_gamma.console import Console
from vdvae_gamma.data.batches import BatchStream
from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.objectives import Objective
from vdvae_gamma.project import Project
from vdvae_gamma.ranks import Ranks


class Task(ABC):
    criterion: str | None = "elbo"  # The result of a validation by which the best weights are chosen, if any are.
    stream: BatchStream

    def __init__(
        self, H: Hyperparams, project: Project, ranks: Ranks, console: Console, weights: Checkpoint | None
    ) -> None:
        """`weights` are those that the run starts from, if any."""
        self.H, self.project, self.ranks, self.console = H, project, ranks, console
        self.trained, self.vocabulary = weights is not None, weights.vocabulary if weights else None
        self.read_data()

    @abstractmethod
    def read_data(self) -> None:
        """Set `stream`, and refuse data that does not fit."""

    @abstractmethod
    def describe_data(self) -> str: ...

    @abstractmethod
    def build_model(self) -> Any: ...

    @abstractmethod
    def objective(self, model: Any) -> Objective: ...

    def warm_start(self, models: list[Any]) -> float:
        """Fit new weights to the data before the first step, and give the seconds that this took."""
        return 0.0

    @abstractmethod
    def validate(self, model: Any, watch: Callable[[int, int], None]) -> dict[str, Any]:
        """On every rank. The result has at least the `criterion` and `n`."""

    @abstractmethod
    def headline(self, result: dict[str, Any]) -> str:
        """A validation, in a few words."""

    @abstractmethod
    def draw(self, model: Any, stem: Path) -> None:
        """Write samples to that path with a suffix. On the first rank."""
