"""A trained model on NumPy arrays, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch

from vdvae_gamma.errors import UserError
from vdvae_gamma.evaluation.trained import Trained
from vdvae_gamma.seeds import Stream, derive_seed
from vdvae_gamma.tuning import seed_device

Codes = list[np.ndarray]


class Inputs(NamedTuple):
    names: list[str]  # Paths below the folder or in the zip, or row numbers from 0.
    examples: Any


class Loaded(ABC):
    """Inputs are a path, or what `read` says. Nothing here moves torch's own random state."""

    def __init__(self, trained: Trained, watch: Callable[[int, int], None] = lambda done, total: None) -> None:
        self.model, self.H, self.watch = trained.model, trained.H, watch
        self.vocabulary = trained.checkpoint.vocabulary

    @abstractmethod
    def read(self, inputs: Any, **options: Any) -> Inputs: ...

    @abstractmethod
    def code_batches(self, inputs: Any) -> Iterator[Codes]: ...

    @abstractmethod
    def layer_numbers(self, layers: int | None = None) -> range:
        """Of the top layers, in the order of their codes."""

    @abstractmethod
    def _decode(self, codes: Sequence[np.ndarray], temperature: float) -> np.ndarray: ...

    @abstractmethod
    def _samples(self, n: int, temperature: float) -> Iterator[np.ndarray]: ...

    @abstractmethod
    def log_likelihood(self, inputs: Any, draws: int = 10) -> np.ndarray:
        """A lower bound for each input, in nats."""

    def encode(self, inputs: Any, layers: int | None = None) -> Codes:
        """The posterior means of the top layers, or of all, each with a row for every input."""
        return [np.concatenate(layer) for layer in zip(*self.top_codes(inputs, layers), strict=True)]

    def decode(self, codes: Sequence[np.ndarray], temperature: float = 0.0) -> np.ndarray:
        """From the codes of the top layers. The rest come from the prior, at that temperature."""
        return next(self.decode_batches([codes], temperature))

    def sample(self, n: int, temperature: float = 1.0) -> np.ndarray:
        return np.concatenate(list(self.sample_batches(n, temperature)))

    def decode_batches(self, batches: Iterable[Sequence[np.ndarray]], temperature: float) -> Iterator[np.ndarray]:
        return self._each_with_own_noise(self._decode(codes, temperature) for codes in batches)

    def sample_batches(self, n: int, temperature: float) -> Iterator[np.ndarray]:
        return self._each_with_own_noise(self._samples(n, temperature))

    def top_codes(
        self, inputs: Any, layers: int | None, scale: Mapping[tuple[int, int], float] = {}
    ) -> Iterator[Codes]:
        """In batches. `scale` multiplies units, named (layer, unit) from 1. An image's unit is a whole channel."""
        if layers is not None and not 1 <= layers <= len(self.model.layer_units):
            raise UserError(f"the model has {len(self.model.layer_units)} layers, and not {layers}")
        numbers = self.layer_numbers(layers)
        for codes in self.code_batches(inputs):
            for (layer, unit), factor in scale.items():
                if layer not in numbers or unit > codes[layer - 1].shape[1]:
                    raise UserError(f"there is no unit {layer}.{unit} in layers {numbers[0]} to {numbers[-1]}")
                codes[layer - 1][:, unit - 1] *= factor
            yield [codes[number - 1] for number in numbers]

    def _values(self, codes: Sequence[np.ndarray], shapes: Sequence[tuple[int, ...]]) -> list[torch.Tensor]:
        """Both from the top."""
        if not len(codes) or [np.shape(code) for code in codes] != [(len(codes[0]), *s) for s in shapes[: len(codes)]]:
            raise UserError("decode takes a list of the top layers' codes, shaped as encode gives them")
        tensors = (torch.tensor(code, dtype=torch.float32, device=self.model.device) for code in codes)
        values = list(map(self.model.family.from_natural, tensors))
        if any(value.isnan().any() for value in values):
            raise UserError("a code is NaN, or negative where the latents are gamma")
        return values

    def _each_with_own_noise(self, batches: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """The caller has its random state and its gradients back between batches."""
        for number in count():
            with self._own_noise(number):
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    @contextmanager
    def _own_noise(self, *key: int) -> Iterator[None]:
        device = self.model.device
        with torch.no_grad(), torch.random.fork_rng([device] if device.type == "cuda" else []):
            seed_device(device, derive_seed(Stream.SAMPLES, self.H.seed, *key))
            yield
