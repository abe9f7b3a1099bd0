"""The units of either kind of topic model, from its path. The linear network needs no torch."""

from pathlib import Path

from vdvae_gamma.gbn.network import Network
from vdvae_gamma.gbn.storage import StoredNetwork
from vdvae_gamma.hps import Request
from vdvae_gamma.project import Project
from vdvae_gamma.runs import Run


def load_topics(path: Path) -> tuple[Network, list[str] | None, tuple[int, ...] | None]:
    """The network, its vocabulary and the shape of its images."""
    if not (path.suffix == ".th" or Run(path).is_ours()):
        network, _, vocabulary, image_shape = StoredNetwork.load(path)
        return network, vocabulary, image_shape

    import torch

    from vdvae_gamma.evaluation.meanings import Meanings
    from vdvae_gamma.evaluation.trained import Trained

    trained = Trained.load(path, Request(), Project(), torch.device("cpu")).of_kind("text")
    return Meanings.of(trained.model), trained.checkpoint.vocabulary, None
