"""Presets. The paper fixes only their depths; docs/model.md says which values are ours."""

from typing import Any

Preset = dict[str, Any]

_BINARY: Preset = {"image_channels": 1, "likelihood": "bernoulli", "border": 2}

# What naming a data set implies. Presets and flags both win over these.
DATASET_DEFAULTS: dict[str, Preset] = {
    "cifar10": {"input_mean": 120.63838, "input_std": 64.16736},
    "imagenet32": {"input_mean": 116.2373, "input_std": 69.37404},
    "imagenet64": {"input_mean": 115.92961967, "input_std": 69.37404},
    "ffhq_256": {"input_mean": 112.8666757481, "input_std": 69.84780273, "bits": 5},
    "ffhq_1024": {"input_mean": 0.4387 * 255, "input_std": 0.2743 * 255},
    "celeba64": {"flip": True},
    "mnist": {**_BINARY, "input_mean": 33.0, "input_std": 86.0},
    "omniglot": {**_BINARY, "input_mean": 21.0, "input_std": 70.0},
    "20news": {"max_words": 2000},
    "r8": {"max_words": 7688},
    "rcv1": {"max_words": 10_000},
    "digits": {"image_channels": 1, "bits": 4, "input_mean": 81.5, "input_std": 99.5},
}

_VDVAE: Preset = {
    "dataset": "cifar10",
    "enc_blocks": "32x11,32d2,16x6,16d2,8x6,8d2,4x3,4d4,1x3",
    "dec_blocks": "1x1,4m1,4x2,8m4,8x5,16m8,16x10,32m16,32x21",
    "width": 384,
    "zdim": 16,
    "n_batch": 16,
    "lr": 2e-4,
    "wd": 0.01,
    "warmup_iters": 100,
    "ema_rate": 0.9999,
}
_CIFAR10: Preset = {**_VDVAE, "dec_blocks": "1x1,4m1,4x2,8m4,8x4,16m8,16x8,32m16,32x14", "num_epochs": 700}
_MNIST: Preset = {
    **_VDVAE,
    "dataset": "mnist",
    "enc_blocks": "32x2,32d2,16x4,16d2,8x3,8d2,4x2,4d4,1x2",
    "dec_blocks": "1x1,4m1,4x1,8m4,8x3,16m8,16x5,32m16,32x2",
    "width": 128,
    "zdim": 8,
    "n_batch": 32,
    "lr": 5e-4,
    "num_epochs": 400,
}
_CELEBA64: Preset = {
    **_VDVAE,
    "dataset": "celeba64",
    "enc_blocks": "64x6,64d2," + _VDVAE["enc_blocks"],
    "dec_blocks": "1x2,4m1,4x2,8m4,8x5,16m8,16x9,32m16,32x13,64m32,64x6",
    "n_batch": 8,
    "num_epochs": 90,
}
_IMAGENET32: Preset = {
    **_VDVAE,
    "dataset": "imagenet32",
    "enc_blocks": "32x15,32d2,16x9,16d2,8x8,8d2,4x6,4d4,1x6",
    "dec_blocks": "1x2,4m1,4x4,8m4,8x9,16m8,16x19,32m16,32x40",
    "width": 512,
    "n_batch": 8,
    "lr": 1.5e-4,
    "ema_rate": 0.999,
    "skip_threshold": 300.0,
    "epochs_per_eval": 1,
}
_IMAGENET64: Preset = {
    **_IMAGENET32,
    "dataset": "imagenet64",
    "enc_blocks": "64x11,64d2,32x20,32d2,16x9,16d2,8x8,8d2,4x7,4d4,1x5",
    "dec_blocks": "1x2,4m1,4x3,8m4,8x7,16m8,16x15,32m16,32x31,64m32,64x12",
    "n_batch": 4,
    "grad_clip": 220.0,
    "skip_threshold": 380.0,
}
_FFHQ256: Preset = {
    **_IMAGENET64,
    "dataset": "ffhq_256",
    "enc_blocks": "256x3,256d2,128x8,128d2,64x12,64d2,32x17,32d2,16x7,16d2,8x5,8d2,4x5,4d4,1x4",
    "dec_blocks": "1x2,4m1,4x3,8m4,8x4,16m8,16x9,32m16,32x21,64m32,64x13,128m64,128x7,256m128",
    "n_batch": 1,
    "grad_clip": 130.0,
    "skip_threshold": 180.0,
    "num_images_visualize": 2,
    "num_variables_visualize": 3,
    "num_temperatures_visualize": 1,
}
_FFHQ1024: Preset = {
    **_FFHQ256,
    "dataset": "ffhq_1024",
    "data_root": "./ffhq_images1024x1024",
    "enc_blocks": "1024x1,1024d2,512x3,512d2,256x5,256d2,128x7,128d2,64x10,64d2,32x14,32d2,16x7,16d2,"
    "8x5,8d2,4x5,4d4,1x4",
    "dec_blocks": "1x2,4m1,4x3,8m4,8x4,16m8,16x9,32m16,32x20,64m32,64x14,128m64,128x7,256m128,256x2,512m256,1024m512",
    "width": 16,
    "custom_width_str": "512:32,256:64,128:512,64:512,32:512,16:512,8:512,4:512,1:512",
    "num_mixtures": 2,
    "lr": 7e-5,
    "grad_clip": 360.0,
    "skip_threshold": 500.0,
    "iters_per_images": 25000,
    "num_images_visualize": 1,
    "num_variables_visualize": 0,
    "num_temperatures_visualize": 4,
}
_FAST: Preset = {
    "num_minutes": 60.0,
    "optimizer": "muon",
    "lr_decay": "linear",
    "warmup_iters": 20,
    "adam_beta2": 0.99,
    "wd": 0.01,
    "ema_rate": 0.995,
    "epochs_per_eval": 20,
    "eval_limit": 1000,
}
_MNIST_FAST: Preset = {
    **_FAST,
    "dataset": "mnist",
    "posterior": "gamma",
    "border": 0,
    "patch": 4,
    "enc_blocks": "7x2",
    "dec_blocks": "7x5",
    "width": 64,
    "bottleneck_multiple": 0.375,
    "zdim": 2,
    "n_batch": 32,
    "lr": 6e-3,
    "wd": 0.03,
    "kl_warmup": 0.1,
}
_CIFAR10_FAST: Preset = {
    **_FAST,
    "dataset": "cifar10",
    "patch": 2,
    "enc_blocks": "16d2,8",
    "dec_blocks": "8,16m8,16x3",
    "width": 64,
    "zdim": 6,
    "num_mixtures": 1,
    "n_batch": 16,
    "lr": 3.5e-3,
    "adam_beta1": 0.95,
    "grad_clip": 3.0,
    "skip_threshold": -1.0,
    "kl_warmup": 0.4,
}
_DEMO: Preset = {
    "dataset": "digits",
    "enc_blocks": "8d2,4d2,2",
    "dec_blocks": "2,4m2,8m4",
    "width": 32,
    "bottleneck_multiple": 0.5,
    "zdim": 2,
    "num_mixtures": 1,
    "n_batch": 64,
    "lr": 1.2e-2,
    "adam_beta2": 0.99,
    "wd": 0.01,
    "warmup_iters": 50,
    "ema_rate": 0.99,
    "num_epochs": 55,
    "iters_per_print": 250,
    "num_images_visualize": 16,
    "num_variables_visualize": 2,
    "num_temperatures_visualize": 6,
    "compile": "off",  # Compiling would take longer than the run.
}
_TEXT: Preset = {
    "model": "text",
    "dataset": "demo",
    "width": 64,
    "n_batch": 200,
    "lr": 6e-3,
    "lr_decay": "linear",
    "warmup_iters": 20,
    "adam_beta2": 0.99,
    "ema_rate": 0.98,
    "grad_clip": 3.0,
    "kl_weight": 0.3,
    "kl_warmup": 0.3,
    "num_minutes": 60.0,
    "num_steps": 2000,
    "iters_per_eval": 500,
    # Batches differ in size, and the whole step is small.
    "micro_batch": 2000,
    "precision": "fp32",
    "compile": "off",
    "cuda_graph": False,
}

