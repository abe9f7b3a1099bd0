"""The scores against disentanglement_lib's (commit 86a644d) on four codes, and the trees against scikit-learn's."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier

from vdvae_gamma.data.factors import Grid
from vdvae_gamma.errors import UserError
from vdvae_gamma.metrics.boosting import boost
from vdvae_gamma.metrics.disentanglement import Study, disentanglement, modularity
from vdvae_gamma.workers import Workers

SIZES = 3, 6, 40, 32, 32
LIBRARY = {  # BetaVAE, FactorVAE and SAP; DCI's D, I and C; Modularity and MIG. From 2,000 points and seed 0.
    "identity": [(1, 1, 0.1848), (1, 1, 1), (0.9986667597, 0.8642938238)],
    "rotated": [(0.767, 0.527, 0.014), (0.0670, 0.3942, 0.0723), (0.6049021227, 0.0225035085)],
    "messy": [(1, 1, 0.187), (0.5897, 0.6278, 0.5870), (0.8285315121, 0.4573030589)],
    "skewed": [(1, 0.797, 0.242), (0.9929, 0.9972, 0.9223), (0.9438942967, 0.4089897233)],
}


def code_of_every_image(name):
    u = (np.indices(SIZES).reshape(5, -1) + 0.5) / np.array(SIZES)[:, None]
    s, w, i, m = 4 * u - 2, np.log(1 - u) ** 2, np.arange(u.shape[1]), np.arange(7)[:, None]
    n = ((314159 + 7919 * m) * i**2 + (271828 + 104729 * m) * i) % 1000003 / 1000003 - 0.5
    half = np.arange(5) + 0.5
    noisy = [*s[[0, 1, 2, 3, 3]], s[4] + 0.5 * s[1], 0 * i] + np.c_[[0.5, 0.5, 2, 0.2, 0.2, 0.2, 0.02]] * n
    halves = 4 * np.maximum([u[4] - 0.5, 0.5 - u[4]], 0)
    codes = {
        "identity": s,
        "rotated": np.sqrt(2 / 5) * np.cos(np.pi * np.outer(half, half) / 5) @ s,
        "messy": [*noisy, 0 * i],
        "skewed": [*w[:2] * np.exp(n[:2]), 0.005 * w[2], w[3] ** 2, *halves, 1 + 0.02 * n[2]],
    }
    return np.ascontiguousarray(np.transpose(codes[name]), np.float32).astype(float)


@pytest.mark.parametrize("name", LIBRARY)
def test_the_scores_are_the_librarys(name):
    study, (classified, dci, informed) = Study(code_of_every_image(name), SIZES, n=2000), LIBRARY[name]
    information = study.information()
    assert (study.beta_vae(), study.factor_vae(), study.sap()) == pytest.approx(classified, abs=0.005)
    assert study.dci(n=1000) == pytest.approx(dci, abs=0.01)
    assert (modularity(information), study.mig(information)) == pytest.approx(informed, abs=1e-9)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_trees_are_scikit_learns(classes):
    generator = np.random.default_rng(0)
    codes = generator.normal(size=(1500, 3)).round(2)
    labels = 10 * (np.floor(codes @ [1, 0.5, 0] + 0.5 * generator.normal(size=1500)) % classes)
    theirs = GradientBoostingClassifier(random_state=0).fit(codes[:1000], labels[:1000])
    ours = boost(codes[:1000], labels[:1000], codes[1000:], Workers())
    assert ours.importances == pytest.approx(theirs.feature_importances_, abs=0.005)
    assert np.mean(ours.predictions == theirs.predict(codes[1000:])) > 0.98


def scores_of(function, **options):
    """The images are their own factors."""
    grid = Grid(np.indices((4, 5, 6)).reshape(3, -1).T, {"a": 4, "b": 5, "c": 6})
    return disentanglement(function, grid, n=200, **options)


def test_constant_and_duplicate_dimensions_give_numbers():
    dead = scores_of(lambda y: np.full((len(y), 3), 7.0))
    assert np.isfinite(list(dead.values())).all()
    assert dead["factor_vae"] == dead["modularity"] == dead["mig"] == dead["active_dimensions"] == 0
    twice = scores_of(lambda y: np.c_[y, y, 0 * y[:, 0]])
    assert np.isfinite(list(twice.values())).all()
    assert twice["mig"] == twice["sap"] == 0 and twice["dci_disentanglement"] > 0.99
    assert twice["dci_completeness"] == pytest.approx(1 - np.log(2) / np.log(7), abs=0.02)


def test_skew_moves_mig_but_not_its_ranked_form_or_dci():
    plain, skewed = scores_of(lambda y: y, threads=1), scores_of(lambda y: 10.0**y, threads=2)
    assert skewed["mig"] < plain["mig"] - 0.2
    for key in ("mig_by_rank", "dci_disentanglement", "dci_completeness"):
        assert skewed[key] == pytest.approx(plain[key])


def test_codes_that_cannot_be_scored_are_refused():
    with pytest.raises(UserError, match="not finite"):
        scores_of(lambda y: y * np.nan)
    with pytest.raises(UserError, match="2 to 256 numbers, not 1"):
        scores_of(lambda y: y[:, 0])
