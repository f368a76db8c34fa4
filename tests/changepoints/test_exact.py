import functools

import numpy as np
import pytest
from scipy import special, stats

import jaxrj
from jaxrj import families, priors
from jaxrj.changepoints.exact.lattice import Lattice, TooManyNodes
from tests.changepoints import oracle
from tests.changepoints.oracle import WORKED, Enumeration, total_variation

FIXED = families.Exponential(1.3, 1.3, origin=0.0)
LEARNT = families.Exponential(priors.Gamma(2, 1.5), priors.Gamma(1.5, 2), origin=0.0)
EVIDENCE = functools.partial(oracle.shared_noise, noise=1.3, height=1.3)
K = np.arange(9)


def agree(fit, truth, tolerance):
    assert total_variation(fit.k_probability, truth.k_probability) < tolerance
    np.testing.assert_allclose(fit.change_probability, truth.change_probability, atol=tolerance)


def test_the_oracle_and_the_solver_give_the_worked_example():
    fit = jaxrj.exact(jaxrj.Changepoints(FIXED, priors.UniformCount(), k_max=4), WORKED)
    for answer in (fit, Enumeration(WORKED, EVIDENCE, np.ones(5))):
        np.testing.assert_allclose(answer.k_probability, oracle.WORKED_K, atol=1e-6)
        np.testing.assert_allclose(answer.change_probability, oracle.WORKED_CHANGES, atol=1e-6)


def test_the_worked_example_with_a_noise_rate_per_segment():
    family = families.Exponential(priors.Gamma(2, 2), 1.3, origin=0.0, shared_noise=False)
    fit = jaxrj.exact(jaxrj.Changepoints(family, priors.UniformCount(), k_max=4), WORKED, draws=10)
    truth = Enumeration(WORKED, lambda y: oracle.own_noise(y, 2, 2, 1.3), np.ones(5))
    np.testing.assert_allclose(truth.k_probability, oracle.WORKED_K_OWN_NOISE, atol=1e-6)
    agree(fit, truth, 1e-6)


@pytest.mark.parametrize("spacing", ["spread", "uniform"])
@pytest.mark.parametrize("min_length", [1, 2, 3])
@pytest.mark.parametrize(
    ("count", "k_max", "weights"),
    [
        (priors.Geometric(priors.Beta(1, 1)), None, 1 / ((K + 1) * (K + 2))),
        (priors.Poisson(2.5), None, stats.poisson.pmf(K, 2.5)),
        (priors.Binomial(0.3), 6, stats.binom.pmf(K, 6, 0.3)),
        (priors.UniformCount(2), 2, K == 2),
        (priors.UniformCount(), 0, K == 0),
    ],
)
def test_every_prior_agrees_with_enumeration(count, k_max, weights, min_length, spacing):
    fit = jaxrj.exact(jaxrj.Changepoints(FIXED, count, k_max, spacing, min_length), WORKED, draws=10)
    agree(fit, Enumeration(WORKED, EVIDENCE, weights, spacing, min_length), 1e-10)


def test_learnt_rates_agree_with_enumeration_and_so_do_the_draws():
    (noise, first), (height, second) = oracle.gamma_nodes(2, 1.5), oracle.gamma_nodes(1.5, 2)
    noise, height = np.meshgrid(noise, height, indexing="ij")
    evidence = functools.partial(oracle.shared_noise, noise=noise, height=height)
    truth = Enumeration(WORKED, evidence, np.ones(5), log_node_weight=first[:, None] + second)
    count = 20_000
    fit = jaxrj.exact(jaxrj.Changepoints(LEARNT, priors.UniformCount(), k_max=4), WORKED, draws=count)
    agree(fit, truth, 1e-5)

    rows = {changes: row for row, changes in enumerate(truth.changes)}
    drawn = np.array([rows[tuple(row[row >= 0])] for row in fit.draws["locations"][0]])
    cell = np.where(truth.probability * count < 10, 0, np.arange(len(rows)) + 1)  # rare ones are pooled
    seen, expected = np.bincount(cell[drawn], minlength=cell.max() + 1), np.bincount(cell, truth.probability)
    assert stats.chisquare(seen[expected > 0], count * expected[expected > 0]).pvalue > 1e-4
    for name, nodes in (("noise_rate", noise), ("height_rate", height)):
        values = np.log(fit.draws[name][0])
        assert len(np.unique(values)) > 0.999 * count
        assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 4 / np.sqrt(count)
        for power in (1, 2):
            wanted = truth.node_probability @ np.log(nodes).ravel() ** power
            assert stats.ttest_1samp(values**power, wanted).pvalue > 1e-4


