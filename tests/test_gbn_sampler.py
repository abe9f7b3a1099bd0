"""The mathematics of the linear network, against formulas and against its own prior."""

import numba
import numpy as np
import pytest
from scipy import special, stats
from scipy.sparse import csr_array

from vdvae_gamma.data.counts import as_counts
from vdvae_gamma.gbn import draws, lanes
from vdvae_gamma.gbn.chain import Chain
from vdvae_gamma.gbn.documents import Documents
from vdvae_gamma.gbn.minibatch import simplex_step
from vdvae_gamma.gbn.network import Network
from vdvae_gamma.gbn.settings import Priors
from vdvae_gamma.workers import Workers

MILD = Priors(0.7, (4, 4), (4, 4), (4, 4), (4, 4))


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def assert_frequencies(values, probabilities):
    """`probabilities` are those of 1, 2, 3 and so on."""
    assert probabilities.sum() == pytest.approx(1)
    found, expected = np.bincount(values, minlength=len(probabilities) + 1)[1:], probabilities * len(values)
    assert found.sum() == len(values) and (abs(found - expected) < 4.5 * expected**0.5 + 2).all()


@pytest.mark.parametrize("concentration", [0.05, 1.0, 20.0])
def test_table_counts_follow_the_stirling_numbers(generator, concentration):
    rising = np.polynomial.polynomial.polyfromroots(-np.arange(8))
    weights = rising[1:] * concentration ** np.arange(1, 9)
    assert_frequencies([draws.tables(generator, 8, concentration) for _ in range(4000)], weights / weights.sum())
    assert (draws.tables(generator, 0, concentration), draws.tables(generator, 5, 0.0)) == (0, 1)


@pytest.mark.parametrize("rate", [1e-30, 0.3, 4.0, 60.0])
def test_the_positive_poisson(generator, rate):
    probabilities = stats.poisson.pmf(np.arange(1, 200), rate) / -np.expm1(-rate)
    assert_frequencies([draws.positive_poisson(generator, rate) for _ in range(4000)], probabilities)


@pytest.mark.parametrize("h", [1e-30, 0.5, 30.0, 1e4])
def test_the_positive_bessel(generator, h):
    n = np.arange(1, 300)
    log_total = np.log(h**0.5 * special.ive(1, 2 * h**0.5)) + 2 * h**0.5
    probabilities = np.exp(n * np.log(h) - special.gammaln(n + 1) - special.gammaln(n) - log_total)
    assert_frequencies([draws.positive_bessel(generator, h) for _ in range(4000)], probabilities)


def gamma_draws(generator, shape):
    values, counts = np.empty((4000, 101), np.float32), np.full((4000, 101), int(shape), np.int32)
    draws.gamma(generator, counts, np.full((1, 101), shape % 1, np.float32), np.ones(4000), values)
    return values.ravel()


@pytest.mark.parametrize("shape", [0.3, 2.5, 1e3, 1e7])
def test_gamma_draws_have_the_right_quantiles_and_no_correlation(generator, shape):
    quantiles = stats.gamma.cdf(gamma_draws(generator, shape).astype(float), shape)
    edges = np.array([0, 1e-4, 1e-3, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999, 0.9999, 1])
    assert_frequencies(np.searchsorted(edges, quantiles), np.diff(edges))
    assert abs(np.corrcoef(quantiles[1:], quantiles[:-1])[0, 1]) < 0.008


@pytest.mark.parametrize("width", [1, 5, 16, 17, 50, 300])
def test_a_unit_is_picked_in_proportion_to_its_weight(generator, width):
    counts, factors = generator.integers(5, size=(3, width), dtype=np.int32), generator.random((2, width), np.float32)
    weights, table = (counts[2] + 0.25) * factors[1], lanes.new_table(width)
    total = numba.njit(lambda *each: lanes.weigh(each[0], 2, 0.25, each[1], 1, each[2]))(counts, factors, table)
    picks = [lanes.pick(table, width, target) for target in np.linspace(0, total, 20_001, dtype=np.float32)]
    assert total == pytest.approx(weights.sum(), rel=1e-5)
    assert np.bincount(picks, minlength=width) / 20_001 == pytest.approx(weights / weights.sum(), abs=1.5e-4)


