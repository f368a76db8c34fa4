"""The general model's answers. Series are kept to few shapes, since each shape is compiled."""

import json

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from typer.testing import CliRunner

import jaxrj
from jaxrj import families
from jaxrj.cli.main import app
from tests.changepoints import reported

# What is asserted here has a margin far wider than the error of a short run, converged or not.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::jaxrj.ConvergenceWarning")

N = 240
T = np.arange(N)
STEP = 1.0 * (T >= 140)
SHORT = {"warmup": 24, "draws": 40, "chains": 32}


def rng(seed=0):
    return np.random.default_rng(seed)


def fitted(y, x=None, data=None, model=None):
    return jaxrj.sample(model or jaxrj.Changepoints(), y, x, data=data, **SHORT)


def assert_changes(fit, expected, within=3):
    assert len(fit.changes) == len(expected), str(fit)
    for change, true in zip(fit.changes, expected, strict=True):
        assert change.low - within <= true <= change.high + within, str(fit)


ANSWERS = {
    "fast_and_slow_runs": [],
    "file_sizes": [],
    "rising_counts": [],
    "rare_failures": [],
    "closed_at_weekends": [],
    "newest_point_jumps": [],
    "monthly_temperature": [(150, "level")],
    "bytes_in_use": [(200, "level")],
    "late_bend": [(52, "slope")],
    "two_exact_values": [(19, "level")],
    "claims_grow_tenfold": [(300, "level")],
    "correlation_flips": [(200, "correlation")],
    "one_column_of_twenty": [(180, "1")],
    "columns_with_their_own_gaps": [(180, "level")],
}


@pytest.mark.parametrize("name", ANSWERS)
def test_series_that_people_bring(name):
    fit = fitted(**getattr(reported, name)(rng()))
    assert_changes(fit, [at for at, _ in ANSWERS[name]])
    assert all(what in change.what for change, (_, what) in zip(fit.changes, ANSWERS[name], strict=True))
    assert fit.newest_unusual == (name == "newest_point_jumps") == ("newest points" in str(fit))
    if name == "two_exact_values":
        assert fit.changes[0].size == pytest.approx(450, abs=0.01)
    if name == "one_column_of_twenty":
        assert fit.changes[0].what == ("level", "1")
        plt.close(fit.plot())


NOISES = {
    "two lags": lambda r: signal.lfilter([0.6], [1, -0.5, -0.3], r.normal(size=N + 50))[50:],
    "a line under skewed noise": lambda r: T / 40 + r.exponential(size=N),
    "a walk with two modes": lambda r: (
        np.cumsum(r.normal(0, 0.1, N)) + r.normal(0, 0.5, N) + 8 * (r.random(N) < 0.3)
    ),
    "cauchy": lambda r: 0.5 * r.standard_cauchy(N),
}


@pytest.mark.parametrize("name", NOISES)
def test_the_background_is_no_change_and_hides_none(name):
    """A short stretch of a walk can rightly look like a step at even odds, so only sure changes count here.
    experiments/changepoint_scores.py measures the rate over all that are reported."""
    assert not [change for change in fitted(NOISES[name](rng())).changes if change.probability > 0.9]
    (change,) = [
        change for change in fitted(NOISES[name](rng()) + 5 * STEP).changes if change.probability > 0.9
    ]
    assert change.low <= 140 <= change.high
    assert change.size == pytest.approx(5, abs=1.5)


def test_a_change_in_the_noise_is_named_and_sized():
    (change,) = fitted(
        10 + (1 + 3 * STEP) * rng().normal(size=N), model=jaxrj.Changepoints(families.Structural("identity"))
    ).changes
    assert change.what == ("noise",)
    assert change.parts["noise"] == pytest.approx((1, 4), rel=0.25)


def test_spikes_get_probabilities_and_gaps_keep_their_indices():
    y = 5 * STEP + rng().normal(size=N)
    y[[40, 170, 171]] += 300, -80, -90
    y[:10] = y[135:150] = np.nan
    fit = fitted(y)
    assert_changes(fit, [150], within=0)
    assert np.flatnonzero(fit.outlier_probability > 0.5).tolist() == [40, 170, 171]
    assert np.isfinite(fit.signal).all()


