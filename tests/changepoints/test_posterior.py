"""`sample`, from start to fit, against answers that need no Markov chain."""

import dataclasses

import numpy as np
import pytest

import jaxrj
from jaxrj import families, priors
from jaxrj.changepoints.sampler.problem import ChangepointProblem
from tests.changepoints import oracle
from tests.changepoints.oracle import WORKED, total_variation

MOVES = pytest.mark.parametrize("moves", ["collapsed", "green"])
FIXED = families.Exponential(1.3, 1.3, origin=0.0)


def assert_frequencies(events, wanted):
    """`events` is (chains, draws, kinds). Chains are independent, so their spread is the error."""
    shares = events.mean(axis=1)
    error = shares.std(axis=0, ddof=1) / np.sqrt(len(shares))
    assert error.max() < 0.004
    np.testing.assert_array_less(np.abs(shares.mean(axis=0) - wanted), 5 * error + 1e-6)


@MOVES
def test_the_worked_example(moves):
    model = jaxrj.Changepoints(FIXED, priors.Binomial(priors.Beta(1, 1)), k_max=4, moves=moves)
    fit = jaxrj.sample(model, WORKED, chains=128, draws=1000)
    assert fit.converged
    assert_frequencies(fit.draws["k"][..., None] == np.arange(5), oracle.WORKED_K)
    assert_frequencies((fit.draws["locations"][..., None] == np.arange(9)).any(axis=2), oracle.WORKED_CHANGES)
    np.testing.assert_allclose(fit.change_probability, oracle.WORKED_CHANGES, atol=0.02)
    assert fit.draws["count_p"].mean() == pytest.approx(oracle.WORKED_K @ np.arange(1, 6) / 6, abs=0.006)


@MOVES
def test_the_worked_example_with_a_noise_rate_per_segment(moves):
    family = families.Exponential(priors.Gamma(2, 2), 1.3, origin=0.0, shared_noise=False)
    model = jaxrj.Changepoints(family, priors.UniformCount(), k_max=4, moves=moves)
    fit = jaxrj.sample(model, WORKED, chains=128, draws=600)
    assert_frequencies(fit.draws["k"][..., None] == np.arange(5), oracle.WORKED_K_OWN_NOISE)


@pytest.mark.parametrize(
    ("moves", "draws"), [("collapsed", 1000), pytest.param("green", 4000, marks=pytest.mark.thorough)]
)
def test_hundreds_of_points_with_both_rates_learnt(moves, draws):
    y = oracle.steps([1.0, 1.4, 1.2, 1.7], 50)
    rate = priors.LogUniform(1e-6, 1e6)
    model = jaxrj.Changepoints(
        families.Exponential(rate, rate, origin=0.0), priors.Binomial(priors.Beta(1, 1)), 12, moves=moves
    )
    fit, truth = jaxrj.sample(model, y, chains=128, draws=draws), jaxrj.exact(model, y)
    assert truth.k_probability.max() < 0.7
    assert total_variation(fit.k_probability, truth.k_probability) < 0.015
    np.testing.assert_allclose(fit.change_probability, truth.change_probability, atol=0.03)
    for name in ("noise_rate", "height_rate"):
        drawn, wanted = np.log(fit.draws[name]), np.log(truth.draws[name])
        error = np.hypot(drawn.mean(axis=1).std() / np.sqrt(128), wanted.std() / np.sqrt(wanted.size))
        assert abs(drawn.mean() - wanted.mean()) < 5 * error


@pytest.mark.parametrize(("moves", "slots"), [("collapsed", 16), ("green", 4)])
def test_growing_the_arrays_changes_no_draw(moves, slots, monkeypatch):
    model = jaxrj.Changepoints(FIXED, priors.Poisson(60), k_max=slots + 2, moves=moves)
    usual = ChangepointProblem.start

    def run(slots):
        def with_no_change(problem, rng, superchains):
            start = usual(problem, rng, superchains)
            heights = np.full((superchains, slots), 0.1) if moves == "green" else None
            ends = np.full((superchains, slots), problem.n, start.states.ends.dtype)
            states = start.states._replace(ends=ends, k=0 * start.states.k, heights=heights)
            return dataclasses.replace(start, states=states, data=problem.with_slots(slots))

        monkeypatch.setattr(ChangepointProblem, "start", with_no_change)
        return jaxrj.sample(model, oracle.steps([0.3], 40), chains=128, draws=800)

    roomy, cramped = run(4 * slots), run(slots)
    assert cramped.draws["k"].max() > slots
    np.testing.assert_array_equal(cramped.draws["k"], roomy.draws["k"])
    np.testing.assert_array_equal(cramped.change_probability, roomy.change_probability)
