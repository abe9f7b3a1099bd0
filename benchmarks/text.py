"""The Generalized GBN beside the linear topic models, on fixed splits. docs/text.md has the figures.

Each finished run is kept in --save_dir, so the command can be stopped and repeated. Times are one core's.
"""

import argparse
import itertools
import json
import statistics
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from clock import timed
from corpora import Corpora
from joblib import Parallel, delayed
from lda import fit_lda
from threadpoolctl import threadpool_limits

from vdvae_gamma import GammaBeliefNetwork, cli, load
from vdvae_gamma.hps import settings
from vdvae_gamma.metrics.classification import accuracy
from vdvae_gamma.metrics.topics import coherence
from vdvae_gamma.runs import Run

PRESETS = {"20news_2000": "20news", "r8": "r8"}
WIDTHS, SWEEPS = [256, 128, 64, 32, 16], 200
COLUMNS = {"perplexity": 1, "coherence": 3, "accuracy": 1, "seconds": 0, "encoding_seconds": 2}  # And their digits.


# Each gives its figures, its topics, and every document's proportions of them.


def unigram(corpora: Corpora, name: str, seed: int):
    observed, heldout = corpora.split(name)
    rates = observed.sum(0, dtype=float) + 0.05
    return {"perplexity": np.exp(-np.average(np.log(rates / rates.sum()), weights=heldout.sum(0)))}, None, None


def lda(corpora: Corpora, name: str, seed: int):
    fitted = fit_lda(*corpora.split(name), WIDTHS[0], SWEEPS, seed)
    return {"perplexity": fitted.perplexity, "seconds": sum(fitted.sweep_seconds)}, fitted.topics, fitted.proportions


def gibbs(corpora: Corpora, name: str, seed: int, depth: int, as_the_preset: bool = False):
    H, (observed, heldout) = settings(PRESETS[name]), corpora.split(name)
    options = {"sweeps": H.warm_sweeps, "eta": H.eta} if as_the_preset else {"sweeps": SWEEPS}
    model = GammaBeliefNetwork(WIDTHS[:depth], n_jobs=1, random_state=seed, **options)
    _, seconds = timed(lambda: model.fit(observed, heldout=heldout))
    proportions, encoding_seconds = timed(lambda: model.transform(observed))
    figures = {"perplexity": model.outcomes_[-1].perplexity, "seconds": seconds, "encoding_seconds": encoding_seconds}
    return figures, model.components_, proportions


def neural(corpora: Corpora, name: str, seed: int, decoder: str):
    corpus, (observed, _) = corpora.folder / name, corpora.split(name)
    with TemporaryDirectory(dir=".") as folder, redirect_stdout(StringIO()):
        flags = f"train --hps {PRESETS[name]} --decoder {decoder} --seed {seed} --device cpu".split()
        _, seconds = timed(lambda: cli.main([*flags, "--dataset", str(corpus / "observed.npz"), "--save_dir", folder]))
        run = Path(folder, "test")
        cli.main(["evaluate", str(run), "--heldout", str(corpus / "heldout.npz"), "--device", "cpu"])
        (result,), loaded = Run(run).results(), load(run, "cpu")
    (theta, *_), encoding_seconds = timed(lambda: loaded.encode(observed))
    figures = {key: result[key] for key in ("perplexity", "active_units", "kl_nats")}
    figures |= {"seconds": seconds, "encoding_seconds": encoding_seconds}
    return figures, loaded.model.log_phi().exp().numpy().T, theta / theta.sum(1, keepdims=True)


MODELS = {
    "unigram": unigram,
    "lda": lda,
    "gibbs_1": partial(gibbs, depth=1),
    "gibbs_5": partial(gibbs, depth=5),
    "gibbs_5_long": partial(gibbs, depth=5, as_the_preset=True),
    "linear": partial(neural, decoder="linear"),
    "nonlinear": partial(neural, decoder="nonlinear"),
}


def kept_run(corpora: Corpora, folder: Path, seed: int, name: str, model: str) -> dict:
    path = folder / f"{name}-{model}-{seed}.json"
    if not path.exists():
        with threadpool_limits(1):
            figures, topics, proportions = MODELS[model](corpora, name, seed)
            if topics is not None:  # The splits pool the training and then the test documents of two tokens or more.
                labels = [corpora.labels(name, p)[corpora.counts(name, p).sum(1) >= 2] for p in ("train", "test")]
                figures["accuracy"] = 100 * accuracy(*zip(np.split(proportions, [len(labels[0])]), labels, strict=True))
                figures["coherence"] = coherence(topics, corpora.counts(name, "observed"))
        path.write_text(json.dumps(figures))
        print(path.stem, figures, flush=True)
    return json.loads(path.read_text())


def cell(values: list[float], digits: int) -> str:
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(set(values)) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{spread}" if values else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder of corpora")
    add("--seeds", type=int, default=3, help="[%(default)s]")
    add("--jobs", type=int, default=-1, help="runs at a time [one a core]")
    add("--save_dir", type=Path, default=Path("saved_models/text"), help="[%(default)s]")
    args = parser.parse_args()
    args.save_dir.mkdir(parents=True, exist_ok=True)
    runs = list(itertools.product(range(args.seeds), PRESETS, MODELS))
    results = Parallel(args.jobs)(delayed(kept_run)(Corpora(args.data), args.save_dir, *run) for run in runs)
    print("| corpus | model |", " | ".join(COLUMNS), "|")
    for row in itertools.product(PRESETS, MODELS):
        seeds = [result for run, result in zip(runs, results, strict=True) if run[1:] == row]
        cells = [cell([each[key] for each in seeds if key in each], digits) for key, digits in COLUMNS.items()]
        print("|", " | ".join([*row, *cells]), "|")


if __name__ == "__main__":
    main()
