"""Many tensors as views of one buffer, so that a norm, an average or an exchange is one operation."""

from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

ALIGNMENT = 64  # Elements. Compiled kernels assume that their inputs start on such a boundary.


class Layout:
    """Where each named parameter lives in a buffer, with the strides that it had."""

    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        self.places = {}
        self.size = 0
        for name, parameter in parameters.items():
            self.places[name] = (parameter.shape, parameter.stride(), self.size)
            self.size += aligned(parameter.numel())

    def runs(self, key: Callable[[str], Any]) -> list[tuple[slice, Any]]:
        """The stretches of the buffer whose parameters share a key, and that key."""
        keys, starts = zip(
            *((each, self.places[next(names)][2]) for each, names in groupby(self.places, key)), strict=True
        )
        return list(zip(map(slice, starts, [*starts[1:], self.size]), keys, strict=True))

    def views(self, buffer: Tensor) -> dict[str, Tensor]:
        return {name: buffer.as_strided(*place) for name, place in self.places.items()}

    def fill(self, buffer: Tensor, tensors: Mapping[str, Tensor]) -> None:
        for name, view in self.views(buffer).items():
            view.copy_(tensors[name].detach())

    def adopt(self, model: nn.Module, device: torch.device) -> Tensor:
        """Move the model's parameters into a new buffer, and return it."""
        buffer = torch.zeros(self.size, device=device)
        parameters = dict(model.named_parameters())
        self.fill(buffer, parameters)
        for name, view in self.views(buffer).items():
            parameters[name].data = view
        return buffer


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def norm(buffer: Tensor) -> Tensor:
    """In two levels: one pass over tens of millions of fp32 numbers loses digits on a CPU."""
    return torch.linalg.vector_norm(buffer.view(-1, ALIGNMENT), dim=1).square().sum().sqrt()
