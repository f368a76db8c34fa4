"""Moves of a change's place and of a segment's height, with the noise's components summed out. A point whose
level moves far usually needs another component, which the updates in `background` hold fixed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrj.changepoints.structural import passes
from jaxrj.changepoints.structural.noise import Density
from jaxrj.changepoints.structural.state import Data, State
from jaxrj.changepoints.structural.windows import log_split
from jaxrj.jump.compiled import once
from jaxrj.jump.stream import Stream


class _Change(NamedTuple):
    """All that moves with a change. Of its `marks`, `own` are of the kinds that can move."""

    marks: Array
    own: Array
    jumps: Array  # in the level
    kinds: Any


class _Window(NamedTuple):
    count: Array  # type: ignore[assignment]  # of changes; one that can't move counts twice
    at: Array
    change: _Change
    right: Array  # the parameter at its end
    following: Array  # the first change after it


def _relocate(
    stream: Stream,
    changes: _Change,
    parameter: Array,
    points: tuple[Array, Array],
    logdensity_fn: Callable[[Array, Array, Array], Array],
    cuts: Array,
    data: Data,
) -> tuple[_Change, Array, Array]:
    """In each window with exactly one change, draw its place from its conditional distribution.

    `parameter` is constant between changes, `points` has residuals and precisions, and `logdensity_fn` takes
    those three at one point. Returns the changes, the parameter, and what the level gains.
    """
    streams, zero = stream.fork(), jnp.zeros_like(changes.marks[0])

    def look_back(t: Array, carry: Any, given: Any) -> Any:
        (window, ends, following), (change, parameter, cut) = carry, given
        window = passes.where(ends, window._replace(count=zero, right=parameter, following=following), window)
        here, count = change.marks > 0, window.count + 1 + (change.marks > change.own)
        window = passes.where(here, window._replace(count=count, at=zero + t, change=change), window)
        return (window, cut, jnp.where(here, t, following)), window

    blank = _Window(zero, zero, passes.row(changes, 0), parameter[0], zero)
    start = blank, zero == 0, zero + data.n
    windows = passes.along(look_back, start, (changes, parameter, cuts), data.n, reverse=True)[1]

    def go_forward(t: Array, carry: Any, given: Any) -> Any:
        """`previous` and `left` are the change and the parameter before the window, as they now are."""
        window, previous, left, latest, newest, gain, log_total = carry
        found, (residual, precision), parameter, marks, cut = given
        window, previous, left = passes.where(cut, (found, latest, newest), (window, previous, left))
        gain, log_total = jnp.where(cut, 0.0, gain), jnp.where(cut, -jnp.inf, log_total)
        movable, jump = window.count == 1, window.change.jumps
        log_weight = jnp.where(
            movable, gain + log_split(data.changes, previous, t, window.following), -jnp.inf
        )
        taken, log_total = passes.reservoir(streams.uniforms_at(t, 1)[0], log_total, log_weight)
        residual += jnp.where(t >= window.at, jump, 0.0)
        gain += logdensity_fn(left, residual, precision) - logdensity_fn(
            window.right, residual - jump, precision
        )
        latest = jnp.where(jnp.where(movable, taken, marks > 0), t, latest)
        return (window, previous, left, latest, parameter, gain, log_total), (window, left, taken)

    first = blank, zero, blank.right, zero, blank.right, 0.0 * zero, 0.0 * zero
    found = passes.along(go_forward, first, (windows, points, parameter, changes.marks, cuts), data.n)[1]

    def move(t: Array, passed: Array, given: Any) -> Any:
        (window, left, taken), change, parameter, cut = given
        moved = (
            passes.where(taken & ~passed, window.change, jax.tree.map(jnp.zeros_like, change)),
            jnp.where(passed, left, window.right),
            window.change.jumps * (1.0 * ~passed - (t >= window.at)),
        )
        return (passed | taken) & ~cut, passes.where(
            window.count == 1, moved, (change, parameter, 0 * moved[2])
        )

    return passes.along(move, zero > 0, (found, changes, parameter, cuts), data.n, reverse=True)[1]


def shift(stream: Stream, state: State, residuals: Array, cuts: Array, data: Data) -> State:
    """Move changes in the level and the noise."""
    density = Density.of(state.mixture)

    def logdensity(factor: Array, residual: Array, weight: Array) -> Array:
        return density.log(residual, weight * factor).sum(axis=0)

    own = jnp.sum((state.level_marks > 0) + state.noise_marks, axis=1, dtype=jnp.int32)
    changes = _Change(state.marks, own, state.jumps, (state.level_marks, state.noise_marks))
    (marks, _, jumps, (level_marks, noise_marks)), precision, rise = _relocate(
        stream, changes, state.precision, (residuals, data.weight), logdensity, cuts, data
    )
    state = state._replace(marks=marks, level_marks=level_marks, noise_marks=noise_marks)
    return state._replace(level=state.level + rise, jumps=jumps, precision=precision)


def redraw_factor(
    stream: Stream, state: State, term: Array, residuals: Array, precision: Array, cuts: Array, data: Data
) -> tuple[State, Array]:
    """Move the changes in a common factor's loadings with the factor integrated out, and then draw it. Also
    returns what that adds to the fit. Here the noise's components are fixed."""

    def conditional(path: Array, residual: Array, precision: Array) -> tuple[Array, Array]:
        information = 1 + jnp.sum(precision * path**2, axis=-2)
        return jnp.sum(precision * path * residual, axis=-2) / information, information

    def logdensity(path: Array, residual: Array, precision: Array) -> Array:
        mean, information = conditional(path, residual, precision)
        return 0.5 * (information * mean**2 - passes.log(information))

    path, old, marked = passes.row((state.paths, state.loadings, state.term_marks), term)
    residuals, effect = residuals + path * old, path * old
    changes = _Change(state.marks, marked.sum(axis=1, dtype=jnp.int32), 0 * path[:, :1], marked)
    changes, path, _ = _relocate(stream, changes, path, (residuals, precision), logdensity, cuts, data)
    mean, information = conditional(path, residuals, precision)
    new = (mean + passes.normal(passes.each(stream, len(path), 1).uniform()) * lax.rsqrt(information))[
        :, None
    ]
    paths, loadings, term_marks = passes.with_row(
        (state.paths, state.loadings, state.term_marks), term, (path, new, changes.kinds)
    )
    return state._replace(
        paths=paths, loadings=loadings, term_marks=term_marks, marks=changes.marks
    ), path * new - effect


