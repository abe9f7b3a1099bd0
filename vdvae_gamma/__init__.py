"""Very deep VAEs with non-negative latents. Importing the package loads nothing else."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vdvae_gamma.gbn.estimator import GammaBeliefNetwork

__all__ = ["GammaBeliefNetwork"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command waits only for what it needs."""
    if name == "GammaBeliefNetwork":
        from vdvae_gamma.gbn.estimator import GammaBeliefNetwork

        return GammaBeliefNetwork
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