HPARAMS_REGISTRY: dict[str, Preset] = {
    "demo": _DEMO,
    "mnist": _MNIST,
    "omniglot": {**_MNIST, "dataset": "omniglot"},
    "cifar10": _CIFAR10,
    "celeba64": _CELEBA64,
    "imagenet32": _IMAGENET32,
    "imagenet64": _IMAGENET64,
    "ffhq256": _FFHQ256,
    "ffhq1024": _FFHQ1024,
    "vdvae_cifar10": {**_VDVAE, "latent": "gaussian", "lr_drop_epoch": -1},
    "mnist_fast": _MNIST_FAST,
    "cifar10_fast": _CIFAR10_FAST,
    "text": _TEXT,
    "20news": {**_TEXT, "dataset": "20news", "warm_sweeps": 1000, "eta": 0.03},
    "r8": {**_TEXT, "dataset": "r8", "warm_sweeps": 1000, "eta": 0.01},
    "rcv1": {**_TEXT, "dataset": "rcv1", "warm_sweeps": 200, "num_steps": 20_000, "iters_per_eval": 5000},
    "paper": {"heads": "paper"},
}

# The fast presets are sized for a CPU. A new run on a GPU takes these instead, which are not yet tuned.
GPU_SIZES: dict[str, Preset] = {
    "mnist_fast": {
        "patch": 2,
        "enc_blocks": "14x2,14d2,7x4",
        "dec_blocks": "7x8,14m7,14x3",
        "width": 128,
        "bottleneck_multiple": 0.5,
        "n_batch": 256,
        "lr": 3e-3,
        "epochs_per_eval": 10,
    },
    "cifar10_fast": {
        "enc_blocks": "16x3,16d2,8x2,8d2,4x2",
        "dec_blocks": "4x2,8m4,8x3,16m8,16x13",
        "width": 192,
        "bottleneck_multiple": 0.334,
        "num_mixtures": 5,
        "n_batch": 128,
        "lr": 2e-3,
        "kl_warmup": 0.1,
        "epochs_per_eval": 10,
    },
}
