"""The networks whose features the Fréchet distance compares. They come with the `fid` extra."""

import hashlib
import importlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from vdvae_gamma.data.download import Download
from vdvae_gamma.errors import UserError, first_line, reading
from vdvae_gamma.tables.paper import FID_EXTRACTOR

STANDARD_WEIGHTS = Download(
    "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/weights-inception-2015-12-05-6726825d.pth",
    "sha256",
    "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2",
)


@dataclass(frozen=True)
class Extractor:
    name: str
    network: Callable[[Tensor], Tensor]  # From uint8 [N, 3, H, W] to [N, features].
    features: int
    device: torch.device

    @torch.no_grad()
    def __call__(self, images: np.ndarray) -> np.ndarray:
        pixels = torch.tensor(images, device=self.device).movedim(-1, 1).expand(-1, 3, -1, -1)
        # A CPU is fastest on as few images as keep the maps in its cache.
        parts = pixels.split(4 if self.device.type == "cpu" else len(pixels))
        features = torch.cat([self.network(part) for part in parts]).cpu().numpy()
        if not np.isfinite(features).all():
            raise UserError(f"{self.name} gives features that are not finite")
        return features


def load_extractor(weights: str | None, device: torch.device) -> Extractor:
    """`weights` is a file for torch-fidelity's Inception, `timm/NAME`, or None for the standard file."""
    if weights and weights.startswith("timm/") and not Path(weights).exists():
        extractor = _from_timm(weights, device)
    else:
        extractor = _inception(Path(weights).expanduser() if weights else None, device)
    extractor(np.full((1, 32, 32, 3), 128, np.uint8))  # Fail now, and not after the sampling.
    return extractor


def _inception(path: Path | None, device: torch.device) -> Extractor:
    library = _import("torch_fidelity")
    if path is None:  # Where torch-fidelity keeps it, so that one download serves both.
        cached = Path(torch.hub.get_dir(), "checkpoints", Path(STANDARD_WEIGHTS.url).name)
        path = STANDARD_WEIGHTS.to(cached, alternative="give --weights FILE")
    with reading(path, "weights for torch-fidelity's Inception"):
        content = path.read_bytes()
        # The library unpickles whatever it is given, so it gets a copy that holds only tensors.
        tensors = io.BytesIO()
        torch.save(torch.load(io.BytesIO(content), map_location="cpu", weights_only=True), tensors)
        tensors.seek(0)
        network = _tuned(library.FeatureExtractorInceptionV3("inception", ["2048"], tensors), device)
    digest = hashlib.sha256(content).hexdigest()
    name = FID_EXTRACTOR if digest == STANDARD_WEIGHTS.digest else f"inception-sha256-{digest[:12]}"
    return Extractor(name, lambda pixels: network(pixels)[0], 2048, device)


def _from_timm(name: str, device: torch.device) -> Extractor:
    library = _import("timm")
    try:
        network = library.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0)
    except Exception as error:
        raise UserError(f"cannot load {name} from Hugging Face: {first_line(error)}") from error
    config, network = network.pretrained_cfg, _tuned(network, device)
    mean, std = (255 * torch.tensor(config[key], device=device).view(3, 1, 1) for key in ("mean", "std"))

    def features(pixels: Tensor) -> Tensor:
        return network(F.interpolate((pixels - mean) / std, config["input_size"][1:], mode="bilinear", antialias=True))

    return Extractor(name, features, network.head_hidden_size, device)


def _tuned(network: nn.Module, device: torch.device) -> Any:
    """The same function, channels last, with each plain batch norm folded into the convolution before it."""
    network.requires_grad_(False).eval()
    for module in list(network.modules()):
        conv, norm = getattr(module, "conv", None), getattr(module, "bn", None)
        if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
            module.conv, module.bn = fuse_conv_bn_eval(conv, norm), nn.Identity()
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except (ImportError, RuntimeError) as error:  # A torchvision built for another torch raises the second.
        raise UserError(
            f"fid needs {name} and a torchvision that fits your torch: "
            f'pip install "vdvae-gamma[fid]" ({first_line(error)})'
        ) from error
