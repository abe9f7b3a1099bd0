"""The data sets that train.py offers. `python data.py cifar10` downloads, verifies and prepares one.

The readers live in vdvae_gamma/data/. Add your own below, from uint8 [N, H, W, C] arrays, as in

    def read_mine(root):
        return Splits(*(Images.of(np.load(root / f"{name}.npy", mmap_mode="r")) for name in Splits._fields))

    DATASETS["mine"] = read_mine
"""

from vdvae_gamma.data import DATASETS, Images, Splits, set_up_data

__all__ = ["DATASETS", "Images", "Splits", "set_up_data"]

# Your data sets go here.

if __name__ == "__main__":
    from hps import HPARAMS_REGISTRY
    from vdvae_gamma.cli import main
    from vdvae_gamma.project import Project

    main(command="data", project=Project(presets=HPARAMS_REGISTRY))
