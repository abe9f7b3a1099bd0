"""Posterior passes over a split, with noise keyed by example."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vdvae_gamma.data.batches import evaluation_batch
from vdvae_gamma.data.images import Images
from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.models.base import Record
from vdvae_gamma.models.hierarchy import VAE
from vdvae_gamma.ranks import Ranks
from vdvae_gamma.seeds import Stream, derive_seed
from vdvae_gamma.tuning import compile_or_go_without, compiles

_BATCH_MULTIPLE = 4  # Without a backward pass there is room, and a GPU or a narrow network needs the work.
_NARROW = 64


class Pass(NamedTuple):
    """One top-down pass over `len(examples)` images, each repeated `counts.shape[1]` times."""

    examples: Tensor
    counts: Tensor  # [examples, draws]: False for rows that only pad the batch.
    target: Tensor
    record: Record


@dataclass(frozen=True)
class Evaluator:
    """Every rank makes the same number of passes, all of one shape, so blocks compile only once."""

    model: VAE
    H: Hyperparams
    ranks: Ranks
    say: Callable[[str], None] = print
    watch: Callable[[int, int], None] = lambda done, total: None  # Called on every rank before each pass.

    @property
    def rows(self) -> int:
        """The most that one pass takes."""
        more = self.model.device.type == "cuda" or (self.H.width <= _NARROW and self.H.micro_batch is None)
        return self.H.rows_at_once * (_BATCH_MULTIPLE if more else 1)

    def warm_up(self, one_pass: Callable[[], object]) -> None:
        if compiles(self.H, self.model.device):
            compile_or_go_without(one_pass, self.ranks, self.say)

    def passes(self, images: Images, draws: int = 1) -> Iterator[Pass]:
        draw_groups = _even_groups(draws, self.rows)
        example_groups = _even_groups(len(images), self.rows // draw_groups.shape[1], multiple=self.ranks.size)
        mine = example_groups[self.ranks.rank :: self.ranks.size]
        self.warm_up(lambda: next(self._over(images, mine[0], draw_groups)))
        results = (result for examples in mine for result in self._over(images, examples, draw_groups))
        total = len(mine) * len(draw_groups)
        for done in range(total):
            self.watch(done, total)
            yield next(results)

    @torch.no_grad()
    def _over(self, images: Images, examples: np.ndarray, draw_groups: np.ndarray) -> Iterator[Pass]:
        """Encode once, however many draws follow."""
        model, copies = self.model, draw_groups.shape[1]
        indices = examples.clip(min=0)
        numbers = torch.from_numpy(indices).to(model.device)
        x, target = model.preprocess(torch.from_numpy(evaluation_batch(images, indices, self.H)))
        features = {resolution: _repeat(h, copies) for resolution, h in model.bottom_up(x).items()}
        target = target.repeat_interleave(copies, dim=0)
        generator = torch.Generator(model.device)
        noise = torch.empty(len(indices), copies, model.noise_size, device=model.device)
        for draws in draw_groups:
            for row, index in zip(noise, indices, strict=True):
                for cell, draw in zip(row, draws.clip(min=0), strict=True):
                    generator.manual_seed(derive_seed(Stream.EVALUATION_NOISE, self.H.seed, index, draw))
                    cell.uniform_(generator=generator)
            counts = torch.from_numpy((examples >= 0)[:, None] & (draws >= 0)).to(model.device, non_blocking=True)
            yield Pass(numbers, counts, target, model.infer(features, noise.flatten(0, 1)))


def _even_groups(n: int, most: int, multiple: int = 1) -> np.ndarray:
    """0 to n - 1 in rows of at most `most`, padded with -1 as little as a `multiple` of rows allows."""
    groups = multiple * math.ceil(n / (most * multiple))
    numbers = np.arange(groups * math.ceil(n / groups))
    return np.where(numbers < n, numbers, -1).reshape(groups, -1)


def _repeat(maps: Tensor, copies: int) -> Tensor:
    """Repeat each map, staying channels last."""
    return maps.movedim(1, -1).repeat_interleave(copies, dim=0).movedim(-1, 1)
