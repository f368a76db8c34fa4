"""The general model's sampler leaves its posterior invariant (Geweke 2004; Gandy and Scott 2020).

Parameters are drawn from the prior and data from them, so they are a draw from that data's posterior. After
steps of a right sampler they still are, and every function of them and the data keeps its mean.
"""

import dataclasses

import jax
import numpy as np
import pytest
from scipy import special

import jaxrj
from jaxrj import families, priors
from jaxrj.changepoints import spacing
from jaxrj.changepoints.structural import kalman, passes, shifts, shocks, simulate, windows
from jaxrj.changepoints.structural.background import Background, Point
from jaxrj.changepoints.structural.results import Units
from jaxrj.changepoints.structural.state import COEFFICIENT
from jaxrj.jump import compiled
from jaxrj.jump.stream import Stream, key_of

N, REPLICATES, STEPS = 16, 6000, 8
X = np.cumsum(np.random.default_rng(0).choice([0.5, 1.0, 2.0], N))
MODELS = {
    "one column, with a cycle and a covariate": jaxrj.Changepoints(
        families.Structural(responses=[families.Response(spread=20.0)], harmonics=[2], factors=0),
        count=priors.Poisson(2.0),
        period=5.0,
    ),
    "rounded columns, with zeros and a common factor": jaxrj.Changepoints(
        families.Structural(
            responses=[
                families.Response(resolution=2.0, spread=4.0),
                families.Response(zeros=True, spread=4.0),
            ],
            harmonics=[],
            factors=1,
            components=2,
            autocorrelated=False,
        ),
        count=priors.Poisson(2.0),
        spacing="uniform",
        min_length=2,
        k_max=4,
        period=(),
    ),
}


def joint_draws(model, rng):
    """A sampler and its tuning, then data and states with a first axis of replicates."""
    data = {"covariates": rng.normal(size=N)} if model.period else None
    problem = model.bind(rng.normal(size=(N, len(model.family.responses))), X, data)
    problem.size = N
    start, design = problem.start(rng, 1), problem.design
    counts = np.arange(model.count_range(N)[1] + 1)
    counts = rng.choice(counts, REPLICATES, p=special.softmax(model.count.log_weight(counts, model.k_max)))
    places = [spacing.draw_locations(rng, model.spacing, N, k, model.min_length) for k in counts]
    states = [simulate.draw_state(rng, design, each, 1.0) for each in places]
    states = jax.tree.map(lambda *fields: np.stack(fields), *states)
    padding = (0, 0), (0, start.states.coefficients.shape[1] - states.coefficients.shape[1]), (0, 0), (0, 0)
    states = states._replace(coefficients=np.pad(states.coefficients, padding))

    y = Units(design, {}).observe(states.values)
    y = np.concatenate([y, 1.0 * (y[..., design.with_zeros] != 0)], axis=-1)
    lower, upper = np.stack([r.interval(y[..., j], {}) for j, r in enumerate(design.responses)], axis=-1)
    weight = np.where([r.zeros for r in design.responses], y != 0, 1.0) * (rng.random(y.shape[1:]) > 0.1)
    observed = lower.clip(-1e6)[..., None], upper.clip(max=1e6)[..., None], weight[..., None]
    return start, observed, states


