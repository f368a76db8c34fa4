"""Series that are searched, started and tuned together get just what each would have got alone."""

import dataclasses
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrj
from jaxrj import families, priors
from jaxrj.changepoints import location_weights, segmentations
from jaxrj.changepoints.search import Task, prune, search
from jaxrj.changepoints.stack import Stack, alike
from jaxrj.run import many
from jaxrj.run.machine import Machine

STACKED = [
    families.Gaussian(),
    families.Gaussian("both", True),
    families.Gaussian("variance"),
    families.Linear(autocorrelated=True),
    families.Exponential(),
    families.Exponential(shared_noise=False),
    families.Poisson(overdispersed=True),
    families.Binomial(),
    families.Gamma(),
]


def series(count=5):
    rng = np.random.default_rng(0)
    return [
        1.0 + rng.poisson(3 + 5 * (np.arange(n) // 14 % 2) * (n % 3)) for n in range(40, 40 + 4 * count, 4)
    ]


def problems(family, **prior):
    data = {"trials": 40} if isinstance(family, families.Binomial) else None
    return jaxrj.Changepoints(family, **prior).bind_many([(y, None, data) for y in series()])


@pytest.mark.parametrize("family", STACKED, ids=repr)
def test_a_search_does_not_depend_on_its_company(family):
    tasks = [Task(family, problem.series) for problem in problems(family)]
    for task, together in zip(tasks, search(tasks), strict=True):
        np.testing.assert_equal(together[2:], search([task])[0][2:])


@pytest.mark.parametrize("prior", [{}, {"k_max": 1}, {"count": priors.UniformCount(3), "min_length": 3}])
@pytest.mark.parametrize("family", STACKED, ids=repr)
def test_starts_and_their_tuning_do_not_depend_on_their_company(family, prior):
    each = problems(family, **prior)
    assert len(alike([problem.target for problem in each])) == 1
    starts = each[0].start_many(each, list(map(np.random.default_rng, range(5))), [16] * 5)
    for seed, (problem, together) in enumerate(zip(each, starts, strict=True)):
        alone = problem.start(np.random.default_rng(seed), 16)
        np.testing.assert_equal(*(jax.tree.leaves((own.tuning, own.states)) for own in (together, alone)))
        lengths = np.diff(alone.states.ends, prepend=0)
        assert ((lengths > 0).sum(axis=1) == alone.states.k + 1).all()
        assert lengths[lengths != 0].min() >= problem.model.min_length
        assert (
            problem.fewest <= alone.states.k.min() < alone.states.k.max() <= problem.most or problem.most == 1
        )


@pytest.mark.parametrize("n", [50, 513, 1024, 4096, 9000])
def test_padding_changes_no_proposal(n):
    model, y = jaxrj.Changepoints(families.Gaussian()), np.random.default_rng(0).normal(size=n)
    roomy, tight = model.bind(y), model.bind(y)
    tight.pad_less()
    first, second = (problem.start(np.random.default_rng(0), 2).tuning for problem in (roomy, tight))
    for one, other in zip(first[:3], second[:3], strict=True):
        np.testing.assert_array_equal(one.before[: n + 1], other.before[: n + 1])


def test_a_subclass_is_not_assumed_to_stack():
    @jaxrj.priors.settings.settings
    class Own(families.Gaussian):
        pass

    assert len(alike([problem.target for problem in problems(Own())])) == 5


def test_conditionals_are_those_of_moving_or_adding_one_change():
    each = problems(families.Gaussian(noise=2.0), min_length=2)[:2]
    edges = np.array([[0, 14, 17, 28, 40], [0, 20, 44, 44, 44]])
    gains, inclusion = location_weights.conditionals(Stack.of([own.target for own in each]), edges)

    def score(problem, changes):
        ends = np.array([0, *sorted(changes), problem.n])
        return problem.target.score(ends[:-1], ends[1:]).sum()

    for row, problem in enumerate(each):
        changes, places = set(edges[row]) - {0, problem.n}, np.arange(1, problem.n)
        added = [score(problem, changes | {t}) - score(problem, changes - {t}) for t in places]
        np.testing.assert_allclose(gains[row, places], added, atol=1e-9)
        expected = np.zeros(problem.n)
        for before, change, after in zip(edges[row], edges[row, 1:], edges[row, 2:], strict=False):
            if change < problem.n:
                weights = np.exp([score(problem, changes - {change} | {t}) for t in range(before + 1, after)])
                expected[before + 1 : after] += weights / weights.sum()
        np.testing.assert_allclose(inclusion[row, : problem.n], expected, atol=1e-9)


def test_pruning_to_a_limit_keeps_the_largest_changes():
    y = np.repeat([0.0, 5, 45, 50, 10, 15], 20) + np.random.default_rng(0).normal(size=120)
    stack = Stack.of([jaxrj.Changepoints(families.Gaussian(noise=1.0)).bind(y).target])
    finest = segmentations.regular(stack.n, 1)
    assert prune(stack, finest).tolist() == [list(range(0, 121, 20))]
    assert prune(stack, finest, np.array([2])).tolist() == [[0, 40, 80, 120]]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(2, 60), st.integers(1, 4), st.floats(0, 1), st.sets(st.integers(1, 59)))
def test_a_resized_segmentation_is_allowed(n, shortest, share, changes):
    shortest = min(shortest, n)
    k, changes = int(share * (n // shortest - 1)), np.array(sorted(t for t in changes if t < n), int)
    resized = segmentations.resize(np.random.default_rng(0), changes, k, n, shortest)
    assert len(resized) == k
    assert np.diff(resized, prepend=0, append=n).min() >= shortest


def test_fits_in_a_batch_are_those_of_single_series_and_are_small_until_read(monkeypatch):
    model, ys = jaxrj.Changepoints(families.Gaussian()), series(4)
    monkeypatch.setattr(many, "_machines", lambda count: [Machine((None,), whole=False, width=4)])
    fits = jaxrj.sample_many(model, ys)
    monkeypatch.setattr(many, "_BATCH_POINTS", {True: 1})
    for together, alone in zip(fits, jaxrj.sample_many(model, ys), strict=True):
        unread = pickle.dumps(together)
        np.testing.assert_equal(pickle.loads(unread).draws, alone.draws)
        np.testing.assert_equal(together.draws, alone.draws)
        np.testing.assert_equal(*map(dataclasses.asdict, (together.diagnostics, alone.diagnostics)))
        assert 4 * len(unread) < len(pickle.dumps(together))


def test_a_count_prior_shorter_than_the_states_is_an_overflow():
    """A checkpoint's chains may have longer arrays than the start that it is restored into."""
    problem = problems(families.Gaussian())[0]
    start = problem.start(np.random.default_rng(0), 1)
    state = jax.tree.map(lambda x: x[0], start.states)
    assert start.data.fits(5, state)
    assert not problem.with_slots(5).fits(5, state)
