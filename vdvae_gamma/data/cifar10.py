"""CIFAR-10, from the Python or the binary batches, unpacked or still in their archive."""

import io
import pickle
import tarfile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from vdvae_gamma.data.download import Download
from vdvae_gamma.data.images import Images, Splits, hold_out
from vdvae_gamma.errors import UserError, reading

BINARY_ARCHIVE = Download(
    "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
    "sha256",
    "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
)
_BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
_LAYOUTS = ["cifar-10-batches-py", "cifar-10-batches-bin", "cifar-10-python.tar.gz", "cifar-10-binary.tar.gz"]


def read(root: Path) -> Splits:
    found = (root / name for name in _LAYOUTS if (root / name).exists())
    source = next(found, None) or BINARY_ARCHIVE.to(root / _LAYOUTS[-1])
    batches = _read_folder(source) if source.is_dir() else _read_archive(source)
    if missing := [name for name in _BATCHES if name not in batches]:
        raise UserError(f"{source} lacks {missing[0]}")
    train = np.concatenate([batches[name] for name in _BATCHES[:-1]])
    return Splits(*hold_out(train, 5000, seed=11172018), Images.of(batches["test_batch"]))


def _read_folder(folder: Path) -> dict[str, np.ndarray]:
    return {path.stem: _decode(path.read_bytes(), path) for path in folder.iterdir() if _is_batch(path.name)}


def _read_archive(path: Path) -> dict[str, np.ndarray]:
    batches = {}
    with reading(path, "a tar archive"), tarfile.open(path) as archive:
        for member in archive:
            name = PurePosixPath(member.name)
            if _is_batch(name.name) and (file := archive.extractfile(member)):
                batches[name.stem] = _decode(file.read(), path / name.name)
    return batches


def _is_batch(name: str) -> bool:
    return name.removesuffix(".bin") in _BATCHES


def _decode(content: bytes, path: Path) -> np.ndarray:
    with reading(path, "a CIFAR-10 batch"):
        if path.suffix == ".bin":
            rows = np.frombuffer(content, np.uint8).reshape(-1, 1 + 3072)[:, 1:]  # A label, then three planes.
        else:
            rows = _ArrayUnpickler(io.BytesIO(content), encoding="latin1").load()["data"]
        if not len(rows):
            raise ValueError("it is empty")
        return rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)


class _ArrayUnpickler(pickle.Unpickler):
    """Admits only what builds an array, so a batch cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        constructors = {"ndarray": np.ndarray, "dtype": np.dtype, "_reconstruct": np.empty(0).__reduce__()[0]}
        if module.partition(".")[0] != "numpy" or name not in constructors:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not part of an array")
        return constructors[name]