def test_a_change_in_a_gap_is_reported_at_the_next_observed_point():
    model = jaxrj.Changepoints(FIXED, priors.UniformCount(), k_max=4)
    y = np.insert(WORKED, [0, 3, 3, 9], np.nan)
    fit = jaxrj.exact(model, y)
    np.testing.assert_allclose(fit.change_probability[~np.isnan(y)], oracle.WORKED_CHANGES, atol=1e-6)
    assert not fit.change_probability[np.isnan(y)].any()
    assert not np.isnan(y[fit.draws["locations"][fit.draws["locations"] >= 0]]).any()


@pytest.mark.parametrize(
    ("levels", "length", "noise", "low", "k_max"),
    [
        ([3, 4, 3.5, 5], 70, 1.0, 0, 40),  # more than one band of rows
        ([3, 3000, 3], 30, 1.0, 0, 1),  # the best allowed segmentation is far under the best forbidden one
        ([3, 3], 50, 1.0, 90, 99),  # far more changes are forced than the data ask for
        ([3, 3], 140, 30.0, 0, 279),  # so little noise that nearly every point is a segment
    ],
)
def test_scaling_loses_nothing(levels, length, noise, low, k_max):
    y = oracle.steps(levels, length)
    family = families.Exponential(noise, 0.3, origin=0.0)
    fit = jaxrj.exact(jaxrj.Changepoints(family, priors.UniformCount(low), k_max, "uniform"), y, draws=2000)
    log_count = np.where(np.arange(k_max + 1) < low, -np.inf, 0.0)
    wanted = oracle.by_logs(y, lambda part: oracle.shared_noise(part, noise, 0.3), log_count)
    assert total_variation(fit.k_probability, wanted) < 1e-7
    assert fit.change_probability.sum() == pytest.approx(wanted @ np.arange(k_max + 1), abs=1e-6)
    locations = fit.draws["locations"]
    counts = np.bincount(locations[locations >= 0], minlength=len(y))
    tails = (
        stats.binom.cdf(counts, 2000, fit.change_probability),
        stats.binom.sf(counts - 1, 2000, fit.change_probability),
    )
    assert np.min(tails) > 1e-4 / len(y)


def test_a_distant_mode_in_which_every_point_is_a_segment_is_found():
    """Exponential data are one height near 0 under noise, or as many heights as points under none."""
    y = np.random.default_rng(1).exponential(size=90)
    family = families.Exponential(priors.LogUniform(0.1, 1e4), 1.0, origin=0.0)
    fit = jaxrj.exact(jaxrj.Changepoints(family, spacing="uniform"), y, draws=10)

    nodes, weights = np.polynomial.legendre.leggauss(300)
    noise = 0.1 * 1e5 ** ((nodes + 1) / 2)
    reach, scores, masses = None, np.full((91, 91, len(noise)), -np.inf), []
    for end in range(1, 91):
        scores[end, :end] = [oracle.shared_noise(y[start:end], noise, 1.0) for start in range(end)]
    for k in range(90):
        reach = scores[:, 0] if reach is None else np.logaddexp.reduce(scores + reach, axis=1)
        masses.append(
            special.logsumexp(reach[-1], b=weights) - np.log(special.comb(89, k) * (k + 1) * (k + 2))
        )
    wanted = special.softmax(masses)
    assert min(wanted[:10].sum(), wanted[70:].sum()) > 0.1
    assert total_variation(fit.k_probability, wanted) < 1e-4


