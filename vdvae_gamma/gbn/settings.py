"""What decides a fit: the model's priors, and the user's choices."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from vdvae_gamma.errors import UserError

LINKS = ("poisson", "binary", "real")
GIBBS_SAMPLERS = ("collapsed", "blocked")
MINI_BATCH_SAMPLERS = ("mlsgr", "sgrrm", "sgrem")
DEFAULT_BATCH_SIZE = 200
INFERENCE_SWEEPS = 100
MAX_WIDTH = 2**16 - 1  # A token's label takes two bytes.


class Priors(NamedTuple):
    """A gamma is (shape, rate)."""

    eta: float = 0.05  # Of the Dirichlet on each column of every Φ.
    p: tuple[float, float] = 0.01, 0.01  # The beta on 1 / (1 + c) in the first layer.
    c: tuple[float, float] = 1.0, 1.0  # Of the other rates, and of c₀.
    gamma0: tuple[float, float] = 0.01, 0.01
    value_rate: tuple[float, float] = 1.0, 1.0  # Of the real link's α.


@dataclass(frozen=True)
class Settings:
    widths: tuple[int, ...]  # With `depth`, only the first layer's budget.
    depth: int | None  # Set for layer-wise training, which infers the widths.
    sweeps: int  # For each layer in layer-wise training; with mini-batches, steps.
    link: str
    sampler: str
    batch_size: int | None
    eta: float
    seed: int

    def choices(self) -> dict[str, Any]:
        """The arguments for which `choose` gives these settings."""
        return vars(self) | ({"widths": None, "max_width": self.widths[0]} if self.depth else {"max_width": None})

    @classmethod
    def choose(
        cls,
        widths: Any = None,
        max_width: int | None = None,
        depth: int | None = None,
        sweeps: int | None = None,
        link: str = "poisson",
        sampler: str | None = None,
        batch_size: int | None = None,
        eta: float = Priors().eta,
        seed: int = 0,
    ) -> "Settings":
        """Fill in what was left open, and refuse what does not go together."""
        if widths is not None and (max_width is not None or depth is not None):
            raise UserError("give either widths, or max_width and depth")
        if widths is None and (max_width is not None or depth is not None):
            widths, depth = 100 if max_width is None else max_width, 3 if depth is None else depth
        sizes = (128, 64, 32) if widths is None else tuple(widths) if hasattr(widths, "__iter__") else (widths,)
        if not sizes or not all(isinstance(size, Integral) and 1 <= int(size) <= MAX_WIDTH for size in sizes):
            raise UserError(f"a width must be a whole number from 1 to {MAX_WIDTH:,}, not {widths!r}")
        for name, value in {"depth": depth, "sweeps": sweeps, "batch_size": batch_size}.items():
            if value is not None and not (isinstance(value, Integral) and value >= 1):
                raise UserError(f"{name} must be a whole number from 1 up, not {value!r}")
        if not 1e-6 <= eta < math.inf:
            raise UserError(f"eta must be finite and at least 1e-6, not {eta}")
        sampler = sampler or ("mlsgr" if batch_size else "collapsed" if link == "poisson" else "blocked")
        for name, word, words in [("link", link, LINKS), ("sampler", sampler, GIBBS_SAMPLERS + MINI_BATCH_SAMPLERS)]:
            if word not in words:
                raise UserError(f"{name} must be one of {', '.join(words)}, not {word!r}")
        if sampler == "collapsed" and link != "poisson":
            raise UserError(f"the collapsed sampler needs counts: use the blocked one with the {link} link")
        if sampler in MINI_BATCH_SAMPLERS:
            if depth:
                raise UserError("mini-batches cannot infer the widths: give widths instead of max_width and depth")
            batch_size, sweeps = batch_size or DEFAULT_BATCH_SIZE, sweeps or 1000
        elif batch_size:
            raise UserError(f"the {sampler} sampler takes the whole corpus, and so no batch_size")
        depth, batch_size = (value and int(value) for value in (depth, batch_size))
        return cls(tuple(map(int, sizes)), depth, int(sweeps or 200), link, sampler, batch_size, float(eta), int(seed))
