"""Each family's evidence against an independent formula, and its draws against its own prior."""

import itertools

import jax
import numpy as np
import pytest
from scipy import integrate, special, stats

import jaxrj
from jaxrj import families, priors
from jaxrj.changepoints.criticism import caveats
from jaxrj.changepoints.families.base import Series
from jaxrj.jump.stream import Stream

LEVEL = priors.Normal(1.0, 2.0)
NORMAL = [
    families.Gaussian(changes, noise=0.7, correlation=rho, level=0.4 if changes == "variance" else LEVEL)
    for changes, rho in itertools.product(("mean", "variance", "both"), (None, 0.6))
] + [
    families.Linear(shared_noise=shared, noise=0.7, correlation=rho, level=LEVEL, slope_sd=0.3)
    for shared, rho in itertools.product((True, False), (None, -0.4))
]
COUNTING = [
    families.Poisson(priors.Gamma(2, 0.5)),
    families.Poisson(priors.Gamma(2, 0.5), dispersion=0.3),
    families.Binomial(priors.Beta(2, 3)),
    families.Gamma(2.5, priors.Gamma(3, 2)),
]
ALL = [*NORMAL, *COUNTING, families.Columns([NORMAL[1], families.Gaussian("mean", True, 2.0, 0.1, LEVEL)])]


def label(family):
    return family.describe()


def simulated(family, edges, seed=0):
    """The settled family, a series at uneven x with these segments, and the truth."""
    rng, n = np.random.default_rng(seed), edges[-1]
    data = {name: rng.integers(1, 6, n).astype(float) for name in family.data_names}
    model = jaxrj.Changepoints(family).for_simulation()
    x = np.cumsum(rng.exponential(size=n))
    truth = jaxrj.simulate(model, x, seed=seed, given={"locations": edges[1:-1]}, data=data)
    return model.family, Series(truth.y, x, data, np.arange(n)), truth


def evidence(family, series, edges, tables=None):
    tables = family.tables(series, 32) if tables is None else tables
    return family.log_evidence(family.summarise(tables, edges[:-1], edges[1:])).sum() + family.log_common(
        tables
    )


def dense_normal(family, part):
    n, rho = len(part.y), family.correlation or 0.0
    lags, x = np.abs(np.subtract.outer(range(n), range(n))), part.x - part.x[0]
    covariance, mean = family.noise**2 * rho**lags / (1 - rho**2), family.level
    if isinstance(mean, priors.Normal):
        covariance, mean = covariance + mean.sd**2, mean.mean
    covariance = covariance + getattr(family, "slope_sd", 0.0) ** 2 * np.outer(x, x)
    if family.own_noise:
        return stats.multivariate_t(np.full(n, mean), covariance, df=2).logpdf(part.y)
    return stats.multivariate_normal(np.full(n, mean), covariance).logpdf(part.y)


def quadrature(family, part):
    y, (size,) = part.y, part.data.values() or [None]
    if isinstance(family, families.Binomial):
        prior, law = stats.beta(2, 3), lambda p: stats.binom.pmf(y, size, p)
    elif isinstance(family, families.Gamma):
        prior, law = stats.gamma(3, scale=0.5), lambda rate: stats.gamma.pdf(y, 2.5, scale=1 / (2.5 * rate))
    elif family.overdispersed:
        prior = stats.betaprime(2, 0.5 / 0.3 + 1, scale=1 / 0.3)
        law = lambda rate: stats.nbinom.pmf(y, size / 0.3, 1 / (1 + 0.3 * rate))  # noqa: E731
    else:
        prior, law = stats.gamma(2, scale=2), lambda rate: stats.poisson.pmf(y, rate * size)
    return np.log(integrate.quad(lambda h: prior.pdf(h) * law(h).prod(), *prior.support(), epsabs=0)[0])


@pytest.mark.parametrize("family", NORMAL + COUNTING, ids=label)
def test_evidence_is_the_marginal_likelihood(family):
    edges, reference = np.array([0, 1, 3, 9, 13]), dense_normal if family in NORMAL else quadrature
    family, series, _ = simulated(family, edges)
    expected = sum(reference(family, series.part(slice(*ends))) for ends in itertools.pairwise(edges))
    assert evidence(family, series, edges) == pytest.approx(expected, abs=1e-6)


def test_columns_multiply():
    edges = np.array([0, 4, 9])
    family, series, _ = simulated(ALL[-1], edges)
    expected = sum(evidence(one, series.column(j), edges) for j, one in enumerate(family.each))
    assert evidence(family, series, edges) == pytest.approx(expected)


def test_the_device_agrees_with_the_host():
    edges = np.array([0, 1, 3, 9, 13])
    cases = [simulated(family, edges)[:2] for family in ALL]
    arguments = [(family, family.tables(series, 32)) for family, series in cases]
    with jax.enable_x64(True):
        found = jax.jit(lambda pairs, edges: [evidence(f, None, edges, t) for f, t in pairs])(
            arguments, edges
        )
    np.testing.assert_allclose(found, [evidence(*case, edges) for case in cases], rtol=1e-10)


@pytest.mark.parametrize("family", ALL, ids=label)
def test_true_parameters_rank_uniformly_among_draws(family):
    segments, draws = 1500, 19
    edges = np.append(0, np.cumsum(np.resize([1, 3, 8], segments)))
    family, series, truth = simulated(family, edges)
    summary = family.summarise(
        family.tables(series, edges[-1]), np.tile(edges[:-1], draws), np.tile(edges[1:], draws)
    )
    stream = Stream(np.random.default_rng(1).bit_generator.random_raw(segments * draws))
    for name, values in family.draw_segment(stream, summary).items():
        if np.ptp(true := truth.parameters[name]):
            ranks = (values.reshape(draws, *true.shape) < true).sum(axis=0)
            assert stats.chisquare(np.bincount(ranks.ravel(), minlength=draws + 1)).pvalue > 1e-4, name


