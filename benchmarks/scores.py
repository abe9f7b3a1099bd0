"""All scores of a run's codes with our trees, and with scikit-learn's, which disentanglement_lib uses."""

import argparse
from pathlib import Path

import torch
from clock import timed
from sklearn.ensemble import GradientBoostingClassifier
from threadpoolctl import threadpool_limits

from vdvae_gamma.evaluation.codes import layer_encoder, read_grid
from vdvae_gamma.evaluation.trained import Trained
from vdvae_gamma.hps import Request
from vdvae_gamma.metrics.boosting import Boosted, boost
from vdvae_gamma.metrics.disentanglement import Study
from vdvae_gamma.project import Project
from vdvae_gamma.workers import Workers


def exact(train, labels, test, workers) -> Boosted:
    classifier = GradientBoostingClassifier(random_state=0).fit(train, labels)
    return Boosted(classifier.feature_importances_, classifier.predict(test))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--n", type=int, default=10_000, help="training points [%(default)s]")
    args = parser.parse_args()
    trained = Trained.load(args.run, Request(), Project(), torch.device("cpu"))
    study = Study.of(layer_encoder(trained.model, 1, 64, lambda done: None), read_grid(trained.H), args.n, 0, Workers())
    with threadpool_limits(1):
        (_, whole), (ours, our_seconds) = timed(study.scores), timed(study.dci, boost)
        theirs, their_seconds = timed(study.dci, exact)
    for name, scores, seconds in [("ours", ours, our_seconds), ("scikit-learn", theirs, their_seconds)]:
        print("{}: DCI-D {:.4f}, I {:.4f}, C {:.4f}, in {:.0f} s on one core".format(name, *scores, seconds))
    slow = whole - our_seconds + their_seconds
    print(f"DCI: {their_seconds / our_seconds:.1f}x. All scores: {whole:.0f} s against {slow:.0f}, {slow / whole:.1f}x")


if __name__ == "__main__":
    main()
