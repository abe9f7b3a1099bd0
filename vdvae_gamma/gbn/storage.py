"""The files of a fit (docs/runs.md): NumPy archives that hold no pickle, each with its version."""

import json
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from vdvae_gamma.errors import UserError, reading
from vdvae_gamma.files import replacing
from vdvae_gamma.gbn.network import Arrays, Network
from vdvae_gamma.gbn.settings import Settings

FORMAT_VERSION = 1


def write_archive(path: Path, kind: str, facts: dict[str, Any], arrays: Arrays) -> None:
    text = json.dumps({"format": f"vdvae-gamma {kind}", "version": FORMAT_VERSION, **facts})
    content: dict[str, Any] = arrays | {"facts": np.frombuffer(text.encode(), np.uint8)}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **content)


def read_archive(path: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    with (
        reading(path, f"a stored {kind}"),
        path.open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
    ):
        facts = json.loads(archive["facts"].tobytes()) if "facts" in archive else {}
        if facts.get("format") != f"vdvae-gamma {kind}":
            raise UserError(f"{path} is not a stored {kind}")
        if facts["version"] > FORMAT_VERSION:
            raise UserError(f"{path} has format version {facts['version']}: upgrade vdvae-gamma to read it")
        return facts, {name: archive[name] for name in archive if name != "facts"}


def stored_settings(facts: dict[str, Any]) -> Settings:
    return Settings(**facts["settings"] | {"widths": tuple(facts["settings"]["widths"])})


class StoredNetwork(NamedTuple):
    network: Network
    settings: Settings
    vocabulary: list[str] | None = None
    image_shape: tuple[int, ...] | None = None

    def save(self, path: Path) -> None:
        network = self.network
        facts = self._asdict() | {"settings": vars(self.settings), "value_rate": network.value_rate}
        del facts["network"]
        arrays = {f"phi{layer}": phi for layer, phi in enumerate(network.phi)}
        write_archive(path, "network", facts, arrays | {"r": network.r, "c": network.c})

    @classmethod
    def load(cls, path: Path) -> Self:
        """From a file, or from a run's folder."""
        if path.is_dir():
            path = path / "network.npz"
            if not path.exists():
                raise UserError(f"{path.parent} holds no finished gamma belief network")
        facts, arrays = read_archive(path, "network")
        with reading(path, "a stored network"):
            settings, r, c = stored_settings(facts), arrays["r"].astype(np.float32), arrays["c"]
            phi = [np.ascontiguousarray(arrays[f"phi{layer}"], np.float32) for layer in range(len(c))]
            # The kernels do not check their indices.
            if [each.shape[1:] for each in phi] != [*(each.shape[:1] for each in phi[1:]), r.shape]:
                raise ValueError("its layers do not fit together")
            network = Network(phi, r, c, settings.link, facts["value_rate"])
            return cls(network, settings, facts["vocabulary"], facts["image_shape"] and tuple(facts["image_shape"]))
