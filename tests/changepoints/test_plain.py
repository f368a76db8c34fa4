"""`Changepoints()` gives plain series a conjugate family, and no others."""

import jax
import numpy as np
import pytest
from scipy import signal, stats

import jaxrj
from jaxrj import families, priors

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


PLAIN = {
    "Gaussian": lambda r: 3 * STEP + r.normal(size=N),
    "Exponential": lambda r: 4 + 2 * STEP + r.exponential(size=N),
    "Poisson": lambda r: r.poisson(1 + 6 * STEP),
    "Poisson(overdispersed=True)": lambda r: r.negative_binomial(3, 1 / (2 + 15 * STEP)),
    "Binomial": lambda r: r.random(N) < 0.05 + 0.9 * STEP,
}
NOT_PLAIN = {
    "a floor that walks": lambda r: 5 * STEP + np.cumsum(r.normal(0, 0.1, N)) + r.exponential(size=N),
    "autocorrelated": lambda r: 10 * STEP + ar(r, N),
    "changing noise": lambda r: (1 + 2 * STEP) * r.normal(size=N),
    "sloping": lambda r: np.arange(N) / 50 - 5 * STEP + r.normal(size=N),
    "bent": lambda r: np.maximum(np.arange(N) - 200, 0) / 15 + r.normal(size=N),
    "heavy tails": lambda r: 5 * STEP + r.standard_t(2, N),
    "spiked": lambda r: spiked(r.normal(size=N)),
    "multiplicative": lambda r: r.gamma(2, 1 + 20 * STEP),
    "cyclic": lambda r: 0.8 * np.sin(2 * np.arange(N)) + r.normal(size=N),
    "rising counts": lambda r: r.poisson(np.linspace(2, 20, N)),
}


@pytest.mark.parametrize("name", PLAIN)
def test_each_plain_kind_gets_its_family_and_its_change(name):
    """Together the checks turn away about one plain series in fifteen, and near families take a few."""
    picks = [chosen(PLAIN[name](rng(seed))).family.describe() for seed in range(20)]
    assert picks.count(name) >= 14, picks
    fit = fitted(PLAIN[name](rng(picks.index(name))))
    assert_changes(fit, [120])
    assert f"Chose {name}" in str(fit)
    assert fit.changes[0].what == ("level",)
    assert not fit.caveats


@pytest.mark.parametrize("name", NOT_PLAIN)
def test_other_series_get_the_general_model(name):
    picks = [chosen(NOT_PLAIN[name](rng(seed))).family.name for seed in range(20)]
    assert picks.count("Structural") >= 18, picks


@pytest.mark.parametrize("name", ["Gaussian", "Exponential"])
@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1.0), (0.0, 1e-9)])
def test_units_do_not_matter(name, offset, scale):
    y = PLAIN[name](rng())
    plain, moved = fitted(y), fitted(offset + scale * y)
    np.testing.assert_allclose(moved.change_probability, plain.change_probability, atol=0.05)
    np.testing.assert_allclose((moved.signal - offset) / scale, plain.signal, atol=0.25)


def test_missing_values_keep_their_indices():
    y = PLAIN["Gaussian"](rng())
    y[:30] = y[115:130] = y[-4:] = np.nan
    fit = fitted(y)
    assert_changes(fit, [130], within=0)
    assert abs(fit.signal[30:60].mean() - y[30:60].mean()) < 0.6


def test_one_spike_is_seen_in_a_long_series():
    y = rng().exponential(size=60_000)
    assert chosen(y).family.name == "Exponential"
    y[20_000] = -100
    assert chosen(y).family.name == "Structural"


@pytest.mark.parametrize(("rise", "name"), [(0, "Gaussian"), (2, "Structural")])
def test_a_slow_trend_is_told_from_steps_in_a_long_series(rise, name):
    y = np.linspace(0, rise, 60_000) + np.repeat([0, 1, 0.5], 20_000) + rng().normal(size=60_000)
    assert chosen(y).family.describe() == name


def test_a_series_too_long_for_the_general_model_says_so():
    problem = chosen(ar(rng(), 100_000))
    assert problem.family.describe() == "Gaussian(autocorrelated=True)"
    assert [caveat["code"] for caveat in problem.notes["caveats"]] == ["closest family"]


