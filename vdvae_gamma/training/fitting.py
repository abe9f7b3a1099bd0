"""The settings that `--hps images` takes from the pictures."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from vdvae_gamma.data import DATASETS
from vdvae_gamma.data.factors import GRIDS
from vdvae_gamma.data.own import OwnPictures, Survey
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Request, flag_words
from vdvae_gamma.hps.presets import Preset
from vdvae_gamma.ranks import Ranks

_LARGEST_SIDE = 64
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 200, 1000, 50_000


def fitted_to_pictures(request: Request, ranks: Ranks, say: Callable[[str], None]) -> Request:
    """The choices count as flags, under the user's own, so that a resumed run keeps them."""
    path = Path(request.get("data_root"), request.get("dataset")).expanduser()
    if not (request.get("dataset") and path.exists()):
        raise UserError(f"--hps images needs --dataset PATH, and there is nothing at {request.get('dataset')!r}")
    if (name := request.get("dataset")) in DATASETS | GRIDS:
        raise UserError(f"{name} is the name of one of our data sets: for your folder, write --dataset ./{name}")
    pictures, gpu = OwnPictures(path, request.get("column")), ranks.device.type == "cuda"
    chosen: Preset = {}
    if "enc_blocks" not in request.flags:
        typical = min(pictures.typical_side(), _LARGEST_SIDE)
        chosen = _layers(request.get("side") or (typical if typical <= 32 else typical // 8 * 8), gpu)
    side = replace(request, flags=chosen | request.flags).resolve().image_size
    splits = pictures.splits(side, channels=3)
    survey, n = Survey.of(splits), len(splits.train)
    batch = request.flags.get("n_batch") or max(
        1, min(64 if gpu else 16, n // (ranks.size * request.get("accumulate")))
    )
    chosen |= {
        "image_channels": 1 if survey.grey else 3,
        "likelihood": "bernoulli" if survey.binary else "logistic_mixture",
        "input_mean": survey.mean,
        "input_std": survey.std,
        "n_batch": batch,
    }
    if not request.flags.keys() & {"num_epochs", "num_minutes"}:
        chosen["num_steps"] = min(max(_EPOCHS * n // (batch * ranks.size), _FEWEST_STEPS), _MOST_STEPS)
    chosen = {name: value for name, value in chosen.items() if name not in request.flags}
    kind = "black and white" if survey.binary else "grey" if survey.grey else "colour"
    say(f"chose, for {kind} pictures at {side}×{side}: {' '.join(flag_words(chosen))}")
    return replace(request, flags=chosen | request.flags)


def _layers(side: int, gpu: bool) -> Preset:
    """Patches keep the finest map small. Each coarser one is the last over its smallest factor, down to 4 or less."""
    patches = [patch for patch in (1, 2, 4) if side % patch == 0]
    patch = next((patch for patch in patches if side // patch <= (32 if gpu else 16)), patches[-1])
    sizes = [side // patch]
    while sizes[-1] > 4:
        sizes.append(sizes[-1] // next(factor for factor in range(2, side + 1) if sizes[-1] % factor == 0))
    each, steps = 4 if gpu else 1, list(pairwise(sizes))
    encoder = [f"{fine}x{each - 1}," * gpu + f"{fine}d{fine // coarse}" for fine, coarse in steps]
    decoder = [f"{fine}m{coarse}" + f",{fine}x{each - 1}" * gpu for fine, coarse in reversed(steps)]
    return {
        "patch": patch,
        "enc_blocks": ",".join([*encoder, f"{sizes[-1]}x{each}"]),
        "dec_blocks": ",".join([f"{sizes[-1]}x{each}", *decoder, f"{sizes[0]}x{2 * each}"]),
        **({"width": 192, "num_mixtures": 5, "lr": 2e-3} if gpu else {}),
    }
