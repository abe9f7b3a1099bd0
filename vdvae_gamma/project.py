"""What a checkout's hps.py, data.py and vae.py may replace."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from vdvae_gamma.hps import HPARAMS_REGISTRY, Hyperparams
from vdvae_gamma.hps.presets import Preset

if TYPE_CHECKING:
    from vdvae_gamma.data import Splits
    from vdvae_gamma.models.hierarchy import VAE


def _set_up_data(H: Hyperparams) -> Splits:
    from vdvae_gamma.data import set_up_data

    return set_up_data(H)


def _build_model(H: Hyperparams) -> VAE:
    from vdvae_gamma.models.hierarchy import VAE

    return VAE(H)


@dataclass(frozen=True)
class Project:
    """The two functions import what they need when called, so that `--help` does not wait for torch."""

    presets: Mapping[str, Preset] = field(default_factory=lambda: HPARAMS_REGISTRY)
    set_up_data: Callable[[Hyperparams], Splits] = _set_up_data
    build_model: Callable[[Hyperparams], VAE] = _build_model

    def image_model(self, H: Hyperparams) -> VAE:
        from vdvae_gamma.models.single import SingleVAE

        return SingleVAE(H) if H.model == "single" else self.build_model(H)