@pytest.mark.parametrize("shape", [1e-4, 0.05, 0.5, 0.99, 1.0, 7.0])
def test_gamma_draws_follow_the_distribution_above_their_floor(generator, shape):
    values = gamma_draws(generator, shape)
    edges = np.array([0, 1e-19, 1e-8, 1e-3, 0.1, 0.5, 1, 1.5, 3, 8, np.inf])
    assert values.min() > 0
    assert_frequencies(np.searchsorted(edges, values), np.diff(stats.gamma.cdf(edges, shape)))


def chain_from_the_prior(generator, sampler, seed):
    """Three words, three documents and widths 2-2-2, with the data drawn too. A link names the blocked sampler."""

    def mild(*size):
        return generator.gamma(4, 1 / 4, size or None)

    gamma0, c0, p, value_rate = mild(), mild(), generator.beta(4, 4, 3), mild(3)
    r = generator.gamma(gamma0 / 2, 1 / c0, 2).clip(draws.TINY).astype(np.float32)
    phi = [generator.dirichlet([0.7] * below, 2).T for below in (3, 2, 2)]
    c, theta, shape = [(1 - p) / p, mild(3), mild(3)], [], np.tile(r, (3, 1))
    for layer in (2, 1, 0):
        theta.insert(0, generator.gamma(shape, 1 / c[layer][:, None]).clip(draws.TINY))
        shape = theta[0] @ phi[layer].T
    tokens = generator.poisson(theta[0][:, None] * phi[0])  # [document, word, topic]
    counts = tokens.sum(2)
    data = {"binary": counts > 0, "real": generator.gamma(counts, 1 / value_rate[:, None])}.get(sampler, counts)

    matrix = csr_array(data.astype(np.float32))
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    chain = Chain(matrix, sampler.replace("collapsed", "poisson"), sampler == "collapsed", MILD, seed)
    documents = chain.documents
    for layer in range(3):
        documents.add_layer(2)
        documents.c[layer][:] = c[layer]
        collapsed = chain.tokens and not layer
        documents.theta[layer][:] = theta[layer][:, : 0 if collapsed else 2]
        chain.phi.append(np.ascontiguousarray(phi[layer][: 0 if collapsed else 3], np.float32))
        chain.by_unit.append(np.zeros(phi[layer].shape, np.int32))
    documents.counts[0][:], documents.value_rate[:] = tokens.sum(1), value_rate
    if chain.tokens:
        # A word's tokens are in random order under the prior, and not sorted by topic.
        chain.tokens.labels[:] = np.concatenate(
            [generator.permutation(np.repeat([0, 1], n)) for n in tokens.reshape(9, 2)]
        )
    chain.r, chain.gamma0, chain.c0 = r, gamma0, c0
    chain.refresh()
    return chain


def statistics_of(chain):
    documents = chain.documents
    of_documents = [*documents.c, documents.value_rate, documents.counts[0][:, 0]]
    of_documents += [theta.sum(1) for theta in documents.theta if theta.size]
    shared = [chain.gamma0, chain.c0, chain.r.sum(), chain.r[0], *(phi[0, 0] for phi in chain.phi if phi.size)]
    values = np.vstack([*of_documents, np.outer(shared, np.ones(3))])
    return values / (1 + values)


def largest_drift(sampler, replicates):
    """A valid sweep leaves the prior as it is. This is the largest z-score of any statistic's change."""
    generator, pairs = np.random.default_rng(1), []
    for seed in range(replicates):
        chain = chain_from_the_prior(generator, sampler, seed)
        before = statistics_of(chain)
        for _ in range(2):
            chain.sweep(Workers())
        pairs.append([before, statistics_of(chain)])
    centred = np.array(pairs) - np.mean(pairs, axis=(0, 3))[0][:, None]
    centred = np.concatenate([centred, np.ones_like(centred[:, :, :1])], axis=2)
    products = np.einsum("rtid,rtjd->trij", centred, centred).reshape(2, replicates, -1)
    changes = products[1] - products[0]
    return (abs(changes.mean(0)) / (changes.std(0) / replicates**0.5 + 1e-12)).max()


