"""The particle filter against computations with no particles, and its promises about time's order."""

import functools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import jaxrj
from jaxrj import components, kernels, marginals, priors
from jaxrj.measures.components.centring import fit_centring
from jaxrj.measures.filtering import advance, start

Y, X = np.array([-1.1, -0.9, 1.4, 0.2, 1.7, 1.3]), np.array([0.0, 0.5, 0.5, 1.3, 2.0, 3.5])
NORMAL, RETURNS = components.Normal(0.0, 0.2, 3.0, 1.0), components.Volatility(1.0, 0.5)
OU = kernels.OrnsteinUhlenbeck(0.5)
FIXED = jaxrj.DensityRegression(kernels.OrnsteinUhlenbeck(0.05), marginals.Dirichlet(0.3), RETURNS)
LEARNT = jaxrj.DensityRegression(component=components.Volatility())
SERIES = np.random.default_rng(0).standard_normal(300) * np.repeat([1.0, 3.0, 0.5], 100)


def block_density(component, y, variances):
    """Of one atom's observations, for each variance."""
    gram = np.eye(len(y)) + (0 if component is RETURNS else 1 / component.precision)
    return stats.multivariate_normal(cov=gram).pdf(y / np.sqrt(variances)[:, None]) / variances ** (
        len(y) / 2
    )


def oracle(model, y, x):
    """The log evidence and its standard error, from partitions drawn from the prior."""
    variances = np.exp(np.linspace(-10, 8, 600))
    law = stats.invgauss(2.0, scale=0.5) if model.component is RETURNS else stats.invgamma(3.0)
    weights = special.softmax(law.logpdf(variances) + np.log(variances))
    block = functools.cache(lambda members: block_density(model.component, y[list(members)], variances))

    def evidence(labels):
        blocks = np.array([block(tuple(np.flatnonzero(labels == label))) for label in set(labels)])
        shared = getattr(model.component, "shared_variance", False)
        return blocks.prod(axis=0) @ weights if shared else np.prod(blocks @ weights)

    labels = jaxrj.simulate(model, x, replicates=20_000).parameters["labels"]
    partitions, index = np.unique(labels, axis=0, return_inverse=True)
    values = np.array([evidence(each) for each in partitions])[index.ravel()]
    return np.log(values.mean()), stats.sem(values) / values.mean()


@pytest.mark.parametrize(
    ("kernel", "marginal", "component"),
    [
        (OU, marginals.Dirichlet(0.2), NORMAL),
        pytest.param(OU, marginals.Dirichlet(16.0), NORMAL, marks=pytest.mark.thorough),
        pytest.param(OU, marginals.NGG(1.0, 0.4), NORMAL, marks=pytest.mark.thorough),
        pytest.param(
            OU, marginals.Custom(lambda j: j**-1.2 / (1 + j) ** 3), NORMAL, marks=pytest.mark.thorough
        ),
        (OU, marginals.Dirichlet(0.3), RETURNS),
        (
            kernels.OrnsteinUhlenbeck(priors.Gamma(2, 2)),
            marginals.NGG(priors.Gamma(3, 3), priors.Beta(2, 6)),
            components.Normal(0.0, 0.2, 3.0, 1.0, shared_variance=True),
        ),
    ],
)
def test_evidence_matches_weighted_partitions(kernel, marginal, component):
    model = jaxrj.DensityRegression(kernel, marginal, component)
    expected, error = oracle(model, Y, X)
    runs = [jaxrj.particle_filter(model, Y, X, 4096, seed) for seed in range(10)]
    found = np.array([run.log_evidence for run in runs])
    assert abs(found.mean() - expected) < min(0.05, 4 * np.hypot(error, stats.sem(found)))

    # The last observation's density is also a forecast, which is computed another way.
    before = jaxrj.particle_filter(model, Y[:-1], X[:-1], 4096)
    last = np.array([run.log_predictive[-1] for run in runs])
    assert abs(before.log_density(Y[-1], X[-1]) - last.mean()) < 5 * last.std(ddof=1)


