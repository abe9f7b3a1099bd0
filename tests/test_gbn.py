"""The linear network as users call it: the estimator, and the `gbn` and `topics` commands."""

import os
import signal
from pathlib import Path
from xml.etree import ElementTree

import imageio.v3 as iio
import numpy as np
import pytest
from helpers import execute, python
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from vdvae_gamma import GammaBeliefNetwork
from vdvae_gamma.gbn.fitting import Pace
from vdvae_gamma.metrics.classification import accuracy
from vdvae_gamma.metrics.topics import coherence, diversity

OUT = Path("saved_models/gbn")
TOPICS = np.kron(np.eye(4), np.full(10, 0.1))


def planted(documents=200, length=40, seed=0):
    """Observed and held-out counts, and the proportions behind them."""
    generator = np.random.default_rng(seed)
    proportions = generator.dirichlet(np.full(4, 0.2), documents)
    return *(sparse.csr_array(generator.poisson(length * proportions @ TOPICS)) for _ in range(2)), proportions


def model(*widths, **options):
    return GammaBeliefNetwork(widths or None, **{"sweeps": 60, "transform_sweeps": 20, "random_state": 0} | options)


def overlaps(components):
    """For each planted topic, the most mass that a fitted one shares with it."""
    return np.minimum(components[:, None], TOPICS).sum(2).max(0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sampler": "blocked", "sweeps": 200},
        {"link": "binary", "sweeps": 200},
        {"link": "real", "sweeps": 200},
        {"batch_size": 50},
        {"sampler": "sgrrm", "batch_size": 50},
        {"sampler": "sgrem", "batch_size": 50},
    ],
)
def test_planted_topics_are_recovered(options):
    counts = planted(length=15)[0]
    assert overlaps(model(6, 3, **options).fit(counts).components_).min() > 0.75


def test_perplexity_and_proportions_come_close_to_the_truths():
    (observed, heldout, proportions), (new, new_heldout, new_proportions) = planted(), planted(seed=1)

    def best(counts, proportions):
        return np.exp(-(counts * np.log(proportions @ TOPICS + 1e-300)).sum() / counts.sum())

    fitted = model(4, 2).fit(observed, heldout=heldout)
    assert fitted.outcomes_[0].perplexity == pytest.approx(best(heldout, proportions), rel=0.05)
    assert fitted.perplexity(new, new_heldout) == pytest.approx(best(new_heldout, new_proportions), rel=0.05)
    assert abs(fitted.transform(new) @ fitted.components_ @ (TOPICS.T > 0) - new_proportions).mean() < 0.05


def test_layer_wise_training_drops_unused_units_and_never_widens():
    stages = model(max_width=60, depth=3, eta=1.0, sweeps=150).fit(planted()[0]).outcomes_
    widths = stages[-1].network.widths
    assert 4 <= widths[0] < 30 and widths == sorted(widths, reverse=True)
    assert [stage.network.widths for stage in stages] == [widths[: depth + 1] for depth in range(len(widths))]
    assert len(model(max_width=4, depth=3, sweeps=3).fit(planted()[0]).outcomes_) == 1


@pytest.mark.parametrize("options", [{}, {"link": "real"}, {"batch_size": 150}])
def test_the_thread_count_changes_nothing_and_the_seed_does(options):
    counts = planted(600, 200)[0]
    results = [
        model(20, 5, sweeps=3, transform_sweeps=2, n_jobs=jobs, random_state=seed, **options).fit_transform(counts)
        for jobs, seed in [(1, 0), (3, 0), (1, 1)]
    ]
    assert (results[0] == results[1]).all() and (results[0] != results[2]).any()


def test_partial_fit_learns_from_a_stream():
    streaming = model(6, batch_size=50, total_documents=400)
    for seed in range(25):
        streaming.partial_fit(planted(100, seed=seed)[0])
    assert overlaps(streaming.components_).min() > 0.75
    with pytest.raises(ValueError, match="Gibbs"):
        model(2, sweeps=1).fit(planted()[0]).partial_fit(planted()[0])


