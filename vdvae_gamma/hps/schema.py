"""Every setting: its type, default, bounds, help, and whether a run may change it."""

import math
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from typing import Any, Literal, get_args, get_origin

from vdvae_gamma.errors import UserError
from vdvae_gamma.hps.layers import LayerSpec, parse_decoder, parse_encoder, parse_units, parse_widths


class Kind(Enum):
    MODEL = auto()  # Defines what the weights mean, so it never changes.
    RECIPE = auto()  # Fixed for a run's training, but not for evaluating or fine-tuning its weights.
    SCHEDULE = auto()  # Shapes the result, but may be changed on resume.
    FREE = auto()  # Logging and speed: carried over on resume, and may be changed there.
    LOCAL = auto()  # Belongs to one invocation on one machine, and is not stored with weights.


def _setting(kind: Kind, default: Any, help: str, **bounds: float) -> Any:
    return field(default=default, metadata={"kind": kind, "help": help, **bounds})


MODEL, RECIPE, SCHEDULE, FREE, LOCAL = Kind
STORED = MODEL, RECIPE, SCHEDULE, FREE


@dataclass(frozen=True, kw_only=True)
class Hyperparams:
    model: Literal["hierarchy", "single", "text"] = _setting(
        MODEL, "hierarchy", "VDVAE's network, one layer on 64x64 images, or a bag of words'"
    )
    enc_blocks: str = _setting(MODEL, "", "encoder layer string, such as 32x2,32d2,16x2")
    dec_blocks: str = _setting(MODEL, "", "decoder layer string, such as 16x2,32m16,32x2")
    width: int = _setting(MODEL, 512, "channels of the trunk", least=1)
    custom_width_str: str = _setting(MODEL, "", "other widths, as resolution:width,...")
    bottleneck_multiple: float = _setting(MODEL, 0.25, "a block's middle width over its outer", above=0)
    patch: int = _setting(MODEL, 1, "pixels a side that one position of the finest map covers", least=1)
    zdim: int = _setting(MODEL, 16, "latent channels of a layer", least=1)
    no_bias_above: int = _setting(MODEL, 64, "resolutions up to this start from a learned map", least=0)
    latent: Literal["gamma", "gaussian"] = _setting(MODEL, "gamma", "latent family; gaussian is VDVAE")
    posterior: Literal["weibull", "gamma"] = _setting(MODEL, "weibull", "of gamma latents; gamma has no KL floor")
    heads: Literal["default", "paper"] = _setting(MODEL, "default", "parameterisation of gamma latents")
    likelihood: Literal["logistic_mixture", "bernoulli", "poisson", "gaussian", "cross_entropy"] = _setting(
        MODEL, "logistic_mixture", "distribution of a pixel"
    )
    num_mixtures: int = _setting(MODEL, 10, "components of the logistic mixture", least=1)
    bits: int = _setting(MODEL, 8, "bits a channel that the mixture or Gaussian scores", least=1, below=9)
    image_channels: int = _setting(MODEL, 3, "1 for grey, 3 for colour", least=1)
    border: int = _setting(MODEL, 0, "zero pixels added on each side, and not scored", least=0)
    input_mean: float = _setting(MODEL, 127.5, "the encoder reads (pixel - mean) / std", least=0)
    input_std: float = _setting(MODEL, 64.0, "see --input_mean", above=0)
    regulariser: Literal["none", "factor", "tc", "dip_i", "dip_ii"] = _setting(
        MODEL, "none", "single: FactorVAE's, β-TCVAE's or DIP-VAE's; β-VAE is --kl_weight"
    )
    widths: str = _setting(MODEL, "256,128,64,32,16", "text: units of each layer, from the topics up")
    decoder: Literal["nonlinear", "linear"] = _setting(MODEL, "nonlinear", "text: linear is the GBN's, as in WHAI")
    train_topics: bool = _setting(MODEL, False, "text: go on changing the topics after the warm start")

    dataset: str = _setting(RECIPE, "cifar10", "name of the data set, or the path of pictures or a corpus")
    fit_to_data: bool = _setting(RECIPE, False, "choose the size, likelihood, layers and length from the pictures")
    side: int | None = _setting(RECIPE, None, "but take this size; unset: theirs, up to 64", least=4, below=1025)
    max_words: int = _setting(RECIPE, 20_000, "text: the largest vocabulary", least=1)
    column: str | None = _setting(RECIPE, None, "the text column of a table, or the array of a .mat or .npz")
    documents_in: Literal["auto", "rows", "columns"] = _setting(RECIPE, "auto", "text: of a .mat's matrix")
    encoding: str = _setting(RECIPE, "utf-8-sig", "text: of its files, such as cp1252")
    warm_sweeps: int = _setting(RECIPE, 300, "text: Gibbs sweeps that find the first topics", least=0)
    eta: float = _setting(RECIPE, 0.02, "text: the topics' Dirichlet prior", least=1e-6)
    flip: bool = _setting(RECIPE, False, "mirror half of the training images")
    seed: int = _setting(RECIPE, 0, "decides initial weights, batch order and noise", least=0, below=2**32)
    n_batch: int = _setting(RECIPE, 32, "examples a rank takes in one pass", least=1)
    accumulate: int = _setting(RECIPE, 1, "passes an update; multiplies the global batch", least=1)
    wd: float = _setting(RECIPE, 0.0, "AdamW's weight decay", least=0)
    adam_beta1: float = _setting(RECIPE, 0.9, "decay of Adam's first moment", least=0, below=1)
    adam_beta2: float = _setting(RECIPE, 0.9, "decay of Adam's second moment", least=0, below=1)
    ema_rate: float = _setting(RECIPE, 0.999, "decay of the evaluated average of weights", least=0, below=1)

    optimizer: Literal["adamw", "apex", "muon"] = _setting(SCHEDULE, "adamw", "apex is NVIDIA's AdamW")
    lr: float = _setting(SCHEDULE, 1.5e-4, "learning rate", least=0)
    warmup_iters: int = _setting(SCHEDULE, 0, "steps of linear warm-up", least=0)
    num_epochs: int = _setting(SCHEDULE, 10000, "length of the run", least=1)
    num_steps: int | None = _setting(SCHEDULE, None, "length of the run, if it comes sooner", least=1)
    num_minutes: float | None = _setting(SCHEDULE, None, "the same in time; --max_minutes then sets this", above=0)
    lr_decay: Literal["drop", "linear"] = _setting(SCHEDULE, "drop", "tenfold at once, or to zero over the last 70%%")
    lr_drop_epoch: int | None = _setting(
        SCHEDULE, None, "epoch at which the rate drops; unset: after 80%% of the run; -1: never", least=-1
    )
    kl_weight: float = _setting(SCHEDULE, 1.0, "weight of the KL in the loss, β; 1 is the ELBO", least=0)
    kl_warmup: float = _setting(
        SCHEDULE, 0.0, "share of the run over which the KL's weight rises from a tenth", least=0, below=1
    )
    strength: float = _setting(SCHEDULE, 1.0, "of the regulariser: γ, β - 1 or λ off the diagonal", least=0)
    grad_clip: float = _setting(SCHEDULE, 200.0, "largest gradient norm applied", above=0)
    skip_threshold: float = _setting(SCHEDULE, 400.0, "skip updates from this gradient norm up; -1: off")

    iters_per_print: int = _setting(FREE, 1000, "steps between log lines", least=1)
    iters_per_save: int = _setting(FREE, 10000, "steps between saves of latest-*", least=1)
    iters_per_ckpt: int = _setting(FREE, 25000, "steps between saves of iter-N-*", least=1)
    iters_per_images: int = _setting(FREE, 10000, "steps between sample grids", least=1)
    epochs_per_eval: int = _setting(FREE, 10, "epochs between validations", least=1)
    iters_per_eval: int | None = _setting(FREE, None, "validate by steps instead of epochs", least=1)
    eval_limit: int | None = _setting(FREE, None, "validate on the first N examples only", least=1)
    num_images_visualize: int = _setting(FREE, 8, "columns of a sample grid; 0: no grids", least=0)
    num_variables_visualize: int = _setting(FREE, 6, "its rows of reconstructions", least=0)
    num_temperatures_visualize: int = _setting(FREE, 3, "its rows of samples", least=0, below=11)
    tensorboard: bool = _setting(FREE, False, "also write the curves as event files")
    precision: Literal["auto", "bf16", "fp32"] = _setting(FREE, "auto", "auto: bf16 on a GPU that has it")
    compile: Literal["auto", "on", "off"] = _setting(FREE, "auto", "compile the blocks; auto: on a GPU")
    cuda_graph: bool = _setting(FREE, True, "capture the step in a CUDA graph on a GPU")
    recompute: bool = _setting(FREE, False, "save memory by recomputing blocks in the backward pass")
    micro_batch: int | None = _setting(FREE, None, "split a pass; unset: to fit a CPU's memory", least=1)

    max_steps: int | None = _setting(LOCAL, None, "save and exit on reaching this step", least=0)
    max_minutes: float | None = _setting(LOCAL, None, "save and exit after training this long", above=0)
    device: Literal["auto", "cpu", "cuda"] = _setting(LOCAL, "auto", "auto: a GPU if there is one")
    port: int = _setting(LOCAL, 0, "where MPI ranks meet; 0: a free port", least=0, below=65536)
    data_root: str = _setting(LOCAL, "./", "folder of the data sets")
    vocab: str | None = _setting(LOCAL, None, "text: a file of the words to count, or of a matrix's columns")
    save_dir: str = _setting(LOCAL, "./saved_models", "folder of the runs")
    desc: str = _setting(LOCAL, "test", "this run's folder within --save_dir")
    restore_path: str | None = _setting(LOCAL, None, "take the weights from this file")
    restore_ema_path: str | None = _setting(LOCAL, None, "take the averaged weights from this file")
    restore_optimizer_path: str | None = _setting(LOCAL, None, "take Adam's state from this file")
    restore_log_path: str | None = _setting(LOCAL, None, "take the step and epoch from this file")

    def __post_init__(self) -> None:
        for spec in fields(self):
            _check_value(spec.name, getattr(self, spec.name), spec.type, dict(spec.metadata))
        if self.skip_threshold <= 0 and self.skip_threshold != -1:
            raise UserError(f"--skip_threshold must be positive, or -1 for off, not {self.skip_threshold}")
        if self.lr_decay == "linear" and self.lr_drop_epoch is not None:
            raise UserError("--lr_drop_epoch goes with --lr_decay drop")
        if self.likelihood == "logistic_mixture" and self.image_channels not in (1, 3):
            raise UserError("the logistic mixture needs --image_channels 1 or 3")
        if self.likelihood == "poisson" and not self.input_mean:
            raise UserError("the Poisson likelihood needs --input_mean above 0")
        if self.regulariser != "none" and self.model != "single":
            raise UserError("--regulariser needs the single-layer model, as in --hps cars3d")
        {"hierarchy": self._check_hierarchy, "single": self._check_single, "text": self._check_text_model}[self.model]()

    def _check_single(self) -> None:
        if self.border or self.patch > 1:
            raise UserError("the single-layer model has no --border or --patch")
        if self.regulariser != "none" and self.rows_at_once < self.n_batch:
            raise UserError(f"a regulariser needs the whole batch at once: set --micro_batch {self.n_batch}")

    def _check_text_model(self) -> None:
        parse_units(self.widths)
        if self.decoder == "linear" and self.latent == "gaussian":
            raise UserError("--decoder linear needs gamma latents")
        if not (self.warm_sweeps or self.train_topics):
            raise UserError("with --warm_sweeps 0 the topics would stay random: add --train_topics")

    def _check_hierarchy(self) -> None:
        encoded = {size for r, pooling in self.encoder_specs for size in (r, r // (pooling or 1))}
        if self.decoder_specs[-1].resolution != self.resolution:
            raise UserError(f"--dec_blocks must end at {self.resolution}, where --enc_blocks starts")
        if self.width_at(self.resolution) != self.width:
            raise UserError(f"--custom_width_str cannot change resolution {self.resolution}: use --width")
        if self.image_size < 1:
            raise UserError(f"--border {self.border} leaves no pixels at resolution {self.resolution}")
        for resolution, mixin in self.decoder_specs:
            if resolution not in encoded:
                raise UserError(f"--dec_blocks uses resolution {resolution}, which --enc_blocks lacks")
            if mixin and self.width_at(mixin) < self.width_at(resolution):
                raise UserError(f"--custom_width_str makes resolution {mixin} narrower than {resolution}")
        for resolution, pooling in self.encoder_specs:
            if self.middle_width_at(resolution) < 1:
                raise UserError(f"--bottleneck_multiple leaves no channels at width {self.width_at(resolution)}")
            if pooling and self.width_at(resolution // pooling) < self.width_at(resolution):
                raise UserError(f"--custom_width_str narrows the encoder below resolution {resolution}")

    @property
    def encoder_specs(self) -> list[LayerSpec]:
        return parse_encoder(self.enc_blocks)

    @property
    def decoder_specs(self) -> list[LayerSpec]:
        return parse_decoder(self.dec_blocks)

    @property
    def resolution(self) -> int:
        """The side of the network's finest map: the image with its border, in patches."""
        return 64 if self.model == "single" else self.encoder_specs[0].resolution

    @property
    def image_size(self) -> int:
        return self.resolution * self.patch - 2 * self.border

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.image_size, self.image_size, self.image_channels

    @property
    def rows_at_once(self) -> int:
        return min(self.n_batch, self.micro_batch or self.n_batch)

    @property
    def drop_epoch(self) -> float:
        if self.lr_drop_epoch is None:
            return math.ceil(self.num_epochs * 4 / 5)
        return math.inf if self.lr_drop_epoch < 0 else self.lr_drop_epoch

    def width_at(self, resolution: int) -> int:
        return parse_widths(self.custom_width_str).get(resolution, self.width)

    def middle_width_at(self, resolution: int) -> int:
        return int(self.width_at(resolution) * self.bottleneck_multiple)

    def values(self, *kinds: Kind) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names_of(*kinds)}


def names_of(*kinds: Kind) -> list[str]:
    return [spec.name for spec in fields(Hyperparams) if spec.metadata["kind"] in kinds]


def _check_value(name: str, value: Any, annotation: Any, bounds: dict[str, Any]) -> None:
    def refuse(wanted: str) -> UserError:
        return UserError(f"--{name} must be {wanted}, not {value!r}")

    if get_origin(annotation) is Literal:
        if value not in get_args(annotation):
            raise refuse(" or ".join(get_args(annotation)))
        return
    types = get_args(annotation) or (annotation,)
    if not isinstance(value, (*types, int) if float in types else types):
        raise refuse(f"of type {types[0].__name__}")
    if isinstance(value, int | float):
        if not math.isfinite(value):
            raise refuse("finite")
        if value < bounds.get("least", -math.inf):
            raise refuse(f"at least {bounds['least']}")
        if value <= bounds.get("above", -math.inf):
            raise refuse(f"above {bounds['above']}")
        if value >= bounds.get("below", math.inf):
            raise refuse(f"below {bounds['below']}")
