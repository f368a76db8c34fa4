"""What a fit says of draws that are made by hand, so that every answer is known."""

import dataclasses
import pickle

import arviz
import numpy as np
import pandas as pd
import pytest
import xarray

import jaxrj
from jaxrj.changepoints.fit import ChangepointFit
from jaxrj.priors.settings import replace
from jaxrj.results.diagnostics import Diagnostics

DRAWS, N = 2000, 200


def fit_of(locations, heights=None, x=None, slopes=None):
    """`locations` is `(DRAWS, slots)`, with -1 anywhere for a change that a draw lacks."""
    locations = np.sort(np.where(locations < 0, N, locations), axis=1)
    k = (locations < N).sum(axis=1)
    heights = np.arange(locations.shape[1] + 1.0) if heights is None else heights
    active = np.arange(locations.shape[1] + 1) <= k[:, None]
    states = {
        "locations": np.where(locations < N, locations, -1),
        "heights": np.where(active, heights, np.nan),
    }
    states |= {} if slopes is None else {"slopes": np.where(active, slopes, np.nan)}
    return ChangepointFit(
        jaxrj.Changepoints(jaxrj.families.Exponential()),
        {"y": np.zeros(N), "x": np.arange(N) if x is None else x},
        {"k": k[None]},
        {name: array[None] for name, array in states.items()},
        np.arange(DRAWS),
        Diagnostics({}, {"k": DRAWS}, {}, 0.0, {}, 1, DRAWS, 0, exact=True),
        {"change_probability": np.bincount(locations.ravel(), minlength=N + 1)[:N] / DRAWS},
    )


def spread(rng, low, high, probability=1.0):
    return np.where(rng.random(DRAWS) < probability, rng.integers(low, high + 1, DRAWS), -1)


def test_each_change_is_reported_once_however_spread():
    rng = np.random.default_rng(0)
    two_peaks = np.where(rng.random(DRAWS) < 0.5, 150, 170)
    columns = [spread(rng, 20, 20), spread(rng, 22, 22), spread(rng, 40, 99), two_peaks]
    fit = fit_of(np.stack([*columns, spread(rng, 190, 192, 0.3)], axis=1))
    first, second, wide, split = fit.changes
    assert (first.low, first.high, second.index, second.probability) == (20, 20, 22, 1.0)
    assert 40 <= wide.low <= 44
    assert 95 <= wide.high <= 99
    assert (split.low, split.high) == (150, 170)
    for change in fit.changes:
        assert change.probability == fit.probability_between(change.low, change.high) >= 0.95
        assert change.size == pytest.approx(1)


def test_a_doubtful_change_has_its_own_probability_and_no_stray_tail():
    rng = np.random.default_rng(1)
    (change,) = fit_of(np.stack([spread(rng, 50, 52, 0.7), spread(rng, 60, 199, 0.3)], axis=1)).changes
    assert (change.low, change.high) == (50, 52)
    assert change.probability == pytest.approx(0.7, abs=4 * np.sqrt(0.21 / DRAWS))


def test_two_changes_in_a_few_draws_are_not_one_in_most():
    pair = spread(np.random.default_rng(2), 50, 52, 0.4)
    fit = fit_of(np.stack([pair, np.where(pair < 0, -1, pair + 1)], axis=1))
    assert fit.changes == []
    assert "No change" in str(fit)
    assert list(fit.changes.to_pandas())[:3] == ["index", "x", "probability"]


def test_small_changes_can_be_ignored():
    fit = fit_of(np.tile([50, 100, 150], (DRAWS, 1)), np.array([0, 0.1, 5, 2]))
    assert [(c.index, c.before, c.after) for c in fit.changes_larger_than(1)] == [
        (100, pytest.approx(0.1), 5),
        (150, 5, 2),
    ]


def test_dates_are_taken_and_given_as_dates():
    x = np.datetime64("2024-01-01") + np.arange(N, dtype="m8[D]") * 2
    fit = fit_of(spread(np.random.default_rng(3), 30, 31)[:, None], x=x)
    assert (fit.changes[0].x_low, fit.changes[0].x_high) == (x[30], x[31])
    assert "2024-03-01 to 2024-03-03" in str(fit)
    assert fit.probability_between("2024-02-29", pd.Timestamp("2024-03-02")) == fit.change_probability[30]
    for bad in ("soon", 3.0):
        with pytest.raises(ValueError, match="start must be a time"):
            fit.probability_between(bad, "2024-03-02")


