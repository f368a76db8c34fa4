"""The sampler for plain columns, against a sum over every set of marks."""

import itertools

import numpy as np
import pytest
from scipy import special

import jaxrj
from jaxrj import families, priors

Y = np.array([[0.3, -0.5, 3.1, 2.2, np.nan, 2.9], [1.0, 0.2, 0.9, -2.4, -1.8, 0.4]]).T
MODEL = jaxrj.Changepoints(
    families.Structural(
        trend=False,
        wander=False,
        autocorrelated=False,
        components=1,
        noise_changes=False,
        factors=0,
        responses=[families.Response(spread=20.0)] * 2,
    ),
    count=priors.Poisson(2.0),
    period=(),
)


def log_evidence(y, marks):
    """Of one column, whose mark at each point is none, small or large."""
    seen, steps = ~np.isnan(y), np.tri(len(y))
    variances = np.geomspace(0.1, 300, 200) ** 2
    log_prior = -0.5 * np.log(variances) - 0.125 / variances  # InverseGamma(1/2, 1/8), on the log scale
    log_prior[0] -= np.log(2)
    sds = np.append(40, np.array([0, 4, 20])[list(marks)])
    values, vectors = np.linalg.eigh((steps * sds**2 @ steps.T)[seen][:, seen])
    total = values + variances[:, None]
    return special.logsumexp(
        log_prior - 0.5 * np.sum(np.log(total) + (y[seen] @ vectors) ** 2 / total, axis=1)
    )


def exact():
    """The probability of a change at each point, and of a mark there in the first column."""
    marks = np.array(list(itertools.product(range(3), repeat=len(Y) - 1)))
    first, second = ([log_evidence(y, each) for each in marks] for y in Y.T)
    counts = (marks[:, None] > 0) * 1 + (marks[None] > 0)
    changes = counts > 0
    # Each change is of one of two classes, in which every mark's odds are 1, or 0.15.
    weights = sum(0.5 * odds**counts / ((1 + 2 * odds) ** 2 - 1) for odds in (1, 0.15))
    lengths = np.apply_along_axis(lambda c: np.diff([0, *np.flatnonzero(c) + 1, len(Y)]).prod(), 2, changes)
    log_prior = MODEL.log_weight(len(Y), len(Y))[changes.sum(axis=2)] + np.log(
        lengths * np.where(changes, weights, 1).prod(axis=2)
    )
    posterior = special.softmax(log_prior + np.add.outer(first, second))
    return np.tensordot(posterior, changes), posterior.sum(axis=1) @ (marks > 0)


def test_changes_and_their_columns_have_their_exact_probabilities(monkeypatch):
    # In so short a series nearly every place would always be a candidate, and its weight would go untested.
    monkeypatch.setattr("jaxrj.changepoints.structural.plain_problem._ANYWHERE", 1)
    monkeypatch.setattr("jaxrj.changepoints.structural.plain_problem._NEARBY", 0.5)
    fit = jaxrj.sample(MODEL, Y, chains=64, warmup=64, draws=400)
    at = fit.states["locations"][..., None] == np.arange(1, len(Y))
    touched = fit.states["touched"][:, :, 1:, 0, :1] > 0
    for draws, expected in zip((at.any(axis=2), (at & touched).any(axis=2)), exact(), strict=True):
        means = draws.mean(axis=1)
        np.testing.assert_array_less(np.abs(means.mean(axis=0) - expected), 4.5 * means.std(axis=0) / 8)


@pytest.mark.thorough
def test_a_change_in_one_of_hundreds_of_columns_is_found_beside_one_in_all():
    y = np.random.default_rng(0).normal(size=(300, 200)) + 1.5 * (np.arange(300) >= 90)[:, None]
    y[210:, 0] += 5
    fit = jaxrj.sample(jaxrj.Changepoints(), y)
    assert fit.converged
    assert [change.index for change in fit.changes] == [90, 210]
    assert fit.changes[1].what == ("level", "0")
    np.testing.assert_allclose(fit.signal[-1, :2], [6.5, 1.5], atol=0.4)


def test_noise_far_below_its_stated_size_goes_to_the_floor():
    y = np.column_stack([[0, 0, 0, 9, 9, 9.0]] * 2).repeat(30, axis=0)
    noise = jaxrj.sample(MODEL, y, chains=64, warmup=64, draws=64).draws["noise"]
    assert 0.1 < noise.min() < noise.max() < 0.12