def test_compiled_scores_give_the_answer_of_the_plain_ones(monkeypatch):
    model, y = jaxrj.Changepoints(LEARNT), oracle.steps([2, 3, 2.5], 8)
    plain = jaxrj.exact(model, y, draws=10)
    monkeypatch.setattr("jaxrj.changepoints.exact.nodes._COMPILED_FROM", 0)
    agree(jaxrj.exact(model, y, draws=10), plain, 1e-6)


def test_the_fit_is_whole(tmp_path):
    model, y = jaxrj.Changepoints(families.Exponential()), oracle.steps([2, 6, 3], 40)
    fit = jaxrj.exact(model, y, draws=300, seed=3)
    assert fit.converged
    assert "Exact" in str(fit)
    assert fit.draws["k"].shape == fit.draws["noise_rate"].shape == (1, 300)
    assert [abs(change.index - at) <= 2 for change, at in zip(fit.changes, (40, 80), strict=True)] == [
        True
    ] * 2
    np.testing.assert_allclose(fit.signal[[20, 60, 100]], [2, 6, 3], atol=0.15)
    fit.save(tmp_path / "fit.nc")
    loaded = jaxrj.load(tmp_path / "fit.nc")
    assert loaded.converged
    np.testing.assert_array_equal(loaded.k_probability, fit.k_probability)

    moved = jaxrj.exact(model, 1e4 * y - 7e5, draws=300, seed=4)
    agree(moved, fit, 1e-6)


def test_the_same_seed_gives_the_same_draws():
    first, second, other = (jaxrj.exact(jaxrj.Changepoints(FIXED), WORKED, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.draws["heights"], second.draws["heights"])
    assert (first.draws["k"] != other.draws["k"]).any()


def test_refusals(monkeypatch):
    with pytest.raises(ValueError, match=r"1,000,000 observed points.*5,000.*jaxrj.sample"):
        jaxrj.exact(jaxrj.Changepoints(), np.ones(1_000_000))
    with pytest.raises(ValueError, match="model must be"):
        jaxrj.exact(FIXED, WORKED)
    with pytest.raises(ValueError, match="draws"):
        jaxrj.exact(jaxrj.Changepoints(FIXED), WORKED, draws=0)
    monkeypatch.setattr("jaxrj.changepoints.exact.solver._MOST_PRODUCTS", 100)
    with pytest.raises(ValueError, match=r"reaches 8 changes.*k_max"):
        jaxrj.exact(jaxrj.Changepoints(FIXED), WORKED)
    monkeypatch.setattr(families.Exponential, "independent", False)
    with pytest.raises(ValueError, match="independent"):
        jaxrj.exact(jaxrj.Changepoints(FIXED), WORKED)


def test_the_lattice_refines_a_step_that_is_too_coarse():
    wide, narrow = (
        stats.multivariate_normal([0, 0]),
        stats.multivariate_normal([1, 0], [[1, 0.97], [0.97, 1]]),
    )

    def visit(position):
        return np.array([np.log(0.7) + wide.logpdf(position), np.log(0.3) + narrow.logpdf(position)])

    lattice = Lattice(visit, np.array([0.3, 0.1]), np.ones(2), 10_000)
    np.testing.assert_allclose(lattice.integrate([np.zeros(2)], 13, 0.03), [0.7, 0.3], atol=1e-4)
    assert (lattice.step < 1).any()
    with pytest.raises(TooManyNodes, match="Fix a parameter"):
        Lattice(visit, np.zeros(2), np.ones(2), 20).integrate([np.zeros(2)], 13, 0.03)