@pytest.mark.parametrize("sloped", [False, True])
def test_signal_and_band_are_those_of_the_curves_written_out(sloped):
    rng = np.random.default_rng(4)
    x, heights = np.cumsum(rng.random(N)), 1e9 + rng.normal(size=(DRAWS, 3))
    slopes = rng.normal(size=(DRAWS, 3)) / 50 * sloped
    locations = np.stack([spread(rng, 10, 90), spread(rng, 100, 190, 0.5)], axis=1)
    fit = fit_of(locations, heights, x, slopes if sloped else None)
    segment = ((locations[:, :, None] <= np.arange(N)) & (locations[:, :, None] > 0)).sum(axis=1)
    rows = np.arange(DRAWS)[:, None]
    curves = heights[rows, segment] + slopes[rows, segment] * (
        x - x[np.pad(locations, ((0, 0), (1, 0)))[rows, segment]]
    )
    np.testing.assert_allclose(fit.signal - 1e9, (curves - 1e9).mean(axis=0), atol=1e-6)
    used = curves[np.linspace(0, DRAWS - 1, 1000).astype(int)]
    np.testing.assert_allclose(
        fit.signal_interval(0.8), np.quantile(used, [0.1, 0.9], axis=0), atol=1e-5, rtol=0
    )


@pytest.fixture(scope="module")
def real():
    y = np.repeat([0.0, 3.0], 40) + np.random.default_rng(5).exponential(size=80)
    y[38:43] = np.nan
    series = pd.Series(y, pd.date_range("1950-01-01", periods=80))
    return jaxrj.sample(jaxrj.Changepoints(jaxrj.families.Exponential()), series)


def test_a_change_in_a_gap_is_at_the_next_observed_point(real):
    assert [change.index for change in real.changes] == [43]
    assert real.change_probability[[0, *range(38, 43)]].sum() == 0
    assert real.change_probability.sum() == pytest.approx(real.draws["k"].mean())


def test_a_saved_fit_is_the_same_fit_and_opens_in_arviz(real, tmp_path):
    real.save(tmp_path / "fit.nc")
    for copy in jaxrj.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(real)):
        assert (str(copy), copy.changes, copy.model) == (str(real), real.changes, real.model)
        np.testing.assert_equal(copy.draws, real.draws)
        np.testing.assert_equal(copy.observed, real.observed)
    assert "noise_rate" in arviz.summary(arviz.from_netcdf(tmp_path / "fit.nc")).index


@pytest.mark.parametrize("columns", [False, True])
def test_a_saved_fit_is_shown_without_the_class_of_its_family(real, tmp_path, columns):
    own = {"class": "elsewhere.Mine", "fields": {}}
    family = replace(jaxrj.families.Columns([real.model.family] * 2), each=(own, own)) if columns else own
    dataclasses.replace(real, model=replace(real.model, family=family)).save(tmp_path / "fit.nc")
    fit = jaxrj.load(tmp_path / "fit.nc")
    assert str(fit) == str(real).replace("Exponential", "Mine")
    assert any("Mine family" in text.get_text() for axes in fit.plot().axes for text in axes.texts)


@pytest.mark.parametrize("start", ["1066", "1650-01-01", "2024-02-29T12:00:00.000000001"])
def test_times_of_any_age_and_precision_are_saved(real, tmp_path, start):
    first = np.datetime64(start)
    x = first + np.arange(80) * np.timedelta64(1, np.datetime_data(first.dtype))
    dataclasses.replace(real, observed=real.observed | {"x": x}).save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(jaxrj.load(tmp_path / "fit.nc").observed["x"], x, strict=True)


def test_other_files_are_refused(real, tmp_path):
    path = tmp_path / "fit.nc"
    tree = real.to_datatree()
    tree.attrs["jaxrj_format"] += 1
    tree.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="newer format"):
        jaxrj.load(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match="damaged"):
        jaxrj.load(path)
    xarray.Dataset({"a": 1}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(ValueError, match="didn't save it"):
        jaxrj.load(tmp_path / "other.nc")


def test_a_failed_save_keeps_the_old_file(real, tmp_path):
    real.save(path := tmp_path / "fit.nc")
    with pytest.raises(ValueError, match=r"cannot serialize|infer dtype"):
        dataclasses.replace(real, results={"bad": np.array([object()])}).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert str(jaxrj.load(path)) == str(real)
