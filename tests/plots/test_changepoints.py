"""The figure is drawn from fits made of known draws, so that nothing is sampled."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxrj
from jaxrj.changepoints.fit import ChangepointFit
from jaxrj.results.diagnostics import Diagnostics


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def fit_of(y, locations, heights, x=None, **data):
    """One chain, with a row of `locations` for each draw, and the same `heights` in all."""
    locations = np.array(locations, np.int32)[None]
    draws, k = locations.shape[1:]
    return ChangepointFit(
        jaxrj.Changepoints(jaxrj.families.Exponential()),
        {"y": y, "x": np.arange(len(y)) if x is None else x} | data,
        {"k": np.full((1, draws), k)},
        {"locations": locations, "heights": np.array([[heights] * draws], float)},
        np.arange(draws),
        Diagnostics({}, {"k": 1.0}, {}, 0.0, {}, 1, draws, 0),
        {"change_probability": np.bincount(locations.ravel(), minlength=len(y)) / draws},
    )


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes


def line(axes, name):
    return next(line for line in axes.lines if line.get_label() == name)


def test_a_spike_is_marked_and_does_not_flatten_the_picture():
    y = np.repeat([1.0, 5.0], 25) + np.random.default_rng(0).uniform(size=50)
    y[10], y[40] = 1e9, np.nan
    x = np.datetime64("2024-01-01") + np.arange(50, dtype="m8[D]")
    data, chance, _, caption = drawn(fit_of(y, [[10, 11, 25]], [1, 1e9, 1, 5], x).plot("day", r"$\bad$"))
    low, high = data.get_ylim()
    assert -5 < low < 1
    assert 6 < high < 15
    assert list(line(data, "above the frame").get_xdata()) == [x[10].astype(int)]
    assert list(line(data, "missing").get_xdata()) == [x[40].astype(int)]
    assert (data.get_ylabel(), chance.get_xlabel()) == (r"$\bad$", "day")
    assert "Feb" in [tick.get_text() for tick in chance.get_xticklabels()]
    assert "NOT CONVERGED" in caption.texts[0].get_text()


def test_a_million_points_keep_a_short_segment_and_a_spread_change():
    y = np.random.default_rng(0).normal(size=1_000_000)
    y[300_000:300_020] += 9
    locations = [[300_000, 300_020, 700_100 + draw] for draw in range(50)]
    data, chance, *_ = drawn(fit_of(y, locations, [0, 9, 0, 1]).plot())
    signal = line(data, "signal").get_ydata()
    assert len(signal) < 10_000
    assert signal.max() == pytest.approx(9)
    bars = np.array(chance.collections[0].get_segments())[:, 1]
    assert_allclose(bars[bars[:, 1] > 0, 0], [300_000, 700_000], atol=len(y) / 900)
    assert list(bars[bars[:, 1] > 0, 1]) == [1, 1]


def test_of_many_columns_those_that_change_are_shown():
    after = np.array([0, 0, 0, 0, 0, 0, 0, 4.0])
    y = np.random.default_rng(0).normal(size=(40, 8)) + np.outer(np.arange(40) >= 20, after)
    fit = fit_of(y, [[20]], [0 * after, after])
    fit.notes["y_label"] = list("abcdefgh")
    assert [axes.get_ylabel() for axes in drawn(fit.plot())[:6]] == list("abcdeh")


def test_counts_are_drawn_on_the_scale_of_their_rate():
    fit = fit_of(np.array([2.0, 20, 0, 4]), [[]], [2], exposure=np.array([1.0, 10, 0, 2]))
    assert_allclose(line(drawn(fit.plot())[0], "data").get_ydata(), [2, 2, np.nan, 2])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("x", [np.zeros(2), np.array([0, 9], "m8[h]")])
def test_two_equal_points_draw_without_complaint(x):
    low, high = drawn(fit_of(np.ones(2), [[]], [1], x).plot())[0].get_ylim()
    assert low < 1 < high
