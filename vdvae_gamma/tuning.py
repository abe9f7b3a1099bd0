"""How a model runs, as opposed to what it computes: precision, compilation and recomputation."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import torch
from torch.utils.checkpoint import checkpoint

from vdvae_gamma.errors import first_line
from vdvae_gamma.hps import Hyperparams
from vdvae_gamma.models.base import Model
from vdvae_gamma.ranks import Ranks

# A block is compiled once for each resolution, batch size and mode. torch's default allows only eight.
_MOST_COMPILATIONS = 256


def uses_bf16(H: Hyperparams, device: torch.device) -> bool:
    if H.precision != "auto":
        return H.precision == "bf16"
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def compiles(H: Hyperparams, device: torch.device) -> bool:
    return H.compile == "on" or (H.compile == "auto" and device.type == "cuda")


def tune(model: Model, H: Hyperparams) -> None:
    """Apply the speed settings to a model that is on its device. It can no longer be copied."""
    model.bf16_trunk = uses_bf16(H, model.device)
    torch.backends.cudnn.benchmark = True
    blocks = model.blocks()
    if compiles(H, model.device):
        torch._dynamo.config.recompile_limit = _MOST_COMPILATIONS
        warnings.filterwarnings("ignore", "TensorFloat32 tensor cores")  # The heads are fp32 on purpose.
        # Blocks of one shape share a compilation. With `fullgraph`, falling back to eager code is an error.
        for module, method in [*((block, "forward") for block in blocks), *model.other_compiled_methods()]:
            setattr(module, method, torch.compile(getattr(module, method), fullgraph=True, dynamic=False))
    if H.recompute and model.training:
        for block in blocks:
            # Noise is an input, so there is no random state to restore, unless the user added dropout.
            random = any(isinstance(module, torch.nn.modules.dropout._DropoutNd) for module in block.modules())
            block.forward = partial(checkpoint, block.forward, use_reentrant=False, preserve_rng_state=random)


def failure_on_any_rank(work: Callable[[], object], ranks: Ranks) -> str | None:
    """Try something that involves no other rank, and learn whether it worked on all of them."""
    failure = None
    try:
        work()
    except Exception as error:
        failure = first_line(getattr(error, "inner_exception", error))
    return next(filter(None, ranks.gather(failure)), None)


def compile_or_go_without(work: Callable[[], object], ranks: Ranks, say: Callable[[str], None]) -> bool:
    """Run `work` to compile its blocks. If that fails anywhere, every rank runs eager code from now on."""
    if failure := failure_on_any_rank(work, ranks):
        torch.compiler.set_stance("force_eager")
        say(f"going on without compiled blocks: {failure}")
    return not failure


def eagerly() -> AbstractContextManager[None]:
    """For one-off work, which is not worth compiling."""
    return torch.compiler.set_stance("force_eager")


def seed_device(device: torch.device, seed: int) -> None:
    """Like `torch.manual_seed` for one device, and cheap enough for every step."""
    default = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    default.manual_seed(seed)