@pytest.fixture(scope="module")
def learnt():
    return jaxrj.particle_filter(LEARNT, SERIES, particles=512)


def test_no_later_data_are_used_and_updates_change_nothing(learnt, tmp_path):
    early = jaxrj.particle_filter(LEARNT, SERIES[:40], particles=512)
    np.testing.assert_array_equal(early.log_predictive, learnt.log_predictive[:40])
    early.update(SERIES[40]).update(SERIES[41:150]).save(tmp_path / "filter.nc")
    resumed = jaxrj.load(tmp_path / "filter.nc").update(SERIES[150:])
    for name in ("log_predictive", "predictive_sd", "effective_particles"):
        np.testing.assert_array_equal(getattr(resumed, name), getattr(learnt, name))
    assert resumed.log_evidence == pytest.approx(learnt.log_predictive.sum())
    assert str(resumed) == str(learnt)
    assert len(early.log_predictive) == 40


def test_the_default_opening_has_more_particles_and_hides_its_seam(tmp_path):
    whole, early = jaxrj.particle_filter(FIXED, SERIES[:20]), jaxrj.particle_filter(FIXED, SERIES[:5])
    assert whole.effective_particles[:12].min() > whole.particles >= whole.effective_particles[12:].max()
    early.update(SERIES[5:12]).save(tmp_path / "filter.nc")
    resumed = jaxrj.load(tmp_path / "filter.nc").update(SERIES[12:20])
    np.testing.assert_array_equal(resumed.log_predictive, whole.log_predictive)


def test_an_update_leaves_the_past_untouched(learnt):
    later = learnt.update([0.1])
    assert later.pieces[0] is learnt.pieces
    assert jax.tree.map(np.shape, later.progress) == jax.tree.map(np.shape, learnt.progress)


def test_units_dont_matter(learnt):
    scaled = jaxrj.particle_filter(LEARNT, SERIES[:60] / 128, 64.0 * np.arange(60), particles=512)
    np.testing.assert_allclose(scaled.log_predictive - np.log(128), learnt.log_predictive[:60], atol=1e-6)


def test_it_follows_the_volatility(learnt):
    usual = np.median(learnt.predictive_sd.reshape(3, 100)[:, 50:], axis=1)
    assert usual[1] > 2 * usual[0] > 2 * usual[2]
    assert not learnt.fixed_model().learnt()


def test_forecasts_agree_with_each_other(learnt):
    ys = np.sinh(np.linspace(-6, 6, 801))
    for x in (299, 300, 340):
        density = learnt.density(ys, x)
        np.testing.assert_allclose(
            integrate.cumulative_simpson(density, x=ys), learnt.cdf(ys[1:], x), atol=1e-4
        )
        assert integrate.simpson(density * ys**2, x=ys) == pytest.approx(learnt.sd(x) ** 2, rel=1e-3)
    levels = np.array([[0.001], [0.5], [0.95]])
    np.testing.assert_allclose(
        learnt.cdf(learnt.quantile(levels, [300, 310]), [300, 310]), levels + np.zeros(2)
    )
    assert learnt.sd(1e9) ** 2 == pytest.approx(learnt.model.component.mean)


@pytest.mark.parametrize("size", [30.0, 1e4])
def test_a_crash_day(size):
    y = np.concatenate([SERIES[:80], [-size], SERIES[80:100]])
    runs = [jaxrj.particle_filter(FIXED, y, seed=seed) for seed in range(3)]
    found = np.array([run.log_predictive for run in runs])
    assert np.isfinite(found).all()
    assert min(run.effective_particles[80] for run in runs) > 100
    # Only a new atom explains it, and a new atom's chance is at least that of one arriving that day.
    with jax.enable_x64(True):
        fresh = float(RETURNS.log_evidence(RETURNS.statistics(size, [0.0])))
    assert (found[:, 80] > fresh + np.log(0.05 * 0.3 / 4)).all()
    assert (found[:, 80] < fresh).all()
    assert (found[:, -5:].mean(axis=1) > -2.5).all()


