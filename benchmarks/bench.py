"""Takes single measurements, each in a fresh process, and ours through the commands that users type."""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vdvae_gamma.data import read_dataset
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Hyperparams, flag_words, settings
from vdvae_gamma.runs import read_log

ROOT = Path(__file__).resolve().parent.parent
TRAIN = [sys.executable, ROOT / "train.py"]
PRESET = "vdvae_cifar10"
EAGER_FP32 = {"precision": "fp32", "compile": "off", "cuda_graph": False}

Flags = dict[str, Any]  # Changes to VDVAE's 43-layer CIFAR-10 settings.


@dataclass(frozen=True)
class Bench:
    scratch: Path
    device: str
    peer: Path | None
    steps: int | None

    @property
    def run_folder(self) -> Path:
        """Of the latest training."""
        return self.scratch / "run"

    @property
    def warm_up(self) -> int:
        return 8 if self.device == "cuda" else 2

    def lay_out_images(self, data_root: str) -> None:
        """Real CIFAR-10 images, and 2×2 mosaics of them for the 64-pixel model, in VDVAE's array layout."""
        small = read_dataset("cifar10", data_root).train[:20000]
        large = small.reshape(-1, 2, 2, 32, 32, 3).swapaxes(2, 3).reshape(-1, 64, 64, 3)
        for name, images in [("imagenet32", small), ("imagenet64", large)]:
            np.save(self.scratch / f"{name}-train.npy", images)
            np.save(self.scratch / f"{name}-valid.npy", images[:4096])

    def timed_steps(self, flags: Flags) -> int:
        """On a CPU, about a minute's worth."""
        H = self._settings(flags)
        work = H.n_batch * sum((spec.resolution * H.width) ** 2 for spec in H.decoder_specs)
        return self.steps or (100 if self.device == "cuda" else int(np.clip(4e10 / work, 3, 20)))

    def command(self, flags: Flags) -> list[Any]:
        shutil.rmtree(self.run_folder, ignore_errors=True)
        place = {"save_dir": self.scratch, "desc": self.run_folder.name, "device": self.device}
        return [*TRAIN, "--hps", PRESET, *flag_words(place | self._flags(flags))]

    def train(self, flags: Flags, compiler_cache: Path | None = None) -> dict[str, float]:
        """Speed from the run's own log, so data loading, logging and the EMA are all included."""
        steps = {"max_steps": self.warm_up + self.timed_steps(flags), "iters_per_print": self.warm_up}
        caches = dict.fromkeys(["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"], str(compiler_cache))
        if self.device == "cuda":
            steps["iters_per_print"] = 1000  # Step 8 is always logged.
        started = time.time()
        execute(self.command(steps | flags), env=os.environ | (caches if compiler_cache else {}))
        log = self.logged("train_loss")
        timed = [
            (now["step"] - before["step"], now["iter_time"])
            for before, now in itertools.pairwise(log)
            if before["step"] >= self.warm_up
        ]
        counts, seconds = zip(*timed, strict=True)
        return {
            "images_per_second": self._settings(flags).n_batch / statistics.fmean(seconds, weights=counts),
            "peak_memory_gib": log[-1]["peak_memory_gib"],
            "first_step_seconds": time.mktime(time.strptime(log[0]["time"])) - int(started),
        }

    def logged(self, kind: str) -> list[dict[str, Any]]:
        return [record for record in read_log(self.run_folder / "log.jsonl") if record["type"] == kind]

    def use_trained(self, command: str, *words: Any) -> dict[str, Any]:
        """`evaluate` or `sample` on the latest training's run."""
        program = [sys.executable, "-m", "vdvae_gamma", command, self.run_folder]
        return json.loads(execute([*program, *words, "--device", self.device, "--json"]))

    def baseline_training(self, flags: Flags) -> dict[str, float]:
        if self.peer:
            return self._peer("step", flags)
        return self.train(flags | EAGER_FP32 | {"latent": "gaussian"})

    def baseline_forward(self, flags: Flags) -> float:
        """Images a second."""
        if self.peer:
            return self._peer("forward", flags)["images_per_second"]
        execute(self.command(flags | EAGER_FP32 | {"latent": "gaussian", "max_steps": 1}))
        result = self.use_trained("evaluate", "--limit", self._settings(flags).n_batch * self.timed_steps(flags))
        return result["n"] / result["seconds"]

    def _peer(self, task: str, flags: Flags) -> dict[str, float]:
        H = self._settings(flags)
        images = self.scratch / f"{H.dataset}-valid.npy"
        words = [self.peer, task, images, self.device, json.dumps(asdict(H)), self.warm_up, self.timed_steps(flags)]
        return json.loads(execute([sys.executable, ROOT / "benchmarks/peer.py", *words]))

    def _flags(self, flags: Flags) -> Flags:
        ours = {"latent": "gamma", "dataset": "imagenet32", "data_root": str(self.scratch), "num_images_visualize": 0}
        return ours | flags

    def _settings(self, flags: Flags) -> Hyperparams:
        return settings(PRESET, **self._flags(flags))


def execute(words: list[Any], **options: Any) -> str:
    """The last line of a command's output."""
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    if done.returncode:
        raise UserError(done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}")
    if fallback := [line for line in done.stdout.splitlines() if line.startswith("going on without")]:
        raise UserError(fallback[0])  # Its speed would be taken for the tuned path's.
    return done.stdout.splitlines()[-1]