@pytest.mark.parametrize("sampler", ["collapsed", "poisson", "binary", "real"])
def test_a_sweep_leaves_the_posterior_invariant(sampler):
    assert largest_drift(sampler, 2500) < 4


def test_the_authors_order_does_not(monkeypatch):
    downward = Documents.downward

    def rates_first(self, generator, shared, settling):
        self.draw_rates(generator, shared)
        downward(self, generator, shared, settling=True)

    monkeypatch.setattr(Documents, "downward", rates_first)
    assert largest_drift("poisson", 7500) > 4


def started(counts, collapsed, widths, priors=MILD):
    chain = Chain(as_counts(counts, "poisson"), "poisson", collapsed, priors, seed=0)
    for width in widths:
        chain.add_layer(width)
    return chain


@pytest.mark.parametrize("collapsed", [True, False])
def test_counts_are_conserved_through_sweeps_and_pruning(generator, collapsed):
    counts = generator.poisson(generator.gamma(0.3, 10, (500, 70)))
    counts[7] = 0
    chain = started(counts, collapsed, [37, 20, 5000], Priors())
    assert not collapsed or chain.tokens.groups > 1
    for _ in range(3):
        chain.sweep(Workers())
    chain.prune()
    chain.sweep(Workers())
    m, n = chain.documents.counts, chain.by_unit
    assert (m[0].sum(1) == counts.sum(1)).all() and (n[0].sum(1) == counts.sum(0)).all() and len(chain.r) < 5000
    for layer in (1, 2):
        below, passed = m[layer - 1], m[layer].sum(1)
        assert ((below > 0).sum(1) <= passed).all() and (passed <= below.sum(1)).all()
        assert (n[layer].sum(0) == m[layer].sum(0)).all()
    for phi in chain.network().phi:
        np.testing.assert_allclose(phi.sum(0), 1, rtol=1e-5)


def test_the_collapsed_and_the_blocked_sampler_agree_on_a_small_posterior():
    means = []
    for collapsed in (True, False):
        chain, seen = started([[4, 0, 1], [0, 3, 0], [2, 2, 0]], collapsed, [20]), []
        for _ in range(3000):
            chain.sweep(Workers())
            m = chain.documents.counts[0]
            seen.append([m.any(0).sum(), m[0] @ m[2], np.log(chain.documents.c[0][0]), np.log(chain.r.sum())])
        means.append(np.reshape(seen, (20, -1, 4)).mean(1))
    assert (abs(stats.ttest_ind(*means).statistic) < 4).all()


def test_prior_draws_have_the_expected_mean_and_overdispersion(generator):
    phi = [generator.dirichlet(np.ones(below), width).T for below, width in [(4, 3), (3, 2)]]
    r, c = np.array([0.5, 2.0]), np.array([0.5, 4.0])
    rates = Network(phi, r, c, "poisson", 1).imagine(100_000, generator)
    np.testing.assert_allclose(rates.mean(0), phi[0] @ phi[1] @ r / c.prod(), rtol=0.03)

    p, depth = 0.6, 4
    network = Network([np.eye(2)] * depth, r, np.array([(1 - p) / p, 1, 1, 1]), "poisson", 1)
    counts = generator.poisson(network.imagine(200_000, generator))
    np.testing.assert_allclose(counts.var(0) / counts.mean(0), (1 + (depth - 1) * p) / (1 - p), rtol=0.05)


def test_mini_batch_steps_reach_the_dirichlet_where_counts_are_large(generator):
    concentration = np.tile(np.float32([[300], [100], [600]]), 4000)
    phi = np.full_like(concentration, 1 / 3)
    for _ in range(400):
        phi = simplex_step(generator, phi, concentration, 0.03 / concentration.sum(0))
    exact = stats.dirichlet(concentration[:, 0].astype(float))
    np.testing.assert_allclose(phi.mean(1), exact.mean(), rtol=0.01)
    np.testing.assert_allclose(phi.var(1), exact.var(), rtol=0.1)
