import itertools

import numpy as np
import pytest
from scipy import stats

import jaxrj
from jaxrj import families, priors

NAMED = [
    getattr(families, name)() for name in families.__all__ if name not in ("Family", "Columns", "Response")
]


@pytest.mark.parametrize("family", NAMED, ids=lambda family: family.name)
def test_every_family_simulates_what_it_accepts(family):
    model = jaxrj.Changepoints(family, count=priors.Poisson(2), k_max=5)
    truth = jaxrj.simulate(model, 40, replicates=7, seed=3)
    assert truth.y.shape == truth.signal.shape == (7, 40)
    assert ((truth.parameters["locations"] >= 0).sum(axis=1) == truth.parameters["k"]).all()
    np.testing.assert_array_equal(truth.y, jaxrj.simulate(model, 40, replicates=7, seed=3).y)
    settled = model.for_simulation()
    assert settled.bind(truth.y[0]).family == settled.family


@pytest.mark.parametrize("spacing", ["spread", "uniform"])
def test_locations_follow_their_prior(spacing):
    model = jaxrj.Changepoints(families.Gaussian(), spacing=spacing, min_length=2)
    drawn = jaxrj.simulate(model, 9, replicates=2000, given={"k": 2}).parameters["locations"]
    allowed = [pair for pair in itertools.combinations(range(9), 2) if min(np.diff([0, *pair, 9])) >= 2]
    weights = np.array([np.diff([0, *pair, 9]).prod() if spacing == "spread" else 1 for pair in allowed])
    counts = [(drawn == pair).all(axis=1).sum() for pair in allowed]
    assert stats.chisquare(counts, 2000 * weights / weights.sum()).pvalue > 1e-3


def test_a_line_follows_dates_in_days():
    x = np.array(["2024-01-01", "2024-01-03", "2024-01-04", "2024-01-14"], "datetime64[D]")
    given = {"locations": [2], "heights": [1.0, 5.0], "slopes": [0.5, -0.1], "noise": 1e-9}
    truth = jaxrj.simulate(jaxrj.Changepoints(families.Linear()), x, given=given)
    np.testing.assert_allclose([truth.signal, truth.y], [[1, 2, 5, 4]] * 2, atol=1e-6)


def test_columns_have_a_last_axis_and_their_own_parameters():
    model = jaxrj.Changepoints(families.Columns([families.Linear()] * 3))
    truth = jaxrj.simulate(model, 50, given={"k": 1, "noise_2": 1e-9})
    assert truth.parameters["heights"].shape == (2, 3)
    assert np.isclose(truth.y, truth.signal, atol=1e-6).all(axis=0).tolist() == [False, False, True]


def test_inflated_counts_have_the_stated_variance():
    model, n = jaxrj.Changepoints(families.Binomial(inflation=3)), 20_000
    y = jaxrj.simulate(model, n, given={"heights": [0.3]}, data={"trials": 100}).y
    assert y.var() / 21 == pytest.approx(3, rel=4 * np.sqrt(2 / n))


@pytest.mark.parametrize(
    ("family", "given", "message"),
    [
        (None, {}, "must be named"),
        (families.Gaussian(), {"noise": -1}, "noise"),
        (families.Gaussian(), {"slopes": [1]}, "doesn't draw"),
        (families.Gaussian(), {"k": 1, "heights": [0, 1, 2]}, "disagrees"),
        (families.Gaussian(), {"locations": [5, 5]}, "increasing"),
    ],
)
def test_bad_requests_are_refused(family, given, message):
    with pytest.raises(ValueError, match=message):
        jaxrj.simulate(jaxrj.Changepoints(family), 20, given=given)
