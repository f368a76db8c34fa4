"""Components, tables of jumps, and the checks at the door. Nothing here compiles a sampler."""

import jax
import numpy as np
import pytest
from scipy import integrate, special, stats

import jaxrj
from jaxrj import components, kernels, marginals, priors
from jaxrj.jump import compiled
from jaxrj.jump.stream import Stream
from jaxrj.measures.prior.jumps import LOST_TIES, Jumps
from jaxrj.measures.prior.process import Process
from jaxrj.priors.settings import replace

Y, X = np.array([0.4, -1.0, 0.0]), np.array([[0.3, -0.8, 1.1]])
COMPONENTS = {
    "Normal": components.Normal(0.5, 0.7, 3.0, 1.5),
    "shared": components.Normal(0.5, 0.7, variance=0.8),
    "Linear": components.Linear(0.5, 2.0, 3.0, 1.5, slope_precision=3.0),
    "Volatility": components.Volatility(2.0, 0.5),
}


@pytest.fixture(params=COMPONENTS)
def component(request):
    with jax.enable_x64(True):
        yield COMPONENTS[request.param].with_defaults(1, None, None)


def test_evidence_draws_and_densities_describe_one_law(component):
    """Prior draws average the likelihood to the evidence, and weighted by it they are posterior draws."""
    seeds, statistics = np.arange(100_000, dtype=np.uint64) * 7919, np.sum(component.statistics(Y, X), axis=1)
    draw = compiled.jit(jax.vmap(lambda seed, given: component.draw(Stream(seed), given), (0, None)))
    prior, posterior = (np.asarray(draw(seeds, given)).T for given in (0 * statistics, statistics))
    likelihood = np.exp(component.log_density(prior[:, :, None], Y, X).sum(axis=1))
    evidence = np.exp(compiled.jit(component.log_evidence)(statistics))
    assert abs(likelihood.mean() - evidence) < 4 * stats.sem(likelihood)
    for before, after in zip(prior, posterior, strict=True):
        terms = (before - after.mean()) * likelihood / evidence
        assert abs(terms.mean()) <= 4 * np.hypot(stats.sem(terms), stats.sem(after)) + 1e-12

    # A symmetric nudge, accepted by log_base, is reversible for the prior: it goes up as often as down.
    rng = np.random.default_rng(0)
    moved = np.asarray(compiled.jit(jax.vmap(component.nudge, 1, 1))(prior, rng.standard_normal(prior.shape)))
    log_base = compiled.jit(component.log_base)
    chance = np.exp(np.minimum(log_base(moved) - log_base(prior), 0))
    for flow in chance * np.sign(np.abs(moved) - np.abs(prior)):
        assert abs(flow.mean()) <= 4 * stats.sem(flow)


def test_the_prior_predictive_has_its_cdf_and_moments(component):
    t = np.linspace(-9, 9, 6001)
    y, x = np.sinh(t), [np.full(len(t), 0.7)]
    log_density = compiled.jit(component.log_prior_predictive)(y, x)
    evidence = compiled.jit(lambda y, x: component.log_evidence(component.statistics(y, x)))(y, x)
    np.testing.assert_allclose(log_density[2000:4000], evidence[2000:4000], atol=1e-4)
    density, (mean, variance) = np.exp(log_density) * np.cosh(t), component.prior_moments([0.7])
    below = integrate.cumulative_trapezoid(density, t, initial=0)
    np.testing.assert_allclose(component.prior_cdf(y, x), below, atol=1e-4)
    assert np.trapezoid(density * (y - mean) ** 2, t) == pytest.approx(variance, rel=1e-3)


PAIRS = [(kernels.OrnsteinUhlenbeck, 1), (kernels.Laplace, 1), (kernels.Gaussian, 1), (kernels.Gaussian, 2)]


