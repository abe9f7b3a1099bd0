"""A batch of documents that stays sparse, and its products with topics. Their cost ignores the vocabulary."""

import warnings
from typing import Any, Self

import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional as F


class Bags:
    """An entry is a document and one of its words. Every `phi` here has a row for each of `words` only."""

    def __init__(self, starts: Tensor, words: Tensor, counts: Tensor, vocabulary_size: int) -> None:
        self.starts, self.counts = starts, counts.float()
        self.documents = torch.repeat_interleave(starts.diff(), output_size=len(words))
        present = torch.zeros(vocabulary_size, dtype=torch.bool, device=words.device).index_fill_(0, words, True)
        self.words, self.columns = present.nonzero()[:, 0], present.cumsum(0)[words] - 1
        with warnings.catch_warnings(action="ignore"):  # That sparse tensors are in beta.
            shape = len(self), len(self.words)
            self.matrix = torch.sparse_csr_tensor(starts, self.columns, self.counts, shape, check_invariants=False)

    @classmethod
    def of(cls, counts: csr_array, device: torch.device) -> Self:
        starts, words, values = (torch.from_numpy(x).to(device) for x in (counts.indptr, counts.indices, counts.data))
        return cls(starts.long(), words.long(), values, counts.shape[1])

    @classmethod
    def of_padded(cls, batch: Tensor, vocabulary_size: int) -> Self:
        """From [documents, longest, (word, count)], padded with zero counts."""
        filled = batch[..., 1] > 0
        words, counts = batch[filled].unbind(1)
        return cls(F.pad(filled.sum(1).cumsum(0), (1, 0)), words.long(), counts, vocabulary_size)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def totals(self, values: Tensor) -> Tensor:
        """Each document's sum over its entries."""
        return values.new_zeros(len(self)).index_add(0, self.documents, values)

    def rates(self, theta: Tensor, phi: Tensor) -> Tensor:
        """Φθ at each entry."""
        return _Rates.apply(self, theta, phi)

    def project(self, values: Tensor, phi: Tensor) -> Tensor:
        """Φᵀx for each document, where x has these values at its entries."""
        return F.embedding_bag(self.columns, phi, self.starts[:-1], mode="sum", per_sample_weights=values)


class _Rates(torch.autograd.Function):
    """torch's own gradient goes through sparse transposes, which take several times as long."""

    @staticmethod
    def forward(context: Any, bags: Bags, theta: Tensor, phi: Tensor) -> Tensor:
        context.bags = bags
        context.save_for_backward(theta, phi)
        return torch.sparse.sampled_addmm(bags.matrix, theta, phi.T, beta=0).values().clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor | None]:
        bags, (theta, phi), by_word = context.bags, context.saved_tensors, None
        if context.needs_input_grad[2]:
            by_word = torch.zeros_like(phi).index_add_(0, bags.columns, gradient[:, None] * theta[bags.documents])
        return None, bags.project(gradient.contiguous(), phi.detach()), by_word
