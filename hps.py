"""The presets that train.py offers. `python hps.py cifar10` prints one's settings.

The settings class and the built-in presets live in vdvae_gamma/hps/. Add your own below, as in

    HPARAMS_REGISTRY["narrow"] = {**HPARAMS_REGISTRY["cifar10"], "width": 64}
"""

from vdvae_gamma.hps import HPARAMS_REGISTRY, Hyperparams, settings

__all__ = ["HPARAMS_REGISTRY", "Hyperparams", "settings"]

# Your presets go here.

if __name__ == "__main__":
    from vdvae_gamma.cli import main
    from vdvae_gamma.project import Project

    main(command="hps", project=Project(presets=HPARAMS_REGISTRY))