@pytest.mark.parametrize("family", [*ALL, families.Exponential(1.0, 0.2)], ids=label)
def test_a_fitting_family_is_not_criticised(family):
    edges = np.array([0, 300, 700, 1000])
    family, series, _ = simulated(family, edges)
    assert caveats(family.name, [(family.residuals(series, edges), edges)]) == []


@pytest.mark.parametrize(
    ("family", "draw", "word"),
    [
        (families.Gaussian(noise=1.7), lambda rng: rng.standard_t(3, 2000), "tails"),
        (families.Gaussian(noise=2.0), lambda rng: rng.gamma(9, 2 / 3, 2000), "skewed"),
        (
            families.Gaussian(noise=1.4),
            lambda rng: np.convolve(rng.normal(size=2001), [1, 1], "valid"),
            "correlated",
        ),
        (
            families.Gaussian(noise=1.6),
            lambda rng: rng.normal(size=2000) * np.repeat([1, 2], 1000),
            "differs",
        ),
        (families.Poisson(), lambda rng: rng.negative_binomial(3, 0.3, 2000), "times the variance"),
    ],
)
def test_a_bad_fit_is_named(family, draw, word):
    series = Series(draw(np.random.default_rng(0)).astype(float), np.arange(2000.0), {}, np.arange(2000))
    edges = np.array([0, 1000, 2000])
    assert word in str(caveats(family.name, [(family.with_defaults(series).residuals(series, edges), edges)]))


def test_a_learnt_dispersion_has_the_evidence_of_a_fixed_one():
    edges = np.array([0, 10, 30])
    fixed, series, _ = simulated(COUNTING[1], edges)
    learnt = families.Poisson(fixed.rate, overdispersed=True).with_defaults(series)
    for value in np.geomspace(*learnt.dispersion.support, 23):
        one = fixed.fixed({"dispersion": value})
        assert evidence(one, series, edges, learnt.tables(series, 32)) == pytest.approx(
            evidence(one, series, edges), abs=1e-5
        )


def test_a_short_line_keeps_its_precision_in_a_long_series():
    n, rng = 1_000_000, np.random.default_rng(0)
    series = Series(rng.normal(size=n), 1.7e9 + np.cumsum(rng.exponential(size=n)), {}, np.arange(n))
    family = NORMAL[6].with_defaults(series)
    tables, edges = family.tables(series, n), np.array([n - 6, n])
    short = series.part(slice(*edges))
    alone = family.log_evidence(family.summarise(family.tables(short, 6), np.array([0]), np.array([6])))
    assert family.log_evidence(family.summarise(tables, edges[:1], edges[1:])) == pytest.approx(
        alone, abs=1e-3
    )


def test_the_sampler_agrees_with_enumeration_for_columns():
    family = families.Columns([families.Poisson(priors.Gamma(2, 1)), families.Poisson(priors.Gamma(1, 1))])
    y = np.array([[0, 1, 0, 4, 6, 3, 1, 0], [2, 3, 1, 0, 0, 1, 4, 2]], float).T
    series, model = Series(y, np.arange(8.0), {}, np.arange(8)), jaxrj.Changepoints(family, spacing="uniform")
    cuts = np.array([[1, *bits] for bits in itertools.product([0, 1], repeat=7)])
    logs = [evidence(family, series, np.append(np.flatnonzero(cut), 8)) for cut in cuts]
    expected = special.softmax(logs + model.log_weight_at(8, cuts.sum(axis=1) - 1)) @ cuts
    fit = jaxrj.sample(model, y)
    np.testing.assert_allclose(fit.change_probability[1:], expected[1:], atol=0.04)  # four Monte Carlo errors
    assert fit.signal.shape == (8, 2)


@pytest.mark.parametrize(
    ("family", "y", "data", "message"),
    [
        (families.Poisson(), [1, np.nan, 2.5], None, r"y\[2\] is 2.5.*whole numbers"),
        (families.Poisson(), [[1, 2], [3, -1]], None, r"y\[1, 1\] is -1"),
        (families.Poisson(), [1, 2], {"exposure": [1, 0]}, r"data\['exposure'\]\[1\] is 0"),
        (families.Poisson(), [1, 2], {"trials": [3, 3]}, "doesn't use"),
        (families.Binomial(), [1, 4], {"trials": 3}, r"y\[1\] is 4"),
        (families.Gamma(), [1, 0], None, r"y\[1\] is 0.*positive"),
        (ALL[-1], [1, 2], None, "2 families, but y has 1"),
        (None, [1, 2], {"trials": [3, np.nan]}, r"data\['trials'\]\[1\] is nan"),
        (None, [1, 2], {"trials": 3, "exposure": 1}, "both"),
    ],
)
@pytest.mark.parametrize("method", ["check", "bind"])
def test_bad_data_are_refused(family, y, data, message, method):
    with pytest.raises(ValueError, match=message):
        getattr(jaxrj.Changepoints(family), method)(y, None, data)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: families.Gaussian("median"), "changes"),
        (lambda: families.Gaussian(correlation=1.0), "correlation"),
        (lambda: families.Linear(level=3.0), "priors.Normal"),
        (lambda: families.Poisson(rate=2.0), "priors.Gamma"),
        (lambda: families.Binomial(inflation=0.5), "at least 1"),
        (lambda: families.Columns([families.Gaussian(), families.Poisson()]), "one kind"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