def test_it_works_in_a_pipeline_and_survives_saving():
    texts, labels = ["cat dog pet fur", "stock bank money loan", "", "dog fur", "bank loan"] * 9, [0, 1, 0, 0, 1] * 9
    pipeline = clone(make_pipeline(CountVectorizer(), model(3, 2), LogisticRegression())).fit(texts, labels)
    assert pipeline.predict(["pet cat", "money stock"]).tolist() == [0, 1]
    assert len(pipeline[:2].get_feature_names_out()) == 3
    pipeline[1].save("network.npz", pipeline[0].get_feature_names_out())
    loaded = GammaBeliefNetwork.load("network.npz").set_params(transform_sweeps=20)
    features = loaded.transform(pipeline[0].transform(texts))
    assert (features == pipeline[:2].transform(texts)).all() and loaded.vocabulary_[0] == "bank"
    np.testing.assert_allclose(features.sum(1), 1, rtol=1e-5)
    assert accuracy((features, labels), (features[:2], labels[:2]), exponents=[-20, 3]) == 1


@pytest.mark.parametrize(
    ("value", "options", "cause"),
    [
        (0.5, {}, "tf-idf, or use the real link"),
        (-1, {"link": "real"}, "Negative"),
        (np.nan, {"link": "binary"}, "NaN"),
        (1e12, {}, "up to"),
        (0, {}, "empty"),
        (1, {"link": "real", "sampler": "collapsed"}, "needs counts"),
        (1, {"widths": [0]}, "width"),
        (1, {"widths": 3, "depth": 2}, "either"),
    ],
)
def test_bad_input_is_refused_with_its_cause(value, options, cause):
    with pytest.raises(ValueError, match=cause):
        GammaBeliefNetwork(**options).fit(np.full((3, 3), value))


def test_coherence_and_diversity_of_known_topics():
    counts = sparse.csr_array([[1, 2, 0, 1], [3, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0]])
    together, apart, independent = np.array([[[1, 1, 0, 0]], [[1, 0, 1, 0]], [[1, 0, 0, 1]]])
    assert [coherence(topic, counts, 2) for topic in (together, apart, independent)] == pytest.approx([1, -1, 0])
    assert diversity(np.vstack([together, apart]), 2) == 3 / 4


@pytest.fixture
def corpus():
    for name, counts in zip(("observed", "heldout"), planted(), strict=False):
        sparse.save_npz(name, counts)
    Path("vocab.txt").write_text("\n".join(f"<w{word}>$&$" for word in range(40)))
    return ["gbn", "observed.npz", "--heldout", "heldout.npz", "--vocab", "vocab.txt", "--json"]


def stored(path):
    with np.load(path, allow_pickle=False) as archive:
        return {name: array.tolist() for name, array in archive.items()}


@pytest.mark.parametrize(
    "flags",
    [
        ["--widths", "6,3", "--sweeps", 36],
        ["--max_width", 30, "--depth", 2, "--sweeps", 18],
        ["--max_width", 30, "--depth", 2, "--sweeps", 18, "--sampler", "blocked"],
        ["--widths", "6", "--sweeps", 36, "--batch_size", 60],
    ],
)
def test_a_run_stopped_again_and_again_ends_as_an_unbroken_one(cli, corpus, monkeypatch, flags):
    unbroken = cli(*corpus, *flags, "--out", "unbroken").json()
    advance = Pace.advance

    def interrupted(pace):
        if pace.fit.done in (4, 13, 17, 32):
            os.kill(os.getpid(), signal.SIGTERM)
        return advance(pace)

    monkeypatch.setattr(Pace, "advance", interrupted)
    results = [cli(*corpus, *flags).json()] + [cli(*corpus, "--resume").json() for _ in range(5)]
    assert [result["sweeps"] for result in results] == [5, 14, 18, 33, 36, 36]
    assert results[-1]["perplexity"] == unbroken["perplexity"] < 30
    assert stored(OUT / "network.npz") == stored("unbroken/network.npz")


