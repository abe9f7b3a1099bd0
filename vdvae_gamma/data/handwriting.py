"""MNIST, OMNIGLOT, and the small digits that come with scikit-learn."""

import gzip
import struct
from pathlib import Path

import numpy as np

from vdvae_gamma.data.download import Download
from vdvae_gamma.data.images import Images, Splits, hold_out
from vdvae_gamma.errors import reading

_MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/{}-images-idx3-ubyte.gz"
MNIST = {
    "train": Download(_MNIST_URL.format("train"), "md5", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
    "t10k": Download(_MNIST_URL.format("t10k"), "md5", "9fb629c4189551a2d022fa330f9573f3"),
}
OMNIGLOT = Download(
    "https://github.com/yburda/iwae/raw/78a6075484bd7dd6f47a4bb9880d2295bc7a5220/datasets/OMNIGLOT/chardata.mat",
    "git",
    "016a3536ffe5e1d38e42563a18d7a78bfaf643ec",
)


def read_mnist(root: Path) -> Splits:
    train, test = (_read_idx(_find_idx(root, part)) for part in MNIST)
    return Splits(*hold_out(train, 5000, seed=0), Images.of(test))


def read_omniglot(root: Path) -> Splits:
    from scipy.io import loadmat

    found = (path for folder in ("", "OMNIGLOT", "omniglot") if (path := root / folder / "chardata.mat").exists())
    path = next(found, None) or OMNIGLOT.to(root / "chardata.mat")
    with reading(path, "OMNIGLOT's chardata.mat"):
        matrices = loadmat(path, variable_names=["data", "testdata"])
        train, test = (  # Each column is an image, itself stored column by column.
            np.rint(matrices[name] * 255).astype(np.uint8).reshape(28, 28, -1).T[..., None]
            for name in ("data", "testdata")
        )
    return Splits(*hold_out(train, 1345, seed=0), Images.of(test))


def read_digits(root: Path) -> Splits:
    """1,797 digits of 8×8 pixels (Alpaydin and Kaynak), with the top two of their 17 levels merged."""
    from sklearn.datasets import load_digits

    pixels = (load_digits().images.clip(max=15) * 17).astype(np.uint8)[..., None]
    train, held_out = hold_out(pixels, 256, seed=0)
    return Splits(train, held_out.first(128), Images(pixels, held_out.rows[128:]))


def _find_idx(root: Path, part: str) -> Path:
    names = [f"{part}-images{joint}idx3-ubyte{suffix}" for joint in "-." for suffix in ("", ".gz")]
    paths = (root / folder / name for folder in ("MNIST/raw", "MNIST", "mnist", "") for name in names)
    return next(filter(Path.is_file, paths), None) or MNIST[part].to(root / "MNIST/raw" / names[1])


def _read_idx(path: Path) -> np.ndarray:
    with reading(path, "MNIST images"):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, *shape = struct.unpack_from(">4I", content)
        if magic != 0x803:
            raise ValueError("it is not an idx file of bytes in three dimensions")
        return np.frombuffer(content, np.uint8, offset=16).reshape(*shape, 1)