def features(state, weight):
    def tamed(values):
        return np.arcsinh(values).reshape(REPLICATES, -1)

    seen = weight[..., 0]
    noise = (
        state.values - state.level - state.trend - state.memory - jax.vmap(lambda s: s.regression)(state)
    ) * seen
    changes = state.marks > 0
    moves = np.abs(np.diff(state.level, axis=1, prepend=state.level[:, :1]) - state.jumps)
    found = {
        "k": state.k,
        "no change": state.k == 0,
        "marks": state.marks.sum(axis=1),
        "place": changes @ np.arange(N),
        "spacing": [np.log(np.diff([0, *np.flatnonzero(each), N])).sum() for each in changes],
        "edges": changes[:, [1, 2, -2, -1]].sum(axis=1),
        "neighbours": (changes[:, 1:] & changes[:, :-1]).sum(axis=1),
        "small jumps": (state.level_marks == 1).sum(axis=1),
        "large jumps": (state.level_marks == 2).sum(axis=1),
        "shocks": state.shocks.mean(axis=1),
        "shocks where the level moves most": np.take_along_axis(state.shocks, moves.argmax(1)[:, None], 1),
        "shocks at jumps": np.sum(state.shocks * (state.level_marks > 0), axis=1),
        "noise marks": state.noise_marks.sum(axis=1),
        "term marks": state.term_marks.sum(axis=2),
        "jumps": tamed(np.abs(state.jumps).sum(axis=1)),
        "noise": tamed(np.abs(noise).mean(axis=1)),
        "memory": tamed(np.abs(state.memory).mean(axis=1)),
        "memory's lag": np.mean(state.memory[:, 1:] * state.memory[:, :-1] > 0, axis=1),
        "wander": tamed(np.abs(np.diff(state.level, axis=1) - state.jumps[:, 1:]).mean(axis=1)),
        "paths": tamed(np.abs(state.paths).mean(axis=2)),
        "loadings": tamed(np.abs(state.loadings).mean(axis=2)),
        "coefficients": tamed(np.abs(state.coefficients[:, :2]).mean(axis=2)),
        "precision": np.log(state.precision[:, [0, -1]]),
        "weights": state.mixture.weights,
        "means": tamed(np.abs(state.mixture.means)),
        "sds": np.log(state.mixture.sds),
        "free": state.free,
        "free, squared": np.abs(state.free),
        "term free": state.term_free,
    }
    return {name: np.asarray(values, float).reshape(REPLICATES, -1) for name, values in found.items()}


def redraw_shocks(stream, state, data):
    """For noise with one component."""
    model = Background.of(data, 0, False, True, jax.numpy.concatenate([state.free, state.term_free[0]]))
    precision = data.weight * state.precision / state.mixture.sds**2
    points = Point(
        state.values - state.mixture.means, precision, 0 * data.elapsed, data.elapsed, state.shocks
    )
    options = state.level_marks + COEFFICIENT * state.term_marks[0]
    drawn, options, marks, k = shocks.resample(stream, model, points, options, state.marks, state.k)
    columns = passes.each(stream, options.shape[1], 1)
    level, trend, jumps, path, _ = model.draw_paths(columns, points._replace(shock=drawn), options)
    state = state._replace(shocks=drawn, level_marks=options % COEFFICIENT, marks=marks, k=k)
    return state._replace(level=level, trend=trend, jumps=jumps, paths=path[None])


def alone(move):
    """A step of one move. In a whole step, the paths that are drawn next would hide its faults."""

    def step(keys, states, data, tuning, _):
        state, stream = jax.tree.map(lambda x: jax.numpy.moveaxis(x, 0, -1), states), Stream.from_key(keys)
        residuals = state.residuals(0) - state.memory
        if move == "lift":
            state = shifts.lift(passes.each(stream, 1, 1), state, residuals, data)
        elif move == "shocks":
            state = redraw_shocks(stream, state, data)
        else:
            state = shifts.shift(
                stream, state, residuals, windows.draw_cuts(stream, data.n, tuning.cuts), data
            )
        return jax.tree.map(lambda x: jax.numpy.moveaxis(x, -1, 0), state), None

    return step


