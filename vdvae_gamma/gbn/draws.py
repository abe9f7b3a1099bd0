"""The random draws that the samplers need and NumPy lacks, or has too slowly."""

import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numpy import float32, int32, ndarray
from numpy.random import SFC64, Generator

from vdvae_gamma.seeds import Stream, derive_seed

# Floors that keep the product of a weight and a unit out of fp32's slow subnormal range.
TINY = 1e-20
TINY_WEIGHT = 1e-15
_NEGLIGIBLE = 1e-8  # Of a probability beside the mode's. It is below what an fp32 rate resolves.
# Highest power first: log((1 + z) / (1 - z)) / z and sin(z) / z in z², and 2ᶻ. Each is good to fp32 where it is used.
_LOG_SERIES = tuple(float32(2 / n) for n in (9, 7, 5, 3, 1))
_SINE_SERIES = tuple(float32((-1) ** n / math.factorial(2 * n + 1)) for n in range(5, -1, -1))
_EXP2_SERIES = tuple(float32(math.log(2) ** n / math.factorial(n)) for n in range(6, -1, -1))


def fast_generator(stream: Stream, *key: int) -> Generator:
    """Inside a kernel, SFC64 takes half the time of NumPy's default."""
    return Generator(SFC64(derive_seed(stream, *key)))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that allocates nothing, and so can do without reference counts, a quarter of its time."""
    # numba's cache notices changes to the function's own file, but not to those of the kernels it calls.
    sources = (Path(__file__).with_name(name).read_bytes() for name in ("draws.py", "lanes.py"))
    function.__qualname__ += f"_{zlib.crc32(b''.join(sources)):x}"
    options = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp"}}
    return njit(function, _nrt=False, forceinline=True, **options)


@kernel
def tables(generator: Generator, customers: int, concentration: float) -> int:
    """The Chinese restaurant table count. The first customer always opens one, even at concentration 0."""
    count = min(customers, 1)
    for seated in range(1, customers):
        count += generator.random() * (concentration + seated) < concentration
    return count


@kernel
def positive_poisson(generator: Generator, rate: float) -> int:
    """Poisson given that it is not 0, by inversion. The first weight is at least 1 - rate/2, so most are quick."""
    left = generator.random()
    if left < 1 - rate / 2:
        return 1
    return _invert(left, rate, 0.0)


@kernel
def positive_bessel(generator: Generator, h: float) -> int:
    """P(n) ∝ hⁿ / (n!·(n - 1)!) for n ≥ 1."""
    return _invert(generator.random(), h, 1.0)


@kernel
def _invert(uniform: float, h: float, power: float) -> int:
    """The n ≥ 1 at that quantile, where P(n + 1) / P(n) = h / ((n + 1)·n^power). Terms are summed from the mode."""

    def ratio(n: int) -> float:
        return h / ((n + 1.0) * (n if power else 1))

    top = bottom = max(1, int((1 + math.sqrt(1 + 4 * h)) / 2 if power else h))
    total = weight = 1.0
    while weight > _NEGLIGIBLE:
        weight *= ratio(top)
        total, top = total + weight, top + 1
    weight = 1.0
    while bottom > 1 and weight > _NEGLIGIBLE:
        weight *= 1 / ratio(bottom - 1)
        total, bottom = total + weight, bottom - 1
    left = uniform * total - weight
    while left > 0 and bottom < top:
        weight *= ratio(bottom)
        left, bottom = left - weight, bottom + 1
    return bottom


def gamma(generator: Generator, counts: ndarray, shape: ndarray, scale: ndarray, out: ndarray) -> None:
    """Draw Gamma(counts + shape) · scale, floored at `TINY`. `shape` may be one row, and `scale` is one a row."""
    _gamma(generator, counts, shape, scale, out, np.empty((2, out.shape[1])))


@kernel
def _gamma(generator: Generator, counts: ndarray, shape: ndarray, scale: ndarray, out: ndarray, noise: ndarray) -> None:
    """A row is attempted at once, in a loop that vectorises, and the few failures are repeated."""
    first, second = noise[0], noise[1]
    for j in range(len(out)):
        whole, part, row = counts[j], shape[min(j, len(shape) - 1)], out[j]
        for k in range(len(row)):
            first[k], second[k] = generator.random(), generator.random()
        for k in range(len(row)):
            row[k] = _attempt(float32(whole[k]) + part[k], first[k], second[k])
        for k in range(len(row)):
            while row[k] < 0:
                row[k] = _attempt(float32(whole[k]) + part[k], generator.random(), generator.random())
        for k in range(len(row)):
            row[k] = max(row[k] * float32(scale[j]), float32(TINY))


@kernel
def _attempt(shape: float32, first: float, second: float) -> float32:
    """Marsaglia and Tsang's (2000) gamma draw, or -1 if it is rejected. Below 1, Gamma(a) = Gamma(a + 1) · U^(1/a)."""
    (radius, angle), (verdict, power), one = _two_uniforms(first), _two_uniforms(second), float32(1)
    angle = (angle - float32(0.5)) * float32(math.pi)
    normal = np.sqrt(float32(-2) * _log(radius)) * angle * _polynomial(angle * angle, _SINE_SERIES)
    d = shape + (float32(2 / 3) if shape < one else float32(-1 / 3))
    root = max(one + normal / np.sqrt(float32(9) * d), float32(TINY))
    t = root - one
    accepted = _log(verdict) < d * (float32(3) * (_log(root) - t) + t * t * (float32(1.5) - t))
    boost = _exp(_log(power) / shape if shape < one else float32(0))
    return d * root * root * root * boost if accepted else -one


@kernel
def _two_uniforms(uniform: float) -> tuple[float32, float32]:
    """From the upper and the lower bits. Neither is 0."""
    upper = np.floor(uniform * 2**26)
    return float32((upper + 0.5) * 2**-26), float32(uniform * 2**26 - upper + 2**-28)


@kernel
def _log(x: float32) -> float32:
    """Of a positive number. The C library's would not vectorise."""
    bits = float32(x).view(int32)
    octave = int32(bits - int32(0x3F3504F3)) >> int32(23)  # So that the mantissa lies between √½ and √2.
    mantissa = int32(bits - (octave << 23)).view(float32)
    z = (mantissa - float32(1)) / (mantissa + float32(1))
    return float32(int32(octave)) * float32(math.log(2)) + z * _polynomial(z * z, _LOG_SERIES)


@kernel
def _exp(x: float32) -> float32:
    """Of a number up to 0, floored below `TINY`."""
    octaves = max(x * float32(1 / math.log(2)), float32(-80))
    whole = np.rint(octaves)
    return _polynomial(octaves - whole, _EXP2_SERIES) * int32((int32(whole) + 127) << 23).view(float32)


@kernel
def _polynomial(x: float32, coefficients: tuple[float32, ...]) -> float32:
    total = float32(0)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total
