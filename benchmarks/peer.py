"""Runs OpenAI's unmodified VDVAE from a checkout, and prints one JSON object.

It has a process of its own, because that checkout's modules have the names of our flat files.
"""

import argparse
import importlib
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import torch
import torch.distributed as dist

from vdvae_gamma.memory import peak_memory_gib


class Peer:
    """Their model, wrapper, optimiser and step, put together as their `main` does."""

    def __init__(self, checkout: Path, settings: dict[str, Any], images: np.ndarray, device: torch.device) -> None:
        sys.path.insert(0, str(checkout))
        one_rank = SimpleNamespace(COMM_WORLD=SimpleNamespace(Get_size=lambda: 1, Get_rank=lambda: 0))
        sys.modules["mpi4py"] = MagicMock(MPI=one_rank)
        sys.modules["apex.optimizers"] = MagicMock(FusedAdam=partial(torch.optim.AdamW, fused=True))
        for unused in ("apex", "torchvision", "torchvision.datasets", "torchvision.transforms"):
            sys.modules[unused] = MagicMock()
        if device.type == "cpu":
            torch.Tensor.cuda = lambda tensor, *args, **kwargs: tensor
        self.train, helpers = importlib.import_module("train"), importlib.import_module("train_helpers")
        self.H = H = helpers.Hyperparams(settings, image_size=images.shape[1])
        H.ema_rate = torch.as_tensor(H.ema_rate, device=device)

        torch.manual_seed(H.seed)
        self.model, self.average = (helpers.VAE(H).to(device) for _ in range(2))
        self.average.requires_grad_(False).load_state_dict(self.model.state_dict())
        dist.init_process_group(
            "nccl" if device.type == "cuda" else "gloo", store=dist.HashStore(), rank=0, world_size=1
        )
        self.wrapped = helpers.DistributedDataParallel(self.model)
        self.optimizer, self.scheduler, *_ = helpers.load_opt(H, self.wrapped, lambda *words: None)
        self.batches = torch.from_numpy(images).to(device).split(H.n_batch)  # It pays for no data loading.

    def batch(self, number: int) -> tuple[torch.Tensor, torch.Tensor]:
        pixels = self.batches[number % (len(self.batches) - 1)].float()
        return (pixels - self.H.input_mean) / self.H.input_std, pixels / 127.5 - 1

    def step(self, number: int) -> None:
        self.train.training_step(self.H, *self.batch(number), self.wrapped, self.average, self.optimizer, number)
        self.scheduler.step()

    def forward(self, number: int) -> None:
        self.train.eval_step(*self.batch(number), self.average)


def seconds_each(work: Callable[[int], None], warm_up: int, steps: int) -> float:
    """Both of their steps end by reading a value from the device, so the clock needs no more."""
    for number in range(warm_up):
        work(number)
    started = time.perf_counter()
    for number in range(steps):
        work(warm_up + number)
    return (time.perf_counter() - started) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("task", choices=["step", "forward"])
    parser.add_argument("images", type=Path)
    parser.add_argument("device", type=torch.device)
    parser.add_argument("settings", type=json.loads)
    parser.add_argument("warm_up", type=int)
    parser.add_argument("steps", type=int)
    args = parser.parse_args()
    peer = Peer(args.checkout, args.settings, np.load(args.images), args.device)
    seconds = seconds_each(getattr(peer, args.task), args.warm_up, args.steps)
    print(json.dumps({"images_per_second": peer.H.n_batch / seconds, "peak_memory_gib": peak_memory_gib(args.device)}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
