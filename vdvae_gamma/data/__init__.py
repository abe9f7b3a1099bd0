"""Data sets, read from the layouts that users have. Nothing here needs torch."""

from collections.abc import Callable
from pathlib import Path

from vdvae_gamma.data import celeba, cifar10, handwriting, openai
from vdvae_gamma.data.factors import GRIDS
from vdvae_gamma.data.images import Images, Splits
from vdvae_gamma.data.own import OwnPictures
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Hyperparams

__all__ = ["DATASETS", "Images", "Splits", "read_dataset", "set_up_data"]

DATASETS: dict[str, Callable[[Path], Splits]] = {
    "celeba64": celeba.read,
    "cifar10": cifar10.read,
    "digits": handwriting.read_digits,
    "ffhq_256": openai.read_ffhq256,
    "ffhq_1024": openai.read_ffhq1024,
    "imagenet32": openai.read_imagenet32,
    "imagenet64": openai.read_imagenet64,
    "mnist": handwriting.read_mnist,
    "omniglot": handwriting.read_omniglot,
}


def read_dataset(name: str, data_root: str) -> Splits:
    root = Path(data_root).expanduser()
    if name in GRIDS:
        return GRIDS[name](root).splits()
    if name not in DATASETS:
        raise UserError(f"no data set or path is called {name!r}; there are {', '.join(sorted([*DATASETS, *GRIDS]))}")
    return DATASETS[name](root)


def set_up_data(H: Hyperparams) -> Splits:
    """The training, validation and test images of `H.dataset`, downloaded first if need be."""
    if path := own_path(H):
        return OwnPictures(path, H.column).splits(H.image_size, H.image_channels)
    return read_dataset(H.dataset, H.data_root)


def own_path(H: Hyperparams) -> Path | None:
    """Where the pictures are, if `H.dataset` is the user's own."""
    path = Path(H.data_root).expanduser() / H.dataset
    return path if H.dataset not in DATASETS | GRIDS and path.exists() else None
