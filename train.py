"""Train, resume or evaluate: `mpiexec -n 4 python train.py --hps cifar10`.

This joins the presets of hps.py, the data of data.py and the model of vae.py to the trainer, which
lives in vdvae_gamma/training/. The flags come from vdvae_gamma/hps/schema.py.
"""

from typing import TYPE_CHECKING

from hps import HPARAMS_REGISTRY, Hyperparams
from vdvae_gamma.cli import main
from vdvae_gamma.project import Project

if TYPE_CHECKING:
    from data import Splits
    from vae import VAE


# The imports wait until they are needed, so that --help and mistyped flags are answered at once.
def set_up_data(H: Hyperparams) -> "Splits":
    import data

    return data.set_up_data(H)


def build_model(H: Hyperparams) -> "VAE":
    import vae

    return vae.VAE(H)


if __name__ == "__main__":
    main(command="train", project=Project(HPARAMS_REGISTRY, set_up_data, build_model))
