"""Gamma against Gaussian latents with the same network, steps and settings. docs/results.md has the figures."""

import argparse
import itertools
import os
import subprocess
import sys
from pathlib import Path

from vdvae_gamma.hps import flag_words

SHARED = {
    "bottleneck_multiple": 0.25,
    "optimizer": "muon",
    "lr": 4e-3,
    "lr_decay": "linear",
    "warmup_iters": 20,
    "adam_beta2": 0.99,
    "wd": 0.01,
    "ema_rate": 0.98,
    "num_images_visualize": 0,
    "iters_per_eval": 10**6,
    "compile": "on",
}
MNIST = {"dataset": "mnist", "border": 0, "patch": 4, "enc_blocks": "7"}
CIFAR10 = {"dataset": "cifar10", "patch": 2, "enc_blocks": "16d2,8", "num_mixtures": 1}
WIDE, DEEP = {"width": 64, "max_steps": 10_000}, {"width": 32, "max_steps": 3_000, "n_batch": 4}
STUDIES = {
    "mnist-wide": MNIST | WIDE | {"dec_blocks": "7x2", "zdim": 4, "n_batch": 8},
    "mnist-deep": MNIST | DEEP | {"dec_blocks": "7x30", "zdim": 1},
    "cifar10-wide": CIFAR10 | WIDE | {"dec_blocks": "8,16m8", "zdim": 12, "n_batch": 4},
    "cifar10-deep": CIFAR10 | DEEP | {"dec_blocks": "8x27,16m8,16x2", "zdim": 2},
}
LATENTS = {  # The flags, and how many seeds.
    "default": ({}, 3),
    "gaussian": ({"latent": "gaussian"}, 3),
    "gamma": ({"posterior": "gamma"}, 1),
    "paper": ({"heads": "paper"}, 1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--latents", nargs="+", choices=LATENTS, default=list(LATENTS))
    parser.add_argument("--seeds", nargs="+", type=int, help="[three for default and gaussian, else one]")
    parser.add_argument("--data_root", default="./")
    parser.add_argument("--save_dir", type=Path, default=Path("saved_models/latents"), help="[%(default)s]")
    args = parser.parse_args()
    for study, latents in itertools.product(args.studies, args.latents):
        flags, seeds = LATENTS[latents]
        for seed in args.seeds or range(seeds):
            place = {"data_root": args.data_root, "save_dir": args.save_dir, "desc": f"{study}-{latents}-{seed}"}
            train_and_test(SHARED | STUDIES[study] | flags | place | {"seed": seed})
    command("table", str(args.save_dir), "--only", "runs")


def train_and_test(settings: dict) -> None:
    # The run stops a step before its schedule ends, and so without a validation.
    command("train", "--resume", *flag_words(settings | {"num_steps": settings["max_steps"] + 1}))
    evaluate = "evaluate", str(settings["save_dir"] / settings["desc"]), "--compile", "off", "--n_batch", "100"
    command(*evaluate)
    if settings["dataset"] == "mnist":
        command(*evaluate, "--iw_samples", "100", "--limit", "200")


def command(*words: str) -> None:
    # These networks are so small that calling their kernels from Python would take most of a CPU's time.
    environment = {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_CPP_WRAPPER": "1"} | os.environ
    if code := subprocess.call([sys.executable, "-m", "vdvae_gamma", *words], env=environment):
        sys.exit(code)


if __name__ == "__main__":
    main()
