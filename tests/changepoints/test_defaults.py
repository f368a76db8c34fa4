"""`Changepoints()` on the kinds of series that people have, each against its true answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import jaxrj
from jaxrj import families

N = 300
STEP = np.repeat([0.0, 1.0], [120, 180])


def rng(seed=0):
    return np.random.default_rng(seed)


def ar(random, n, rho=0.7):
    return signal.lfilter([1], [1, -rho], random.normal(size=n + 100))[100:]


def spiked(y):
    return y + np.bincount([40, 170, 171, 250], [300, -80, -90, 1e4], len(y))


def fitted(y, x=None, data=None):
    fit = jaxrj.sample(jaxrj.Changepoints(), y, x, data=data)
    assert fit.converged
    return fit


def assert_changes(fit, expected, within=3):
    """One reported change for each true one, whose interval comes `within` so many points of it."""
    assert len(fit.changes) == len(expected), str(fit)
    for change, true in zip(fit.changes, expected, strict=True):
        assert change.low - within <= true <= change.high + within, str(fit)
        assert change.high - change.low < N / 4


def chosen(y, data=None):
    """The choice alone, which compiles nothing."""
    return jaxrj.Changepoints().bind(y, None, data)


KINDS = {
    "Gaussian": lambda r: 3 * STEP + r.normal(size=N),
    "Exponential": lambda r: 4 + STEP + r.exponential(size=N),
    "Gaussian(autocorrelated=True)": lambda r: 10 * STEP + ar(r, N),
    'Gaussian(changes="both")': lambda r: (1 + 4 * STEP) * r.normal(size=N),
    "Linear": lambda r: np.arange(N) / 20 - 5 * STEP + r.normal(size=N),
    "Robust": lambda r: 5 * STEP + r.standard_t(1.5, N),
    "Poisson": lambda r: r.poisson(1 + 6 * STEP),
    "Poisson(overdispersed=True)": lambda r: r.negative_binomial(3, 1 / (2 + 15 * STEP)),
    "Gamma": lambda r: r.gamma(2, 1 + 20 * STEP),
    "Binomial": lambda r: r.random(N) < 0.05 + 0.9 * STEP,
}


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_series_gets_its_family_and_its_change(name):
    picks = [chosen(KINDS[name](rng(seed))).family.describe() for seed in range(8)]
    assert picks.count(name) >= 6, picks
    fit = fitted(KINDS[name](rng()))
    assert_changes(fit, [120])
    assert f"Chose {name}" in str(fit)
    assert "fits badly" not in str(fit)


@pytest.mark.parametrize("name", ["Gaussian", "Exponential", "Linear"])
@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1.0), (0.0, 1e-9)])
def test_units_do_not_matter(name, offset, scale):
    y = KINDS[name](rng())
    plain, moved = fitted(y), fitted(offset + scale * y)
    np.testing.assert_allclose(moved.change_probability, plain.change_probability, atol=0.05)
    np.testing.assert_allclose((moved.signal - offset) / scale, plain.signal, atol=0.25)


@pytest.mark.parametrize("name", ["Gaussian", "Linear"])
def test_missing_values_keep_their_indices(name):
    y = KINDS[name](rng())
    y[:30] = y[115:130] = y[-4:] = np.nan
    fit = fitted(y)
    assert_changes(fit, [130], within=0)
    assert abs(fit.signal[30:60].mean() - y[30:60].mean()) < 0.6


@pytest.mark.parametrize("name", ["Gaussian", "Exponential", "Linear"])
def test_spikes_are_not_changes(name):
    assert_changes(fitted(spiked(KINDS[name](rng()))), [120])


def test_one_spike_is_seen_in_a_long_series():
    y = rng().exponential(size=100_000)
    y[20_000] = -100
    problem = chosen(y)
    assert problem.family.name == "Robust" or 20_000 not in problem.series.index


@pytest.mark.parametrize(("rise", "name"), [(0, "Gaussian"), (2, "Linear")])
def test_a_slow_trend_is_told_from_steps_in_a_long_series(rise, name):
    y = np.linspace(0, rise, 60_000) + np.repeat([0, 1, 0.5], 20_000) + rng().normal(size=60_000)
    assert chosen(y).family.describe() == name


def test_skewed_noise():
    assert_changes(fitted(2 * STEP + rng().lognormal(size=N)), [120])


def test_values_rounded_to_a_few_levels():
    assert_changes(fitted(0.5 * np.round(1.5 * STEP + rng().normal(0.2, 0.5, N))), [120])


@pytest.mark.parametrize("value", [0.0, 1.0, -3.7, 1e9])
def test_a_constant(value):
    fit = fitted(np.full(50, value))
    assert not fit.changes
    np.testing.assert_allclose(fit.signal, value, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (2, 7), (-0.3, 0.1), (1e9, 1e9 + 1)])
def test_a_step_with_no_noise(low, high):
    fit = fitted(low + (high - low) * STEP)
    assert_changes(fit, [120], within=0)
    assert fit.changes[0].size == pytest.approx(high - low, rel=0.02)
    assert "fits badly" not in str(fit)


@pytest.mark.parametrize(
    "noise", [lambda r: r.normal(size=N), lambda r: ar(r, N), lambda r: r.negative_binomial(2, 0.2, N)]
)
def test_no_change_is_rarely_reported_as_one(noise):
    """At the promised 2%, more than three in 25 would happen once in 700 runs."""
    assert sum(bool(fitted(noise(rng(seed))).changes) for seed in range(25)) <= 3


def test_hundreds_of_steps():
    random = rng()
    lengths = random.integers(10, 30, 301)
    levels = np.cumsum(random.choice([-1, 1], 301) * random.uniform(8, 12, 301))
    y = np.repeat(levels, lengths) + random.normal(size=lengths.sum())
    found = [change.index for change in fitted(y).changes]
    assert set(np.cumsum(lengths)[:-1]) <= set(found)
    assert len(found) <= 306


def test_ten_points():
    assert_changes(fitted([1.1, 0.9, 1.0, 1.2, 0.8, 5.1, 4.9, 5.2, 5.0, 4.8]), [5], within=0)
    assert not fitted([1.1, 0.9, 1.0, 1.2, 0.8, 1.1, 0.9, 1.2, 1.0, 0.8]).changes


@pytest.mark.parametrize("y", [[1.0, 2.5], [3, 3, 4], [0.1, 0.7, 0.2, 9.0], [[1.0, 2.0], [1.0, 3.5]]])
def test_the_shortest_series_get_a_family(y):
    assert chosen(y).remarks


def test_dates_with_uneven_gaps():
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.cumsum(rng(1).integers(1, 20, N)), "D")
    days = (dates - dates[0]).days.to_numpy()
    fit = fitted(pd.Series(days / 100 + 8 * STEP + rng().normal(size=N), dates))
    assert [change.x for change in fit.changes] == [dates[120]]
    assert str(dates[120].date()) in str(fit)
    assert np.nanmean(fit.draws["slopes"]) == pytest.approx(0.01, rel=0.1)


def test_exposure_and_trials_are_not_mistaken_for_changes():
    size = np.repeat([50, 500, 100], 100)
    assert_changes(fitted(rng().poisson(size * (0.1 + 0.1 * STEP)), data={"exposure": size}), [120])
    assert_changes(fitted(rng().binomial(size, 0.1 + 0.1 * STEP), data={"trials": size}), [120])
    loose = fitted(rng().binomial(500, rng(1).beta(20 + 30 * STEP, 60)), data={"trials": 500})
    assert_changes(loose, [120])


def test_columns_pool_changes_too_small_for_any_one():
    y = (0.6 * STEP[:, None] + rng().normal(size=(N, 8))) * np.geomspace(1e-3, 1e4, 8)
    fit = fitted(y)
    assert_changes(fit, [120])
    assert fit.signal.shape == y.shape
    assert fit.changes[0].size.shape == (8,)


def test_a_constant_column_hides_nothing():
    assert_changes(fitted(np.column_stack([STEP + rng().normal(size=N), np.ones(N)])), [120])


def test_copies_of_a_column_count_once():
    y = rng().normal(size=(N, 1)) + 0.01 * rng(1).normal(size=(N, 4))
    assert chosen(y).family.overlap == pytest.approx(4, rel=0.01)
    assert chosen(rng().random((N, 4)) < 0.3).family.overlap == 1


def test_a_wandering_series_is_outlined():
    t = np.arange(N)
    y = np.minimum(t, 200) / 2 + 0.1 * ar(rng(), N, 0.9).cumsum() * 0.3 + 0.02 * rng(1).normal(size=N)
    fit = fitted(y)
    assert "wanders" in str(fit)
    assert [change.index for change in fit.changes] == pytest.approx([200], abs=N / 20)


def test_drift_between_clear_steps_is_left_to_robust():
    random, n = rng(), 3000
    y = np.repeat(np.resize([0, 30, 10, 50], 15), 200) + 0.2 * ar(random, n, 0.99) + random.standard_t(1.5, n)
    family = chosen(y).family
    assert family.name == "Robust"
    assert family.drift > 0


def test_an_explicit_family_is_obeyed_and_criticised():
    fit = jaxrj.sample(jaxrj.Changepoints(families.Gaussian()), spiked(KINDS["Gaussian"](rng())))
    assert isinstance(fit.model.family, families.Gaussian)
    assert "The Gaussian family fits badly" in str(fit)
