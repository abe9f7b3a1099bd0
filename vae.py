"""The model that train.py trains. `python vae.py cifar10` prints its layers and parameter count.

The code lives in vdvae_gamma/models/hierarchy.py. Whatever you override here is what trains.
"""

from vdvae_gamma.models import hierarchy


class DecBlock(hierarchy.DecBlock):
    """One stochastic layer: `forward(x, source)` gives the new state and a record of the layer."""


class Encoder(hierarchy.Encoder):
    """The bottom-up pass."""


class Decoder(hierarchy.Decoder):
    """The top-down pass."""

    block_class = DecBlock


class VAE(hierarchy.VAE):
    """Has VDVAE's four methods. To change the loss, override `loss_terms`."""

    encoder_class = Encoder
    decoder_class = Decoder


if __name__ == "__main__":
    from hps import HPARAMS_REGISTRY
    from vdvae_gamma.cli import main
    from vdvae_gamma.project import Project

    main(command="vae", project=Project(presets=HPARAMS_REGISTRY, build_model=VAE))
