"""The rows of the speed table. Each takes both of its sides one after the other, on the same images."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from bench import EAGER_FP32, TRAIN, Bench, Flags, execute
from torch.utils.flop_counter import FlopCounterMode

from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import HPARAMS_REGISTRY, settings
from vdvae_gamma.models.hierarchy import VAE


class Line(NamedTuple):
    what: str
    ours: float
    other: float | None = None
    against: str = "baseline"


def architecture(preset: str) -> Flags:
    """On colour images, since the peer reads no others."""
    flags = {name: HPARAMS_REGISTRY[preset][name] for name in ("enc_blocks", "dec_blocks", "width", "zdim", "n_batch")}
    return flags | {"dataset": f"imagenet{settings(preset).resolution}"}


UNTUNED: Flags = {
    "enc_blocks": "32x3,32d4,8x5,8d4,2x2,2d2,1x1",
    "dec_blocks": "1x2,2m1,2x2,8m2,8x6,32m8,32x4",
    "width": 200,
    "zdim": 12,
    "n_batch": 24,
}
SMALL: Flags = {"enc_blocks": "32d8,4d4,1", "dec_blocks": "1,4m1,32m4", "width": 16, "zdim": 2, "num_mixtures": 1}


def training(name: str, flags: Flags, bench: Bench) -> Iterator[Line]:
    return _speed_and_memory(name, bench.train(flags), bench.baseline_training(flags), "baseline")


def variant(name: str, first: Flags, second: Flags, against: str, bench: Bench) -> Iterator[Line]:
    return _speed_and_memory(name, bench.train(first), bench.train(second), against)


def _speed_and_memory(name: str, ours: dict[str, float], other: dict[str, float], against: str) -> Iterator[Line]:
    yield Line(f"{name}: training images a second", ours["images_per_second"], other["images_per_second"], against)
    yield Line(f"{name}: peak GiB", ours["peak_memory_gib"], other["peak_memory_gib"], against)


def start_up(bench: Bench) -> Iterator[Line]:
    cache = bench.scratch / f"compiled-{time.time_ns()}"
    for state in ("cold", "warm"):
        yield Line(f"seconds to the first step, {state}", bench.train({}, cache)["first_step_seconds"])


def inference(bench: Bench) -> Iterator[Line]:
    forward, passes = bench.baseline_forward({}), bench.timed_steps({})
    execute(bench.command({"max_steps": 1, "compile": "off", "cuda_graph": False}))
    draws, compiled = (64, "on") if bench.device == "cuda" else (16, "off")
    sampled = bench.use_trained(
        "sample", "--n", draws * passes, "--out", bench.scratch / "samples.npy", "--compile", compiled
    )
    yield Line("samples a second", sampled["n"] / sampled["seconds"], forward, "baseline's forward pass")
    scored = bench.use_trained("evaluate", "--limit", passes, "--iw_samples", draws, "--compile", compiled)
    yield Line("importance samples a second", passes * draws / scored["seconds"], forward, "baseline's forward pass")


def loss(bench: Bench, flags: Flags, seed: int) -> float:
    steps = bench.steps or 2000
    execute(bench.command(flags | {"seed": seed, "max_steps": steps, "iters_per_eval": steps, "eval_limit": 1000}))
    return bench.logged("eval_loss")[-1]["bpd"]


def tuned_loss(bench: Bench) -> Iterator[Line]:
    yield Line("validation bpd, tuned", loss(bench, {}, seed=0), loss(bench, EAGER_FP32, seed=0), "eager fp32")


def seed_spread(bench: Bench) -> Iterator[Line]:
    for seed in range(3):
        yield Line(f"validation bpd, tuned, seed {seed}", loss(bench, {}, seed))


def preset_memory(bench: Bench) -> Iterator[Line]:
    for preset in ("mnist", "cifar10", "celeba64"):
        flags = architecture(preset)
        execute(bench.command(flags | {"max_steps": 2, "micro_batch": flags["n_batch"]}))
        yield Line(f"{preset} network, whole batch: peak GiB", bench.logged("train_loss")[-1]["peak_memory_gib"])


def floor(bench: Bench) -> Iterator[Line]:
    """The step's arithmetic, as a rate, beside the rate of one large matrix product."""
    H = settings("vdvae_cifar10", latent="gamma")
    with torch.device("cpu"), FlopCounterMode(display=False) as counter:
        model = VAE(H)
        model(*model.preprocess(torch.zeros(1, *H.image_shape)))["elbo"].backward()
    size, dtype = (8192, torch.bfloat16) if bench.device == "cuda" else (2048, torch.float32)
    matrix = torch.randn(size, size, dtype=dtype, device=bench.device)
    seconds = min(_seconds(lambda: (matrix @ matrix)[0, 0].item()) for _ in range(10))
    achieved = bench.train({})["images_per_second"] * counter.get_total_flops()
    yield Line("GFLOP a second in training", achieved / 1e9, 2 * size**3 / seconds / 1e9, "a matrix product")


