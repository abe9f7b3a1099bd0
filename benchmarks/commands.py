"""The commands' time and peak memory, start-up included, on small and large made-up inputs."""

import argparse
import os
import subprocess
import sys
import time
from contextlib import chdir
from multiprocessing import Process
from pathlib import Path
from tempfile import TemporaryDirectory

SIZES = {"pictures": [100, 10_000, 100_000], "documents": [1000, 1_000_000]}
FOR_PICTURES = [
    "train --hps images --dataset pictures --max_steps 200",
    "train --resume RUN --max_steps 400",
    "evaluate RUN",
    "sample RUN --n N --out samples.npy",
    "encode RUN pictures",
    "reconstruct RUN pictures --out again.npy",
    "likelihood RUN pictures --iw_samples 1",
    "report RUN",
    "table RUN",
]
FOR_DOCUMENTS = [
    "train --hps text --dataset counts.npz --warm_sweeps 2 --num_steps 100",
    "evaluate RUN",
    "encode RUN counts.npz --layers 4",
    "topics RUN",
    "report RUN",
    "gbn counts.npz --sweeps 2",
]


def make_inputs(kind: str, n: int) -> None:
    """Smooth 32×32 PNGs, or documents of 30 tokens from a Zipf law over a tenth as many words."""
    import numpy as np
    from PIL import Image
    from scipy.sparse import csr_array, save_npz

    generator = np.random.default_rng(0)
    if kind == "documents":
        words = ((n // 10) ** generator.random(30 * n)).astype(np.int32)
        counts = csr_array((np.ones(len(words), np.int32), words, np.arange(0, len(words) + 1, 30)), (n, n // 10))
        counts.sum_duplicates()
        save_npz("counts.npz", counts, compressed=False)
        return
    Path("pictures").mkdir()
    for index, corners in enumerate(generator.integers(256, size=(n, 3, 3, 3), dtype=np.uint8)):
        Image.fromarray(corners).resize((32, 32)).save(f"pictures/{index}.png", compress_level=1)


def measure(command: str) -> str:
    started = time.monotonic()
    with subprocess.Popen([sys.executable, "-m", "vdvae_gamma", *command.split()], stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    return "failed" if status else f"{time.monotonic() - started:.1f} s | {usage.ru_maxrss / 1024:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=SIZES, default=list(SIZES))
    for kind in parser.parse_args().kinds:
        for n in SIZES[kind]:
            with TemporaryDirectory(dir=".") as name, chdir(folder := Path(name).resolve()):
                os.environ["XDG_CACHE_HOME"] = str(folder)
                # Apart, since a child's peak memory counts its parent's.
                (maker := Process(target=make_inputs, args=(kind, n))).start()
                maker.join()
                for command in FOR_DOCUMENTS if kind == "documents" else FOR_PICTURES[: 2 if n > 10_000 else None]:
                    typed = command.replace("RUN", "saved_models/test").replace(" N ", f" {n} ")
                    print(f"| {n:,} {kind} | `{command}` | {measure(typed)} |", flush=True)


if __name__ == "__main__":
    main()