@pytest.mark.parametrize(("kernel", "dimensions"), [*PAIRS, (kernels.Box, 3)])
def test_the_atoms_that_reach_a_point_have_the_marginals_tail(kernel, dimensions):
    origin, level = np.zeros(dimensions), np.array([-8.0, -2.0, 0.5])
    jumps = Jumps.of(kernel(1.0), marginals.NGG(2.0, priors.Beta(2, 6)), dimensions)
    process = Process.of(kernel(1.7), marginals.NGG(2.0, 0.3), jumps, origin, origin)
    tails = [integrate.quad(lambda v: np.exp(-0.3 * v - np.exp(v)), low, 5)[0] for low in level]
    np.testing.assert_allclose(process.expected(level), 2 * np.array(tails) / special.gamma(0.7), rtol=5e-3)
    np.testing.assert_allclose(jumps.invert_tail(process.row, jumps.log_tail(process.row, level)), level)


@pytest.mark.parametrize(("mass", "discount"), [(0.05, 0), (0.3, 0), (1, 0), (16, 0), (0.2, 0.5), (3, 0.8)])
def test_the_dust_loses_no_more_ties_than_stated(mass, discount):
    marginal = marginals.NGG(mass, discount)
    process = Process.of(kernels.Box(1.0), marginal, Jumps.of(kernels.Box(1.0), marginal, 1), [0.0], [0.0])
    cutoff, u = np.exp(process.cutoff), np.exp(np.arange(-20, 400, 0.01))
    exponent = np.log1p(u) * special.exprel(discount * np.log1p(u))
    small = (1 - discount) * (1 + u) ** discount * special.gammainc(2 - discount, cutoff * (1 + u))
    assert 0.01 * np.sum(mass * (u / (1 + u)) ** 2 * small * np.exp(-mass * exponent)) < 1.1 * LOST_TIES
    assert process.dust == pytest.approx(mass * special.gammainc(1 - discount, cutoff), rel=2e-3)


def test_each_covariate_gets_a_length_scale_in_its_own_units():
    x = np.random.default_rng(0).random((50, 2)) * [1, 1000]
    first, second = jaxrj.DensityRegression().check(x[:, 0], x)[0].kernel.decay
    assert first.low / second.low == pytest.approx((np.ptp(x[:, 1]) / np.ptp(x[:, 0])) ** 2)
    assert replace(kernels.Gaussian(), decay=(4.0, 9.0)).rates(2) == [2.0, 3.0]


@pytest.mark.parametrize(
    ("model", "x", "message"),
    [
        (lambda: jaxrj.DensityRegression(kernels.Gaussian), None, "kernel must be a kernel"),
        (lambda: jaxrj.DensityRegression(kernels.Gaussian(-1.0)), None, "decay must be"),
        (lambda: jaxrj.DensityRegression(marginal=marginals.NGG(1.0, 1.0)), None, "discount must be"),
        (jaxrj.DensityRegression, np.ones((3, 4)), "x has 4 columns"),
        (jaxrj.DensityRegression, [0.0, np.nan, 1.0], r"x\[1\] is missing"),
        (lambda: jaxrj.DensityRegression(kernels.OrnsteinUhlenbeck()), np.eye(3)[:, :2], "one ordered"),
        (lambda: jaxrj.DensityRegression(kernels.Gaussian((1.0, 2.0))), None, "decay has 2 entries"),
        (lambda: jaxrj.DensityRegression(kernels.Gaussian()), np.eye(3), "non-negative"),
        (lambda: jaxrj.DensityRegression(kernels.Laplace(1.0)), [0.0, 1.0, 1e9], "units of x"),
    ],
)
def test_bad_input_is_refused(model, x, message):
    with pytest.raises(ValueError, match=message):
        jaxrj.sample(model(), Y, x)


def test_a_wild_proposal_of_the_shape_has_no_infinite_evidence():
    with jax.enable_x64(True):
        wild = replace(components.Volatility(1.0), shape=np.exp(np.linspace(-300, 300, 601)))
        evidence = compiled.jit(components.Volatility.log_evidence)(wild, [3.0, 2.0])
    assert (np.asarray(evidence) < 1e-9 * wild.shape).all()
