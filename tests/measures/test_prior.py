"""The simulated prior against its marginal and its correlation. Tolerances are 4 standard errors."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import jaxrj
from jaxrj import components, kernels, marginals, priors

NORMAL = components.Normal(0.0, 0.2, 3.0, 1.0)
OU = kernels.OrnsteinUhlenbeck(0.5)
DIRICHLET, NGG = marginals.Dirichlet(1.5), marginals.NGG(1.0, 0.4)
CUSTOM = marginals.Custom(lambda j: j**-1.4 * np.exp(-j / 50) * 50**0.4 / special.gamma(0.6))  # NGG again


def simulate(kernel, marginal, x, replicates, **options):
    return jaxrj.simulate(
        jaxrj.DensityRegression(kernel, marginal, NORMAL), x, replicates=replicates, **options
    )


def tie_probability(mass, discount):
    def integrand(u):
        exponent = mass * ((1 + u) ** discount - 1) / discount
        return u * mass * (1 - discount) * (1 + u) ** (discount - 2) * math.exp(-exponent)

    return integrate.quad(integrand, 0, np.inf)[0] if discount else 1 / (1 + mass)


def assert_mean(values, expected):
    assert abs(values.mean() - expected) < 4 * values.std() / math.sqrt(len(values))


def ties(labels, first, second):
    """For each replicate, the share of pairs that tie, of one index from each list."""
    same = labels[:, first, None] == labels[:, None, second]
    return same[:, np.not_equal.outer(first, second)].mean(axis=1)


@pytest.mark.parametrize(
    ("kernel", "marginal", "dimensions"),
    [
        *((kernel, marginal, 1) for kernel in (OU, kernels.Laplace(0.5)) for marginal in (DIRICHLET, NGG)),
        *((kernels.Gaussian(0.5), marginal, d) for marginal in (DIRICHLET, NGG) for d in (1, 2)),
        *((kernels.Box(1.5), marginal, d) for marginal in (DIRICHLET, NGG) for d in (1, 2, 3)),
        (kernels.Laplace((1.0, 0.2)), NGG, 2),
        (kernels.Gaussian(0.5), NGG, 3),
        (kernels.Custom(lambda r: np.maximum(1 - r * r, 0), 0.5), DIRICHLET, 2),
        (OU, CUSTOM, 1),
    ],
)
def test_ties_at_both_edges_and_the_centre(kernel, marginal, dimensions):
    x = np.repeat([0.0, 1.0, 2.0], 12)[:, None] * np.ones(dimensions)
    labels = simulate(kernel, marginal, x, 1500).parameters["labels"]
    expected = tie_probability(1.5, 0) if marginal is DIRICHLET else tie_probability(1.0, 0.4)
    for group in np.arange(36).reshape(3, 12):
        assert_mean(ties(labels, group, group), expected)


@pytest.mark.parametrize("mass", [0.2, 1.0, 4.0, 16.0])
def test_marginals_are_dirichlet_and_the_autocorrelation_is_exact(mass):
    lags, each, groups = [0.0, 0.5, 2.0, 6.0], 16, np.arange(64).reshape(4, 16)
    truth = simulate(OU, marginals.Dirichlet(mass), np.repeat(lags, each), 4000)
    labels, below = truth.parameters["labels"], truth.parameters["atom_mean"] < 0
    for group in groups[[0, -1]]:  # G(B) is Beta(M/2, M/2), so the draws that fall in B are beta-binomial
        expected = 4000 * stats.betabinom(each, mass / 2, mass / 2).pmf(np.arange(each + 1))
        assert stats.chisquare(np.bincount(below[:, group].sum(axis=1), minlength=17), expected).pvalue > 1e-4
    for lag, group in zip(lags, groups, strict=True):
        assert_mean(ties(labels, groups[0], group) * (mass + 1), jaxrj.autocorrelation(lag, 0.5, mass))


def test_learnt_parameters_belong_to_their_replicates():
    marginal = marginals.NGG(priors.LogUniform(0.1, 8), priors.Uniform(0.05, 0.5))
    drawn = simulate(kernels.Gaussian(), marginal, np.zeros(20), 600).parameters
    expected = np.vectorize(tie_probability)(drawn["mass"], drawn["discount"])
    errors = ties(drawn["labels"], np.arange(20), np.arange(20)) - expected
    for some in (drawn["mass"] < 1, drawn["mass"] > 1, drawn["discount"] > 0.3):
        assert_mean(errors[some], 0.0)


def test_the_truth_is_consistent():
    x = np.array([1e9, 3.0, 0.0, 3.0])
    truth = simulate(OU, marginals.Dirichlet(), x, 2000, given={"mass": 2.0}, seed=1)
    drawn = truth.parameters
    assert (drawn["mass"] == 2).all()
    assert (drawn["k"] == drawn["labels"].max(axis=1) + 1).all()
    assert (drawn["labels"][:, 1:] > 0).all()
    assert stats.kstest(truth.y[:, 0], stats.t(6, scale=math.sqrt(2)).cdf).pvalue > 1e-4
    assert_mean((truth.y - truth.signal)[:, 1] * truth.signal[:, 1], 0.0)
    measure = truth.measure(1, replicate=7)
    assert measure.weights @ measure.means == pytest.approx(truth.signal[7, 1])
    assert measure.weights.sum() == pytest.approx(1, abs=0.01)
    again = simulate(OU, marginals.Dirichlet(), x, 2000, given={"mass": 2.0}, seed=1)
    np.testing.assert_array_equal(again.y, truth.y)


def test_dates_count_in_days():
    dates = np.array(["2020-01-01", "2020-01-02", "2020-01-05"], "M8[D]")
    np.testing.assert_array_equal(simulate(OU, NGG, dates, None).y, simulate(OU, NGG, [0, 1, 4], None).y)


def test_autocorrelation_formulas():
    lags = np.array([0.0, 0.1, -1.0, 8.0])
    rho = np.exp(-0.5 * np.abs(lags))
    for mass in (0.2, 1.0, 3.0, 16.0):
        exact = rho * special.hyp2f1(1, 1, mass + 1, 1 - rho)
        np.testing.assert_allclose(jaxrj.autocorrelation(lags, 0.5, mass), exact, rtol=1e-8)
    np.testing.assert_allclose(
        jaxrj.autocorrelation(lags, 0.5, 4.0, approximate=True), rho * (1 + (1 - rho) / 4)
    )
    far = math.exp(-0.2 * 100) * special.gamma(1.2) * special.gamma(0.8)  # ρ^M Γ(1 + M) Γ(1 - M)
    assert jaxrj.autocorrelation(100, 1.0, 0.2) == pytest.approx(far, rel=1e-6)


@pytest.mark.parametrize(
    ("kernel", "offset", "expected"),
    [
        (OU, [-2.0], math.exp(-1)),
        (kernels.Laplace(0.5), [2.0], 2 * math.exp(-1)),
        (kernels.Gaussian(0.5), [2.0], math.exp(-1)),
        (kernels.Gaussian((0.5, 2.0)), [1.0, 0.5], math.exp(-0.5)),
        (kernels.Gaussian(1.0), [1.0, 1.0, 0.0], math.exp(-1)),
        (kernels.Box(1.0), [0.6, 0.8], 2 / 3 - math.sqrt(3) / (2 * math.pi)),
        (kernels.Box(1.0), [2.5], 0.0),
    ],
)
def test_unnormalised_correlation(kernel, offset, expected):
    found = jaxrj.correlation(kernel, None, offset, dimensions=len(offset), normalised=False)
    assert found == pytest.approx(expected, abs=2e-4)


def test_simulated_correlation_matches_the_exact_one():
    found = jaxrj.correlation(OU, marginals.NGG(0.7, 0), [0.0, 1.0, 4.0])
    np.testing.assert_allclose(found, jaxrj.autocorrelation([0, 1, 4], 0.5, 0.7), atol=4 * 0.5 / 20_000**0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate(kernels.Laplace(1.0), DIRICHLET, np.eye(2), 1), "No non-negative intensity"),
        (lambda: simulate(OU, DIRICHLET, 5, 1, given={"k": 2}), "doesn't draw"),
        (lambda: simulate(OU, marginals.Dirichlet(), 5, 1, given={"mass": -1}), "mass must be"),
        (lambda: jaxrj.autocorrelation(1, 0.5, 0), "mass must be"),
        (lambda: jaxrj.correlation(OU, None, 1.0), "marginal is needed"),
        (lambda: jaxrj.correlation(kernels.Box(1.0), NGG, [1.0], dimensions=2), "offset has shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