def test_exact_takes_the_closest_family_and_says_so():
    fit = jaxrj.exact(
        jaxrj.Changepoints(), NOT_PLAIN["changing noise"](rng())[80:160] * (1 + 4 * STEP[80:160])
    )
    assert "closest family" in [caveat.code for caveat in fit.caveats]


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


def test_exposure_and_trials_are_not_mistaken_for_changes():
    size = np.repeat([50, 500, 100], 100)
    assert_changes(fitted(rng().poisson(size * (0.1 + 0.2 * STEP)), data={"exposure": size}), [120])
    assert_changes(fitted(rng().binomial(size, 0.1 + 0.2 * STEP), data={"trials": size}), [120])


@pytest.mark.parametrize("mean", [1e2, 3e8, 1e12])
@pytest.mark.parametrize("dispersion", [None, 0.3])
def test_the_evidence_for_large_counts_is_that_of_the_normal_law(mean, dispersion):
    """A change's gain is its usual χ² / 2, less an Occam factor, however large the counts."""
    sd = np.sqrt(mean * (1 + (dispersion or 0)))
    y = np.round(mean + sd * (rng().normal(size=N) + STEP))
    family = families.Poisson(priors.Gamma(1, 1 / mean), dispersion=dispersion and dispersion / mean)
    with jax.enable_x64(True):
        target = jaxrj.Changepoints(family).bind(y).target
        first, second, whole = family.log_evidence(
            target.summarise(np.array([0, 120, 0]), np.array([120, N, N]))
        )
        total = whole + family.log_common(target.tables)
    weight, levels = 120 * 180 / N, (y[:120].mean(), y[120:].mean())
    prior = (
        stats.betaprime.logpdf(dispersion, 1, 1 + 1 / dispersion) + np.log(dispersion) if dispersion else -1
    )
    occam = np.log(np.sqrt(2 * np.pi / weight) * sd / mean) + prior
    tolerance = 0.01 + 30 * sd / mean  # counts are normal to this order
    assert first + second - whole == pytest.approx(
        weight * (np.diff(levels)[0] / sd) ** 2 / 2 + occam, abs=tolerance
    )
    normal = stats.norm.logpdf(y, y.mean(), sd).sum() + np.log(np.sqrt(2 * np.pi / N) * sd / mean) + prior
    assert total == pytest.approx(normal, abs=4 * tolerance)


def test_a_step_with_a_point_halfway_is_one_row():
    y = 20 * STEP + rng().normal(size=N)
    y[120] = 10
    (change,) = jaxrj.sample(jaxrj.Changepoints(families.Gaussian()), y).changes
    assert (change.low, change.high) == (120, 121)
    assert change.size == pytest.approx(20, abs=0.5)


def test_the_outline_keeps_only_large_turns():
    t = np.arange(N)
    y = np.minimum(t, 200) / 2 + 0.1 * ar(rng(), N, 0.9).cumsum() * 0.3 + 0.02 * rng(1).normal(size=N)
    fit = jaxrj.sample(jaxrj.Changepoints(families.Outline()), y)
    assert [change.index for change in fit.changes] == pytest.approx([200], abs=N / 20)


def test_an_explicit_family_is_obeyed_and_criticised():
    fit = jaxrj.sample(jaxrj.Changepoints(families.Gaussian()), spiked(PLAIN["Gaussian"](rng())))
    assert isinstance(fit.model.family, families.Gaussian)
    assert "slivers" in [caveat.code for caveat in fit.caveats]
    assert "families.Structural()" in str(fit)
    assert "--family structural" in fit.caveats_for("command")[0].message


def test_a_named_family_says_what_it_ignores_in_several_columns():
    y = rng().normal(size=(N, 1)) + 0.1 * rng(1).normal(size=(N, 2))
    y[5, 0] = np.nan
    fit = jaxrj.sample(jaxrj.Changepoints(families.Gaussian()), y)
    assert fit.model.family.overlap == 1
    assert {"columns", "gaps"} <= {caveat.code for caveat in fit.caveats}


def test_predictions_follow_the_level_and_widen_past_the_end():
    fit = fitted(PLAIN["Gaussian"](rng()))
    np.testing.assert_allclose(fit.mean([10, 200]), [0, 3], atol=0.35)
    low, high = fit.quantile([[0.05], [0.95]], [200, 600])
    assert high[0] - low[0] == pytest.approx(3.29, rel=0.15)
    assert high[1] - low[1] > 2 * (high[0] - low[0])
    assert fit.predict(np.arange(5)).shape == (5,)