def largest_shifts(model, move=None):
    with jax.enable_x64(True):
        start, observed, states = joint_draws(model, np.random.default_rng(1))
        sampler, data = dataclasses.replace(start.sampler, size=N), start.data
        # The sampler's arrays end in an axis of chains, along which the data may differ too.
        lower, upper, weight = (np.moveaxis(part[..., 0], 0, -1) for part in observed)
        data = data._replace(lower=lower, upper=upper, weight=weight, censored=(upper > lower).any())
        # A root that isn't symmetric, so that a transposed one would show.
        root = (
            np.linalg.cholesky(0.3 * np.eye(start.tuning.root.shape[1]) + 0.1)[None, :, :, None, None]
            + 0 * start.tuning.root
        )
        inverse = np.moveaxis(np.linalg.inv(np.moveaxis(root, (1, 2), (3, 4))), (3, 4), (1, 2))
        tuning = start.tuning._replace(root=root, inverse_root=inverse)
        step, moved = compiled.jit(alone(move) if move else sampler.step_chains), states
        for turn in range(STEPS):
            keys = key_of(jax.numpy.arange(REPLICATES, dtype=np.uint64), turn)
            moved, _ = step(keys, moved, data, tuning, np.float64(1))
        moved = jax.tree.map(np.asarray, moved)
        before, after = features(states, observed[2]), features(moved, observed[2])
    assert np.array_equal(
        moved.marks, (moved.level_marks > 0).sum(2) + moved.noise_marks.sum(2) + moved.term_marks.sum((1, 3))
    )
    assert np.array_equal(moved.k, (moved.marks > 0).sum(axis=1))
    assert np.mean((moved.level != states.level).any(axis=(1, 2)) if move else moved.k != states.k) > 0.1
    changes = {name: after[name] - before[name] for name in before}
    # An update that did nothing would keep the distribution too.
    assert all(changes[name].any() for name in changes if model.family.autocorrelated and not move), (
        changes.keys()
    )
    return {
        name: np.abs(d.mean(axis=0) / (d.std(axis=0) / REPLICATES**0.5 + 1e-12)).max()
        for name, d in changes.items()
    }


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.thorough] * ("columns" in name)) for name in MODELS]
)
def test_steps_keep_the_joint_distribution(name):
    """There are under 200 comparisons, so a right sampler passes 4.5 standard errors once in 700 runs."""
    found = largest_shifts(MODELS[name])
    assert max(found.values()) < 4.5, found


@pytest.mark.parametrize("move", ["shift", "lift"])
def test_a_move_alone_keeps_it_too(move):
    family = families.Structural(responses=[families.Response(spread=7.0)], harmonics=[], factors=0)
    found = largest_shifts(jaxrj.Changepoints(family, priors.Poisson(3.0), period=()), move)
    assert max(found.values()) < 4.5, found


def test_shocks_keep_it_where_they_rival_jumps(monkeypatch):
    """The usual prior seldom has a wander that shows, so here it always does, with shocks as large as
    jumps."""
    for name, value in ("_RARITY", 0.3), ("_FASTEST", 0.5), ("_LARGEST_SHOCK", 0.3):
        monkeypatch.setattr(f"jaxrj.changepoints.structural.design.{name}", value)
    responses = [families.Response(spread=10.0)] * 2
    family = families.Structural(
        responses=responses, harmonics=[], factors=0, components=1, autocorrelated=False
    )
    found = largest_shifts(jaxrj.Changepoints(family, priors.Poisson(3.0), period=()), "shocks")
    assert max(found.values()) < 4.5, found


def test_the_score_is_that_of_the_dense_normal_law():
    rng = np.random.default_rng(0)
    covariance, information = (root @ root.T for root in rng.normal(size=(2, 4, 4)))
    mean, shift = rng.normal(size=(2, 4))
    forward, backward = (
        kalman.Message.of(v, lambda i, j, m=m: m[i, j]) for v, m in ((mean, covariance), (shift, information))
    )
    with jax.enable_x64(True):
        gradient, found = kalman.score(forward, backward)
    expected = np.linalg.inv(covariance + np.linalg.inv(information))
    np.testing.assert_allclose(found, expected[[0, 0, 1], [0, 1, 1]])
    np.testing.assert_allclose(gradient, (expected @ (np.linalg.solve(information, shift) - mean))[:2])
