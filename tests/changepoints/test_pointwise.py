"""Pointwise log-likelihoods, against the laws that the samplers and `simulate` use."""

import arviz
import numpy as np
import pytest
from scipy import special, stats

import jaxrj
from jaxrj import families
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.families.response import Response
from jaxrj.changepoints.structural.pointwise import _given_neighbours, _log_between

FAMILIES = [
    (families.Gaussian(noise=0.7), {}),
    (families.Gaussian("both", autocorrelated=True, correlation=0.6, noise=0.7), {}),
    (families.Linear(autocorrelated=True, correlation=-0.4, noise=0.7, slope_sd=1.0), {}),
    (families.Exponential(noise_rate=2.0, height_rate=1.0), {}),
    (families.Gamma(shape=3.0), {}),
    (families.Robust(correlation=0.5, outliers=0.1, persistence=0.3), {}),
    (families.Poisson(), {"exposure": 3.0}),
    (families.Poisson(overdispersed=True, dispersion=0.8), {"exposure": 3.0}),
    (families.Binomial(), {"trials": 12.0}),
    (families.Binomial(inflation=2.0), {"trials": 12.0}),
]


@pytest.mark.parametrize(("family", "data"), FAMILIES, ids=[family.describe() for family, _ in FAMILIES])
def test_a_family_draws_from_its_density(family, data):
    """The share of draws in a central range, against the density's integral over it."""
    rng, n, family = np.random.default_rng(0), 40_000, family.with_defaults(None)
    own = {name: np.full(n, values[0]) for name, values in family.draw_prior(rng, 1).items()}
    own["first"] = np.arange(n) // 4 * 4
    series = Series(np.zeros(n), np.arange(n) * 0.1, {name: np.full(n, x) for name, x in data.items()}, None)
    series = series._replace(y=family.draw_data(rng, own, series))
    lowest, highest = np.quantile(series.y, [0.2, 0.8], method="nearest")
    grid = (
        np.arange(lowest, highest + 1) if data else lowest + (np.arange(200) + 0.5) * (highest - lowest) / 200
    )
    for place in 0, 1:  # a segment's first point, and its second given the first
        chance = 0.0
        for value in grid:
            y = series.y[:2000].copy()
            y[place::4] = value
            part = series._replace(index=np.arange(n)).part(slice(2000))._replace(y=y)
            density = np.exp(family.log_density({name: a[:2000] for name, a in own.items()}, part))[place::4]
            chance += density * (grid[1] - grid[0] if not data else 1)
        inside = (series.y[place::4] >= lowest) & (series.y[place::4] <= highest)
        error = np.sqrt(inside.var() / len(inside) + chance.var() / len(chance))
        assert chance.mean() == pytest.approx(inside.mean(), abs=4 * error)


@pytest.mark.parametrize("columns", [(), (2,)])
def test_gaps_line_up_and_loo_is_the_exact_one(columns):
    """With no change and known noise, each point's predictive given the others is a known normal."""
    y = np.random.default_rng(0).normal(size=(40, *columns))
    y[[0, 17]] = np.nan
    family = families.Gaussian(noise=1.0, level=jaxrj.priors.Normal(0, 2))
    fit = jaxrj.exact(jaxrj.Changepoints(family, k_max=0), y)
    tree, seen = fit.to_datatree(log_likelihood=True), ~np.isnan(y)
    assert (np.isnan(fit.log_likelihood()) == ~seen).all()
    np.testing.assert_array_equal(tree.observed_data.y, y.ravel()[tree.log_likelihood.y_dim_0])
    precision = 38 - 1 + 1 / 4
    exact = stats.norm.logpdf(y, (np.nansum(y, axis=0) - y) / precision, np.sqrt(1 + 1 / precision))[seen]
    inverse = np.exp(-tree.log_likelihood.y.values[0])
    errors = inverse.std(axis=0) / inverse.mean(axis=0) / np.sqrt(len(inverse))
    assert (np.abs(arviz.loo(tree, pointwise=True).elpd_i.values - exact) < 4.5 * errors).all()


def test_a_line_is_followed_across_gaps():
    x = np.sort(np.random.default_rng(0).uniform(0, 10, 60))
    y = np.where(x < 5, 3 * x, 40 - 2 * x) + np.random.default_rng(1).normal(0, 0.1, 60)
    y[[0, 1, 30]] = np.nan
    fit = jaxrj.exact(jaxrj.Changepoints(families.Linear(noise=0.1)), y, x)
    squares = -2 * (fit.log_likelihood() + np.log(0.1 * np.sqrt(2 * np.pi)))
    assert np.nanmean(squares) == pytest.approx(1, abs=4 * np.sqrt(2 / 57))


def test_a_path_given_its_neighbours_is_the_normal_conditional():
    rng, n = np.random.default_rng(0), 7
    path, precisions, (first, second) = rng.normal(size=n), rng.uniform(1, 3, n), rng.normal(size=(2, n))
    difference = np.eye(n) - np.diag(first[1:], -1) - np.diag(second[2:], -2)
    information = difference.T @ (precisions[:, None] * difference)
    found = _given_neighbours(*(a[None, :, None] for a in (difference @ path, precisions, first, second)))
    np.testing.assert_allclose(np.squeeze(found), [information @ path, np.ones(n)] / np.diag(information))


def test_intervals_far_out_and_narrow():
    lower, upper = np.array([-1.0, 30.0, -900.0, 1.0]), np.array([2.0, 31.0, -30.0, 1 + 1e-12])
    tail = special.log_ndtr(-30.0)
    expected = (
        np.log(special.ndtr(2) - special.ndtr(-1)),
        tail,
        tail,
        stats.norm.logpdf(1) + np.log(upper[3] - 1),
    )
    np.testing.assert_allclose(_log_between(lower, upper), expected)


@pytest.mark.parametrize("link", [{"power": 1.0}, {"power": 0.25}, {"power": 0.0}, {"link": "logit"}])
def test_the_jacobian_is_the_slope_of_the_link(link):
    response, y = Response(**link, noise=0.3), np.array([0.1, 0.6])
    slope = (response.transform(y + 1e-6) - response.transform(y - 1e-6)) / 2e-6
    np.testing.assert_allclose(np.exp(response.log_jacobian(y)), slope, rtol=1e-6)
