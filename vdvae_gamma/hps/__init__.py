"""Settings: typed and frozen, with presets, and with flags derived from the fields."""

from vdvae_gamma.hps.presets import HPARAMS_REGISTRY
from vdvae_gamma.hps.request import Request, add_flags, flag_words, settings
from vdvae_gamma.hps.schema import STORED, Hyperparams, Kind, names_of

__all__ = [
    "HPARAMS_REGISTRY",
    "STORED",
    "Hyperparams",
    "Kind",
    "Request",
    "add_flags",
    "flag_words",
    "names_of",
    "settings",
]