def help_time(bench: Bench) -> Iterator[Line]:
    yield Line("seconds for --help", statistics.median(_seconds(lambda: execute([*TRAIN, "--help"])) for _ in range(9)))


def data_size(bench: Bench) -> Iterator[Line]:
    """A small network, in which data loading would show."""
    images, folder = np.load(bench.scratch / "imagenet32-train.npy"), bench.scratch / "large"
    folder.mkdir(exist_ok=True)
    np.save(folder / "imagenet32-train.npy", np.tile(images, (10, 1, 1, 1)))
    np.save(folder / "imagenet32-valid.npy", images[:16])
    sides = [SMALL | {"data_root": str(folder)}, SMALL]
    speeds = (bench.train(flags | {"max_steps": 500, "iters_per_print": 1000})["images_per_second"] for flags in sides)
    yield Line("ten times the data: training images a second", *speeds, "a tenth of it")
    held = (_four_ranks_private_gib(bench, flags) for flags in sides)
    yield Line(f"four ranks, {10 * images.nbytes / 2**30:.2f} GiB of data: GiB not shared", *held, "a tenth of it")


def _four_ranks_private_gib(bench: Bench, flags: Flags) -> float:
    """The peak of the ranks' summed anonymous memory. Mapped files are held once, by the system."""
    words = [Path(sys.executable).parent / "mpiexec", "-n", 4, *bench.command(flags | {"max_steps": 100})]
    peak = 0
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            peak = max(peak, _anonymous_kib(job.pid))
            time.sleep(0.5)
    if job.returncode:
        raise UserError(f"exit status {job.returncode}")
    return peak / 2**20


def _anonymous_kib(pid: int) -> int:
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        own = int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])
    except (OSError, IndexError):  # It has just ended.
        return 0
    return own + sum(_anonymous_kib(int(child)) for child in children)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


ROWS: dict[str, Callable[[Bench], Iterator[Line]]] = {
    "batch16": partial(training, "batch 16", {}),
    "batch64": partial(training, "batch 64", {"n_batch": 64}),
    "width64": partial(training, "width 64", {"width": 64}),
    "mnist": partial(training, "mnist network", architecture("mnist")),
    "celeba64": partial(training, "celeba64 network", architecture("celeba64")),
    "untuned": partial(training, "untuned shape", UNTUNED),
    "gaussian": partial(variant, "gamma", {}, {"latent": "gaussian"}, "our Gaussian"),
    "recompute": partial(variant, "--recompute", {"recompute": True}, {"micro_batch": 16}, "without"),
    "start": start_up,
    "inference": inference,
    "loss": tuned_loss,
    "seeds": seed_spread,
    "memory": preset_memory,
    "floor": floor,
    "help": help_time,
    "data": data_size,
}