def lift(stream: Stream, state: State, residuals: Array, data: Data) -> State:
    """Propose a new height for each segment of each column's level in turn, by redrawing the jump into it.
    This is how a run of outliers, or of points from a second mode, stops being taken for a short segment."""
    density, streams = Density.of(state.mixture), stream.fork()
    _, small, large = data.level_variances

    def log_proposal(jump: Array) -> Array:
        return (
            passes.log(passes.exp(-0.5 * jump**2 * (1 - 1 / large)) + lax.rsqrt(large))
            - 0.5 * jump**2 / large
        )

    def go_forward(t: Array, carry: Any, given: Any) -> Any:
        """`rise` is what is proposed for the segment in hand, and `log_ratio` its ratio so far, less log
        u."""
        (rise, log_ratio), (mark, jump, residual, precision) = carry, given
        (u, v, w), variance = streams.uniforms_at(t, 3), jnp.where(mark == 1, small, large)
        accepted = jnp.where(
            (mark > 0) & (log_ratio + (jump**2 - (jump - rise) ** 2) / (2 * variance) > 0), rise, 0.0
        )
        old, new = jump - accepted, passes.normal(u) * jnp.where(v < 0.5, 1.0, jnp.sqrt(large))
        fresh = (old**2 - new**2) / (2 * variance) + log_proposal(old) - log_proposal(new) - passes.log(w)
        rise, log_ratio = once(passes.where(mark > 0, (new - old, fresh), (rise, log_ratio)))
        log_ratio += density.log(residual - rise, precision) - density.log(residual, precision)
        return (rise, log_ratio), accepted

    zero = 0 * state.jumps[0]
    given = (state.level_marks, state.jumps, residuals, data.weight * state.precision)
    (rise, log_ratio), accepted = passes.along(go_forward, (zero, zero), given, data.n)

    def move(t: Array, rise: Array, given: Any) -> Any:
        mark, earlier, level, jump = given
        return jnp.where(mark > 0, earlier, rise), (
            level + rise,
            jnp.where(mark > 0, jump + rise - earlier, 0.0),
        )

    given = state.level_marks, accepted, state.level, state.jumps
    level, jumps = passes.along(move, jnp.where(log_ratio > 0, rise, 0.0), given, data.n, reverse=True)[1]
    return state._replace(level=level, jumps=jumps)
