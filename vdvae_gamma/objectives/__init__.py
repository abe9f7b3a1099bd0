"""What training minimises."""

from vdvae_gamma.objectives.base import Elbo, Loss, Objective

__all__ = ["Elbo", "Loss", "Objective"]
