"""The random draws that the samplers need and NumPy lacks, or has too slowly."""

import math
from functools import partial
from typing import Any

import numpy as np
from numba import njit
from numpy.random import Generator

# Floors that keep the product of a weight and a unit out of fp32's slow subnormal range.
TINY = 1e-20
TINY_WEIGHT = 1e-15

_compile: Any = partial(njit, cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp"})
# Kernels allocate nothing, so they can do without reference counts, which cost a quarter of their time.
kernel = _compile(_nrt=False, forceinline=True)


@kernel
def tables(generator: Generator, customers: int, concentration: float) -> int:
    """The Chinese restaurant table count. The first customer always opens one, even at concentration 0."""
    count = min(customers, 1)
    for seated in range(1, customers):
        count += generator.random() * (concentration + seated) < concentration
    return count


@_compile(_nrt=True)  # numba's Poisson builds a list.
def positive_poisson(generator: Generator, rate: float) -> int:
    """Poisson given that it is not 0: place the first arrival before `rate`, and count the rest."""
    first = -math.log1p(generator.random() * math.expm1(-rate))
    return 1 + generator.poisson(max(rate - first, 0.0))


@kernel
def positive_bessel(generator: Generator, h: float) -> int:
    """P(n) ∝ hⁿ / (n!·(n - 1)!) for n ≥ 1, by inversion. The terms are summed outward from the mode."""
    top = bottom = max(1, int((1 + math.sqrt(1 + 4 * h)) / 2))
    total = weight = 1.0
    while weight > 1e-12:
        weight *= h / (top * (top + 1.0))
        total, top = total + weight, top + 1
    weight = 1.0
    while bottom > 1 and weight > 1e-12:
        weight *= bottom * (bottom - 1.0) / h
        total, bottom = total + weight, bottom - 1
    left = generator.random() * total - weight
    while left > 0 and bottom < top:
        weight *= h / (bottom * (bottom + 1.0))
        left, bottom = left - weight, bottom + 1
    return bottom


def standard_gamma(generator: Generator, shape: np.ndarray) -> np.ndarray:
    """Gamma(shape, 1) in fp32, floored at `TINY`. Most of our shapes are far below 1, where NumPy is slowest.

    Ahrens and Dieter's (1974) proposal for those is a power, so it is taken for all at once.
    """
    proposal, verdict = generator.random((2, *shape.shape), np.float32)
    proposal *= 1 + shape * np.float32(1 / math.e)
    with np.errstate(divide="ignore"):
        np.log(proposal, out=proposal)
    proposal /= shape
    np.exp(np.maximum(proposal, math.log(TINY), out=proposal), out=proposal)
    _accept_or_redraw(generator, shape.ravel(), proposal.ravel(), verdict.ravel())
    return proposal


@kernel
def _accept_or_redraw(generator: Generator, shape: np.ndarray, proposal: np.ndarray, verdict: np.ndarray) -> None:
    for i in range(len(shape)):
        a, x = shape[i], proposal[i]
        if a < 1 and verdict[i] < 1 - x:  # Below exp(-x).
            continue
        if a >= 1:
            accepted = False
        elif x <= 1:
            accepted = verdict[i] < math.exp(-x)
        else:  # The envelope's tail.
            x = 1 + generator.standard_exponential()
            accepted = verdict[i] < x ** (a - 1)
        proposal[i] = x if accepted else max(generator.standard_gamma(np.float64(a)), TINY)
