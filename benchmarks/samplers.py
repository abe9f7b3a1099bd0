"""Our Gibbs sampler beside tomotopy and PyDPM, and how it scales. docs/topic-results.md has the figures."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import types
from contextlib import redirect_stdout
from pathlib import Path

from corpora import Corpora
from lda import fit_lda
from scipy.sparse import csr_array, save_npz, vstack
from threadpoolctl import threadpool_limits

from vdvae_gamma.gbn.fitting import start_fit
from vdvae_gamma.gbn.settings import Settings
from vdvae_gamma.workers import start_workers

PARTS = ["lda", "pydpm", "scaling"]


def ours(split: tuple[csr_array, csr_array], widths: list[int], sweeps: int, threads: int) -> tuple[float, float]:
    """The mean seconds of a sweep, and the perplexity."""
    fit, seconds = start_fit(Settings.choose(widths, sweeps=sweeps), *split), []
    with start_workers(threads) as workers:
        while fit.done < fit.total:
            started = time.perf_counter()
            outcome = fit.advance(workers)
            seconds.append(time.perf_counter() - started)
    return _mean(seconds), outcome.perplexity


def _mean(seconds: list[float]) -> float:
    """Without the first sweep, which may compile, and those after which we score held-out tokens."""
    scored = range(len(seconds), len(seconds) // 2, -5)
    return statistics.mean(each for sweep, each in enumerate(seconds, 1) if sweep > 1 and sweep not in scored)


def against_lda(corpora: Corpora, names: list[str], widths: list[int], sweeps: int) -> None:
    print("| corpus | width | tomotopy, ms | ours, ms | ratio | two threads | its perplexity | ours |")
    for name in names:
        split = corpora.split(name)
        for width in widths:
            theirs = fit_lda(*split, width, sweeps)
            (one, perplexity), (two, _) = (ours(split, [width], sweeps, threads) for threads in (1, 2))
            peer = statistics.mean(theirs.sweep_seconds[1:])
            speeds = f"{1000 * peer:.0f} | {1000 * one:.0f} | {peer / one:.2f}x | {one / two:.2f}x"
            print(f"| {name} | {width} | {speeds} | {theirs.perplexity:.0f} | {perplexity:.0f} |", flush=True)


def against_pydpm(corpora: Corpora, names: list[str], checkout: Path, sweeps: int) -> None:
    sys.path.insert(0, str(checkout))
    sys.modules["pydpm.model"] = package = types.ModuleType("pydpm.model")  # Its own imports every model's needs.
    package.__path__ = [str(checkout / "pydpm/model")]
    from pydpm.model.bayesian_pm.pgbn import PGBN

    for name in names:
        split, model, seconds = corpora.split(name), PGBN([128, 64, 32], "cpu"), []
        model.initial(dense := split[0].T.toarray(order="C").astype(float))
        with redirect_stdout(None), threadpool_limits(1):
            for _ in range(3):  # Each call ends by copying its state, so a call is several sweeps.
                started = time.perf_counter()
                model.train(dense, 4, is_initial_local=False)
                seconds.append((time.perf_counter() - started) / 4)
        peer, (one, _), (two, _) = statistics.mean(seconds), *(ours(split, [128, 64, 32], sweeps, n) for n in (1, 2))
        times = f"PyDPM {1000 * peer:.0f} ms, ours {1000 * one:.0f}"
        print(f"{name}: {times}: {peer / one:.1f}x; two threads {one / two:.2f}x")


def scaling(corpora: Corpora) -> None:
    """The `gbn` command itself, on one thread."""
    whole = vstack([corpora.counts("20news_33420", part) for part in ("train", "test")])
    for copies in (1, 10):
        with tempfile.TemporaryDirectory(dir=".") as folder:
            save_npz(f"{folder}/counts.npz", vstack([whole] * copies), compressed=False)
            flags = f"--widths 400 --sweeps 6 --threads 1 --out {folder}/run --json".split()
            command = [sys.executable, "-m", "vdvae_gamma", "gbn", f"{folder}/counts.npz", *flags]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                result = json.loads(process.stdout.read().splitlines()[-1])
                megabytes = os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6
        print(f"{result['tokens']:,} tokens: {result['seconds_per_sweep']:.2f} s a sweep, {megabytes:.0f} MB at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder of corpora")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--corpora", nargs="+", default=["20news_2000", "r8", "20news_33420"])
    add("--widths", nargs="+", type=int, default=[50, 256, 800])
    add("--sweeps", type=int, default=40, help="[%(default)s]")
    add("--pydpm", type=Path, metavar="FOLDER", help="a checkout of PyDPM whose three *_cpu.c files are compiled")
    args = parser.parse_args()
    corpora = Corpora(args.data)
    if "scaling" in args.parts:  # First, since a child's peak memory counts its parent's.
        scaling(corpora)
    if "lda" in args.parts:
        against_lda(corpora, args.corpora, args.widths, args.sweeps)
    if "pydpm" in args.parts and args.pydpm:
        against_pydpm(corpora, args.corpora[:2], args.pydpm, args.sweeps)


if __name__ == "__main__":
    main()
