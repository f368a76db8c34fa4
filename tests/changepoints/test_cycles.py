"""Finding periods."""

import numpy as np
import pandas as pd
import pytest

from jaxrj.changepoints import cycles
from jaxrj.run.inputs import as_numbers

T = np.arange(600.0)


def periods(x, z, dated=False):
    return [cycle.period for cycle in cycles.find(x, z, dated)]


def wave(x, period):
    return np.sin(2 * np.pi * x / period)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (2 * wave(T, 12), [12]),
        (2 * wave(T, 30.4) + wave(T, 15.2), [30.4]),
        (8.0 * (T % 25 == 3), [25]),
        (2 * wave(T, 7) + 3 * wave(T, 45.5), [7, 45.5]),
        (2 * wave(T, 7) + 3 * wave(T, 41.3), [7, 41.3]),
        (2 * wave(T, 7) + 9 * wave(T, 27.2), [7, 27.2]),
    ],
)
def test_periods_show_through_a_trend_and_a_step(pattern, expected):
    z = pattern + T / 50 + 10 * (T > 350) + np.random.default_rng(0).normal(size=len(T))
    assert periods(T, z) == pytest.approx(expected, rel=0.01)


def test_uneven_times():
    x = np.sort((rng := np.random.default_rng(0)).uniform(0, 600, 500))
    assert periods(x, 3 * wave(x, 17.3) + rng.normal(size=500)) == pytest.approx([17.3], rel=0.01)


def test_the_calendar_gives_exact_periods():
    hours = pd.date_range("2024-01-01", periods=24 * 56, freq="h")
    x = as_numbers(hours.to_numpy())
    z = 4 * wave(x, 1) - 4 * (hours.day_of_week >= 5) + np.random.default_rng(0).normal(size=len(x))
    assert periods(x, z, dated=True) == [1, 7]


def test_a_strong_day_is_told_from_its_week_without_dates():
    x = np.arange(24.0 * 84)
    z = sum(8 * wave(x, 24 / order) / order for order in (1, 2, 3, 4)) - 4 * (x // 24 % 7 >= 5)
    assert periods(x, z + np.random.default_rng(0).normal(size=len(x))) == [24, 168]


def test_series_without_a_cycle_are_rarely_given_one():
    """At a rate of 2%, more than 7 in 100 would happen once in 1,000 runs."""
    rng = np.random.default_rng(0)
    series = [
        rng.standard_t(4, len(T)) + rng.normal(0, rng.random() / 2, len(T)).cumsum() for _ in range(100)
    ]
    assert sum(bool(periods(T, z)) for z in series) <= 7


def test_short_noise_is_rarely_given_a_quick_cycle():
    """Its differences have most of their power at the highest frequencies. The bound is as above."""
    noise = np.random.default_rng(0).normal(size=(100, 50))
    assert sum(bool(periods(np.arange(50.0), z)) for z in noise) <= 7


def test_a_week_leaves_the_daily_harmonics_to_the_day():
    day, week = cycles.frequencies([cycles.Cycle(1.0, 2), cycles.Cycle(7.0, 21)])
    assert day.tolist() == [1, 2]
    assert {round(7 * frequency) for frequency in week} == set(range(1, 22)) - {7, 14}