def test_an_earlier_run_is_neither_overwritten_nor_continued_on_other_terms(cli, corpus):
    assert cli(*corpus, "--sweeps", 2).json()["run"] == str(OUT)
    assert cli(*corpus, "--sweeps", 2).json()["run"] == f"{OUT}-1"
    assert "--seed 0 (not 1)" in cli(*corpus, "--resume", "--seed", 1).refusal()
    assert "another corpus" in cli("gbn", "heldout.npz", "--resume").refusal()
    (OUT / "state.npz").write_bytes((OUT / "state.npz").read_bytes()[:500])
    assert "state.npz" in cli(*corpus, "--resume").refusal()
    assert "no corpus" in cli("gbn", "nowhere", "--out", "new").refusal()


def test_mpi_ranks_give_one_ranks_result_and_torch_is_never_loaded(cli, corpus):
    flags = [*corpus, "--widths", "6,3", "--sweeps", 3, "--batch_size", 150]
    cli(*flags, "--out", "alone").ok()
    program = "import sys; from vdvae_gamma.cli import main; main(); assert 'torch' not in sys.modules"
    assert execute(*python(2), "-c", program, *flags).json()["finished"]
    assert stored(OUT / "network.npz") == stored("alone/network.npz")
    assert sorted(path.name for path in OUT.iterdir() if path.name != ".lock") == ["network.npz", "state.npz"]
    assert "--batch_size" in execute(*python(2), "-m", "vdvae_gamma", *corpus, "--out", "gibbs").refusal()


def test_topics_lists_draws_and_imagines(cli, corpus):
    cli(*corpus, "--widths", "4,3", "--sweeps", 60).ok()
    outcome = cli("topics", OUT, "--corpus", "observed.npz", "--json")
    first = outcome.out.splitlines()[1].split()
    assert first[0] == "1.1" and len({int(word[2:-4]) // 10 for word in first[2:]}) == 1
    assert outcome.json()["coherence"][0] > 0.2
    assert len(cli("topics", OUT, "--imagine", 3).ok().out.splitlines()) == 3
    cli("topics", OUT, "--out", "tree.svg", "--roots", "2.1", "2.3", "--threshold", 1).ok()
    assert "&lt;w" in Path("tree.svg").read_text() and len(ElementTree.parse("tree.svg").getroot())
    assert "no unit 3.1" in cli("topics", OUT, "--out", "tree.png", "--roots", "3.1").refusal()
    assert "not a stored network" in cli("topics", "observed.npz").refusal()


def test_image_factors_are_drawn_as_tiles(cli):
    np.save("images.npy", np.random.default_rng(0).integers(256, size=(9, 28, 28), dtype=np.uint8))
    cli("gbn", "images.npy", "--link", "real", "--widths", "3,2", "--sweeps", 2).ok()
    cli("topics", OUT, "--out", "tiles.png").ok()
    assert iio.imread("tiles.png").shape == (2 * 28, 3 * 28)


def test_the_demo_needs_no_file(cli):
    assert cli("gbn", "demo", "--widths", 4, "--sweeps", 1, "--json").json()["documents"] > 500


@pytest.mark.parametrize("exponent", [-3, 2, 9])
def test_the_classifier_agrees_with_liblinear(exponent):
    generator = np.random.default_rng(0)
    features = generator.dirichlet(np.full(12, 0.3), 3000)
    labels = (features @ generator.normal(size=(12, 5)) + generator.normal(0, 0.3, (3000, 5))).argmax(1)
    theirs = OneVsRestClassifier(LogisticRegression(C=2.0**exponent, solver="liblinear", fit_intercept=False))
    predicted = theirs.fit(features[:1000], labels[:1000]).predict(features[1000:])
    assert accuracy((features[:1000], labels[:1000]), (features[1000:], predicted), [exponent]) > 0.99