def test_one_point_does_not_flip_the_answer_by_sending_it_to_the_general_model():
    crossed = 0
    for size in (0.0, 0.7, 1.2, 2.0):
        y = size * STEP + rng(2).normal(size=N)
        plain, spiked = fitted(y), fitted(y + 12 * (T == 60))
        crossed += plain.family_name != spiked.family_name
        assert abs(plain.k_probability[0] - spiked.k_probability[0]) < 0.5
    assert crossed >= 2


def test_a_walk_with_heavy_tails_is_no_string_of_changes():
    """Under normal steps, each of its largest would have to be a change."""
    y = np.cumsum(rng().standard_t(2, N)) + 300 * STEP
    assert [change.index for change in fitted(y).changes if change.probability > 0.9] == [140]


def test_changes_that_many_others_dwarf_are_listed_apart():
    large = 100.0 * (T // 20 % 2) + 0.2 * rng().standard_t(4, N)
    fit = fitted(large + 9 * (T >= 50), model=jaxrj.Changepoints(families.Structural("identity"), period=()))
    assert_changes(fit, range(20, N, 20))
    assert [change.index for change in fit.minor_changes] == [50]
    assert "fit.minor_changes" in str(fit)
    assert len(fit.changes_larger_than(0)) == 12


def test_a_small_step_is_listed_beside_a_few_huge_ones():
    fit = fitted(2000 * STEP + 8 * (T >= 60) + rng().standard_t(4, N))
    assert_changes(fit, [60, 140])


def test_units_do_not_matter():
    y = NOISES["a line under skewed noise"](rng()) + 5 * STEP
    model = jaxrj.Changepoints(families.Structural("identity"))
    plain, moved = fitted(y, model=model), fitted(1 + 1e-6 * y, model=model)
    np.testing.assert_allclose((moved.signal - 1) / 1e-6, plain.signal, atol=0.15)


def test_overdispersed_trials():
    trials = np.repeat([50, 500, 100], N // 3)
    fit = fitted(rng().binomial(trials, rng(1).beta(20 + 30 * STEP, 60)), data={"trials": trials})
    assert fit.family_name == "Structural"
    assert_changes(fit, [140])
    assert (fit.changes[0].before, fit.changes[0].after) == pytest.approx((0.25, 50 / 110), abs=0.04)


@pytest.mark.parametrize("y", [[1.0, 2.5], [3, 3, 4], [0.1, 0.7, 0.2, 9.0], [0.0] * 20, [0, 1] * 10])
def test_the_shortest_and_dullest_series(y):
    fit = fitted(y, model=jaxrj.Changepoints(families.Structural(), period=()))
    assert np.isfinite(fit.signal).all()
    assert str(fit)


def test_changes_that_the_prior_demands_are_kept():
    y = np.repeat([0, 8, 0], N // 3) + rng().standard_t(2, N)
    fit = fitted(y, model=jaxrj.Changepoints(count=jaxrj.priors.UniformCount(2), k_max=5))
    assert fit.draws["k"].min() == 2
    assert_changes(fit, [80, 160])


def test_limits_on_the_changes_hold():
    y = np.repeat([0, 8, 0, 8, 16, 0], 40) + rng().standard_t(2, N)
    fit = fitted(y, model=jaxrj.Changepoints(k_max=2, min_length=50))
    assert fit.draws["k"].max() == 2
    edges = np.where(fit.draws["locations"] < 0, np.nan, fit.draws["locations"])
    assert np.nanmin(np.diff(edges, prepend=0, append=N)) >= 50


@pytest.fixture(scope="module")
def sales():
    """Daily, with a weekly cycle, and a price whose effect doubles at 140."""
    price, days = rng(1).normal(10, 1, N), pd.date_range("2024-01-01", periods=N)
    season = np.array([3, 1, 0, 0, 2, -2, -4])[T % 7]
    y = 50 + season - (2 + 2 * STEP) * (price - 10) + 0.5 * rng().normal(size=N)
    table = pd.DataFrame({"units $x$": y, "price": price}, days.rename("day"))
    return table, season, fitted(table["units $x$"], data={"covariates": table[["price"]]})


def test_cycles_and_covariates_are_found_and_told_apart(sales):
    _, season, fit = sales
    assert fit.periods == (7.0,)
    assert_changes(fit, [140])
    assert fit.changes[0].what == ("price",)
    assert fit.changes[0].parts["price"] == pytest.approx((-2, -4), abs=0.25)
    np.testing.assert_allclose(fit.season, season, atol=0.4)
    np.testing.assert_allclose(fit.coefficients["price"][[50, 200]], [-2, -4], atol=0.25)
    np.testing.assert_allclose(fit.signal, 50, atol=0.5)
    low, high = fit.signal_interval()
    assert (low < fit.signal).all()
    assert (fit.signal < high).all()


def test_the_settled_model_gives_the_same_fit_and_can_be_simulated(sales):
    table, _, fit = sales
    data = {"covariates": table[["price"]]}
    again = fitted(table["units $x$"], data=data, model=fit.model)
    assert np.array_equal(again.change_probability, fit.change_probability)
    truth = jaxrj.simulate(fit.model, table.index, data=data, given={"locations": [100]}, replicates=3)
    assert truth.y.shape == truth.signal.shape == (3, N)
    assert np.isfinite(truth.y).all()
    assert truth.parameters.keys() <= fit.draws.keys()


def test_forecasts_carry_the_cycle_and_the_newest_coefficient(sales):
    _, season, fit = sales
    days = pd.date_range("2024-01-01", periods=N + 7)[N:]
    data = {"covariates": pd.DataFrame({"price": [11.0] * 7})}
    np.testing.assert_allclose(fit.mean(days, data=data), 46 + season[np.arange(N, N + 7) % 7], atol=0.6)
    low, high = fit.quantile([[0.05], [0.95]], days, data=data)
    np.testing.assert_allclose(high - low, 3.29 * 0.5, rtol=0.35)
    with pytest.raises(ValueError, match="covariates"):
        fit.mean(days)


def test_a_saved_fit_says_and_shows_the_same(sales, tmp_path):
    fit = sales[2]
    fit.save(tmp_path / "fit.nc")
    again = jaxrj.load(tmp_path / "fit.nc")
    assert str(again) == str(fit)
    assert again.caveats == fit.caveats
    assert np.array_equal(again.predict(fit.observed["x"][:9]), fit.predict(fit.observed["x"][:9]))
    figure = again.plot()
    assert [axes.get_ylabel() for axes in figure.axes[:4:]][::2] == ["units $x$", "cycles"]
    plt.close(figure)


def test_the_command_takes_cycles_and_covariates(sales, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxrj.cli.changepoints.start_jax", lambda: None)
    sales[0].to_csv(tmp_path / "sales.csv")
    options = "--covariate price --period 7 --transform identity --chains 32 --draws 40 --json"
    found = json.loads(
        CliRunner().invoke(app, ["changepoints", str(tmp_path / "sales.csv"), *options.split()]).stdout
    )
    assert found["periods"] == [7]
    assert [change["what"] for change in found["changes"]] == [["price"]]
    assert {caveat["code"] for caveat in found["caveats"]} <= {"not converged"}


def test_a_cycle_that_grows_is_a_change_in_the_season():
    fit = fitted((2 + 2 * STEP) * np.sin(2 * np.pi * T / 12) + 0.5 * rng().normal(size=N))
    assert_changes(fit, [140], within=6)
    assert fit.changes[0].what == ("season",)


def test_a_cycle_that_is_ruled_out_is_a_caveat():
    y = 4.0 * (T % 10 == 0) + 0.5 * rng().normal(size=N)
    caveats = fitted(y, model=jaxrj.Changepoints(period=())).caveats
    assert "period" in dict(caveats)["cycle"]


def test_a_checkpoint_resumes_to_the_same_draws_and_opens(tmp_path):
    y, path = NOISES["cauchy"](rng()), tmp_path / "run.checkpoint"
    jaxrj.sample(jaxrj.Changepoints(), y, checkpoint=path, **SHORT | {"draws": 8})
    resumed = jaxrj.sample(jaxrj.Changepoints(), y, checkpoint=path, **SHORT)
    assert np.array_equal(resumed.draws["noise"], fitted(y).draws["noise"])
    assert np.array_equal(jaxrj.load(path).draws["k"], resumed.draws["k"])


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ({"period": 1}, None, "too short"),
        ({"breaking": ["cost"]}, {"covariates": T}, "breaking has 'cost'"),
        ({}, {"covariates": np.where(T == 7, np.nan, T)}, "'x0' is missing in row 7"),
        ({}, {"covariates": pd.DataFrame({"shop": ["a"] * N})}, "'shop'.*not a real number"),
        ({}, {"covariates": T[1:]}, "239 rows"),
        ({"family": families.Gaussian(noise=1.0), "period": 7}, None, "can't keep the settings"),
        ({"family": families.Structural("log")}, None, "doesn't suit y"),
        ({"family": families.Structural(harmonics=3)}, None, "one number for each period"),
    ],
)
def test_bad_input_is_named(model, data, message):
    with pytest.raises(ValueError, match=message):
        jaxrj.sample(jaxrj.Changepoints(**model), rng().normal(size=N), data=data)


def test_a_named_family_keeps_its_assumptions_beside_a_cycle():
    family = jaxrj.Changepoints(families.Gaussian(), period=7).bind(rng().normal(size=N)).family
    assert (family.components, family.trend, family.wander, family.autocorrelated) == (1, False, False, False)


@pytest.mark.thorough
def test_tempering_gives_the_same_answer():
    y = np.column_stack([4 * STEP + rng().normal(size=N), rng(1).normal(size=N)])
    fit = jaxrj.sample(jaxrj.Changepoints(k_max=8), y, tempering=True, chains=8, warmup=32, draws=32)
    assert_changes(fit, [140])
    assert fit.k_probability[1] > 0.8


def test_skewed_noise_that_adds_is_not_taken_for_noise_that_multiplies():
    def power(y):
        return jaxrj.Changepoints(families.Structural(), period=()).bind(y).family.responses[0].power

    noises = rng().exponential(size=(20, N))
    assert sum(power(T / 40 + 3 * STEP + noise) == 1 for noise in noises) >= 15
    assert sum(power(np.exp(T / 80 + STEP) * (0.2 + noise)) == 0 for noise in noises) >= 15


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize(
    "kind",
    ["autoregression", "walk", "counts", pytest.param("lognormal with zeros", marks=pytest.mark.thorough)],
)
def test_leaving_one_out_nearly_matches_the_true_model_and_does_not_beat_it(kind):
    noise, lags = rng().normal(size=N), np.abs(T - T[:, None])
    if kind == "counts":
        y = 1.0 * rng().poisson(mean := np.exp(1 + T / 100))
        true = stats.poisson.logpmf(y, mean)
    elif kind == "lognormal with zeros":
        y = np.exp(noise + 5 * STEP) * (rng(1).random(N) < 0.6)
        true = np.where(y > 0, np.log(0.6) + stats.lognorm.logpdf(y, 1, scale=np.exp(5 * STEP)), np.log(0.4))
    else:
        covariance = 0.7**lags if kind == "autoregression" else 1 + np.minimum.outer(T, T) + 0.1 * (lags == 0)
        y, precision = np.linalg.cholesky(covariance) @ noise, np.linalg.inv(covariance)
        true = stats.norm.logpdf(precision @ y / np.diag(precision), 0, np.diag(precision) ** -0.5)
    y[[0, 50]] = np.nan
    tree = fitted(y, model=jaxrj.Changepoints(families.Structural())).to_datatree(log_likelihood=True)
    gain = arviz.loo(tree, pointwise=True).elpd_i.values - true[tree.observed_data.y_dim_0]
    error = 4 * gain.std() * np.sqrt(len(gain))
    assert -12 - error < gain.sum() < error  # learning each of some two dozen parameters costs a half