def test_one_bad_price_is_forgotten(learnt):
    spoilt = learnt.update(np.concatenate([[1e6], SERIES[:100]]))
    assert spoilt.model.component.mean < 3 * learnt.model.component.mean
    assert spoilt.log_predictive[-30:].mean() > -2.5


def test_gaps_dates_and_order():
    y, days = SERIES[:50].copy(), np.arange("2021-01-04", "2021-02-23", dtype="M8[D]")
    y[[0, 7, 8]] = np.nan
    plain = jaxrj.particle_filter(FIXED, y)
    assert (plain.log_predictive[[0, 7, 8]] == 0).all()
    order = np.random.default_rng(0).permutation(50)
    dated = jaxrj.particle_filter(FIXED, pd.Series(y, days).iloc[order])
    np.testing.assert_array_equal(dated.log_predictive, plain.log_predictive[order])
    assert dated.sd("2021-02-25") == plain.sd(52)
    assert dated.update([np.nan, 1.0]).log_predictive[-1] == plain.update([np.nan, 1.0]).log_predictive[-1]
    assert dated.update(1.0, "2021-03-01").log_predictive[-1] == plain.update(1.0, 56).log_predictive[-1]


def test_slots_grow_when_they_are_too_few(monkeypatch):
    monkeypatch.setattr(start, "_slots", lambda model: 6)
    model = jaxrj.DensityRegression(OU, marginals.Dirichlet(1.2), RETURNS)
    cloud = jaxrj.particle_filter(model, SERIES[:40], particles=4096).progress.cloud
    assert len(cloud.shares) > 6
    assert cloud.spilled.mean() < 2 * advance.SPILL
    np.testing.assert_allclose(cloud.shares.sum(axis=0) + cloud.dust, 1)


def test_centring_is_the_maximum_likelihood_fit():
    rng = np.random.default_rng(0)
    y = np.sqrt(rng.wald(2.0, 1.0, 2000)) * rng.standard_normal(2000) * (rng.random(2000) > 0.01)
    best = np.array(fit_centring(y))

    def log_likelihood(mean, shape):
        return stats.norminvgauss(shape / mean, 0, scale=shape**0.5).logpdf(y).sum()

    for step in ([1.001, 1], [0.999, 1], [1, 1.001], [1, 0.999]):
        assert log_likelihood(*best * step) < log_likelihood(*best)
    np.testing.assert_allclose(fit_centring(y * 1e-7), best * 1e-14, rtol=1e-6)
    assert min(fit_centring(np.array([0.0] * 50 + [1.0]))) > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda f: jaxrj.particle_filter(jaxrj.DensityRegression(kernels.Gaussian()), Y),
            "OrnsteinUhlenbeck",
        ),
        (lambda f: jaxrj.particle_filter(jaxrj.Changepoints(), Y), "DensityRegression"),
        (lambda f: jaxrj.particle_filter(FIXED, Y, np.ones((6, 2))), "x has 2 columns"),
        (lambda f: jaxrj.particle_filter(FIXED, [1.0, np.inf]), r"y\[1\] is infinite"),
        (lambda f: jaxrj.particle_filter(FIXED, Y, particles=0), "particles must be"),
        (lambda f: jaxrj.particle_filter(LEARNT, np.zeros(9)), "Every return"),
        (lambda f: f.update([1.0, 2.0], [300, 5]), r"x\[1\] comes before"),
        (lambda f: f.update(1.0, 310).update(1.0), "x is needed"),
        (lambda f: f.sd(3), "only forecasts"),
        (lambda f: f.quantile(95, 300), "between 0 and 1"),
    ],
)
def test_bad_input(learnt, call, message):
    with pytest.raises(ValueError, match=message):
        call(learnt)
