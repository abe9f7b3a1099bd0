"""The experiments of Zhou's slides: widths, accuracy and perplexity. docs/topic-results.md has the figures.

Each finished run is kept in --save_dir, so the command can be stopped and repeated.
"""

import argparse
import gzip
import itertools
import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from corpora import Corpora
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from vdvae_gamma import GammaBeliefNetwork
from vdvae_gamma.gbn.fitting import start_fit
from vdvae_gamma.gbn.frozen import Frozen
from vdvae_gamma.gbn.settings import Settings
from vdvae_gamma.metrics.classification import accuracy
from vdvae_gamma.workers import start_workers

DEPTH = 5
PARTS = "train", "test"
RUNS = {  # A study, and the budget or sampler of each of its runs.
    "counts": [400, 100, 50],
    "binary": [400, 100],
    "mnist": [50],
    "nips12": [400, 200, 100, 50, 25],
    "samplers": ["collapsed", "mlsgr", "sgrrm", "sgrem"],
}


@dataclass(frozen=True)
class Studies:
    corpora: Corpora
    sweeps: int
    mnist_sweeps: int
    transform_sweeps: int
    seconds: float

    def counts(self, budget: int) -> dict:
        parts = [(self.corpora.counts("20news_33420", p), self.corpora.labels("20news_33420", p)) for p in PARTS]
        return self._classify(*parts, self._grow(parts[0][0], budget, "poisson", self.sweeps), range(1, DEPTH + 1))

    def binary(self, budget: int) -> dict:
        model = self._grow(self.corpora.counts("20news_33420", "train"), budget, "binary", self.sweeps)
        return {"widths": model.network_.widths}

    def mnist(self, budget: int) -> dict:
        def read(name: str, header: int) -> np.ndarray:
            content = gzip.decompress((self.corpora.folder / "mnist" / f"{name}-ubyte.gz").read_bytes())
            return np.frombuffer(content, np.uint8, offset=header)

        parts = [
            (read(f"{p}-images-idx3", 16).reshape(-1, 784) / np.float32(255), read(f"{p}-labels-idx1", 8))
            for p in ("train", "t10k")
        ]
        return self._classify(*parts, self._grow(parts[0][0], budget, "real", self.mnist_sweeps), [1, DEPTH])

    def nips12(self, budget: int) -> dict:
        observed, heldout = self.corpora.split("nips12")
        model = self._grow(observed, budget, "poisson", self.sweeps, heldout)
        return {"widths": model.network_.widths, "y": {len(o.network.phi): o.perplexity for o in model.outcomes_}}

    def samplers(self, sampler: str) -> dict:
        """Perplexity of unseen documents under the network of the moment. The clock stops while that is measured."""
        train, *test = (
            self.corpora.counts("20news_2000_damped", p) for p in ("train", "test_observed", "test_heldout")
        )
        fit, curve, spent = start_fit(Settings.choose(sampler=sampler, sweeps=10**9), train, None), {}, 0.0
        with start_workers(1) as workers:
            fit.advance(workers)  # It may compile.
            for limit in self.seconds / 3.0 ** np.arange(3, -1, -1):
                while spent < limit:
                    started = time.process_time()
                    fit.advance(workers)
                    spent += time.process_time() - started
                network = (fit.chain if sampler == "collapsed" else fit.sampler).network()
                curve[spent] = Frozen(network, self.transform_sweeps, 0, workers).perplexity(*test)
        return {"steps": fit.done, "y": curve}

    def _grow(self, data, budget: int, link: str, sweeps: int, heldout=None) -> GammaBeliefNetwork:
        model = GammaBeliefNetwork(max_width=budget, depth=DEPTH, sweeps=sweeps, link=link, n_jobs=1, random_state=0)
        return model.set_params(transform_sweeps=self.transform_sweeps).fit(data, heldout=heldout)

    def _classify(self, train, test, model: GammaBeliefNetwork, depths) -> dict:
        result = {"widths": model.network_.widths, "y": {}}
        for depth in depths:
            model.network_ = model.outcomes_[depth - 1].network
            result["y"][depth] = 100 * accuracy(*((model.transform(data), labels) for data, labels in (train, test)))
        return result


def kept_run(studies: Studies, study: str, choice: int | str, folder: Path) -> dict:
    path = folder / f"{study}-{choice}.json"
    if not path.exists():
        path.write_text(json.dumps(getattr(studies, study)(choice)))
    print(study, choice, text := path.read_text(), flush=True)
    return json.loads(text)


def draw(results: dict, path: Path) -> None:
    figure = Figure((10, 3.3), layout="constrained")
    panels = {
        "counts": ("20 Newsgroups", "first-layer budget", "test accuracy (%)"),
        "nips12": ("NIPS12", "first-layer budget", "held-out perplexity"),
        "samplers": ("20 Newsgroups, 128-64-32", "seconds on one core", "perplexity of unseen documents"),
    }
    for axes, (study, (title, across, up)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        runs = {choice: result["y"] for (name, choice), result in results.items() if name == study}
        if study == "samplers":
            curves = {name: {float(seconds): y for seconds, y in curve.items()} for name, curve in runs.items()}
        else:
            depths = map(str, range(1, DEPTH + 1))
            curves = {f"depth {t}": {budget: y[t] for budget, y in runs.items() if t in y} for t in depths}
        for name, curve in curves.items():
            axes.plot(list(curve), list(curve.values()), "o-", markersize=3, linewidth=1, label=name)
        ticks = [round(x) for x in next(iter(curves.values()), [])]
        axes.set(title=title, xlabel=across, ylabel=up, xscale="log")
        axes.set_xticks(ticks, list(map(str, ticks)))
        axes.minorticks_off()
        axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder of corpora")
    add("--studies", nargs="+", choices=RUNS, default=list(RUNS))
    add("--sweeps", type=int, default=450, help="for each layer; the authors took 1,500 [%(default)s]")
    add("--mnist_sweeps", type=int, default=75, help="the authors took 1,000 [%(default)s]")
    add("--transform_sweeps", type=int, default=200, help="the authors took 1,000 [%(default)s]")
    add("--seconds", type=float, default=36, help="for each sampler [%(default)s]")
    add("--jobs", type=int, default=-1, help="runs at a time [one a core]")
    add("--save_dir", type=Path, default=Path("saved_models/slides"), help="[%(default)s]")
    args = parser.parse_args()
    studies = Studies(Corpora(args.data), args.sweeps, args.mnist_sweeps, args.transform_sweeps, args.seconds)
    runs = [run for study in args.studies for run in itertools.product([study], RUNS[study])]
    args.save_dir.mkdir(parents=True, exist_ok=True)
    results = Parallel(args.jobs)(delayed(kept_run)(studies, *run, args.save_dir) for run in runs)
    draw(dict(zip(runs, results, strict=True)), args.save_dir / "slides.png")
    print(f"wrote {args.save_dir / 'slides.png'}")


if __name__ == "__main__":
    main()
