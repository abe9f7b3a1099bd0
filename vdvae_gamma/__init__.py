"""Very deep VAEs with non-negative latents. Importing the package loads nothing else."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vdvae_gamma.gbn.estimator import GammaBeliefNetwork
    from vdvae_gamma.use import load

__all__ = ["GammaBeliefNetwork", "load"]
_HOMES = {"GammaBeliefNetwork": "vdvae_gamma.gbn.estimator", "load": "vdvae_gamma.use"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command waits only for what it needs."""
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
