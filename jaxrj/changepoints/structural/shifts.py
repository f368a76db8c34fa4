"""Moves of a change's place and of a segment's height, with the noise's components summed out. A point whose
level moves far usually needs another component, which the updates in `background` hold fixed."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrj.changepoints.structural import passes
from jaxrj.changepoints.structural.noise import Density
from jaxrj.changepoints.structural.state import Data, State
from jaxrj.changepoints.structural.windows import log_split
from jaxrj.jump.compiled import once
from jaxrj.jump.stream import Stream


class _Change(NamedTuple):
    marks: Array
    jumps: Array
    level_marks: Array
    noise_marks: Array


class _Window(NamedTuple):
    count: Array  # type: ignore[assignment]  # of changes; one with a mark in a term counts twice
    at: Array
    change: _Change
    precision: Array  # at its end
    following: Array  # the first change after it


def shift(stream: Stream, state: State, residuals: Array, cuts: Array, data: Data) -> State:
    """In each window with exactly one change, draw its place from its conditional distribution."""
    density, streams, zero = Density.of(state.mixture), stream.fork(), jnp.zeros_like(state.k)
    changes = _Change(state.marks, state.jumps, state.level_marks, state.noise_marks)

    def look_back(t: Array, carry: Any, given: Any) -> Any:
        (window, ends, following), (change, precision, cut) = carry, given
        window = passes.where(
            ends, window._replace(count=zero, precision=precision, following=following), window
        )
        here, own = change.marks > 0, jnp.sum(1 * (change.level_marks > 0) + change.noise_marks, axis=0)
        count = window.count + 1 + (change.marks > own)
        window = passes.where(here, window._replace(count=count, at=zero + t, change=change), window)
        return (window, cut, jnp.where(here, t, following)), window

    blank = _Window(zero, zero, passes.row(changes, 0), state.precision[0], zero)
    start = blank, zero == 0, zero + data.n
    windows = passes.along(look_back, start, (changes, state.precision, cuts), data.n, reverse=True)[1]

    def go_forward(t: Array, carry: Any, given: Any) -> Any:
        """`previous` and `left` are the change and the precision before the window, as they now are."""
        window, previous, left, latest, newest, gain, log_total = carry
        found, residual, precision, weight, marks, cut = given
        window, previous, left = passes.where(cut, (found, latest, newest), (window, previous, left))
        left, gain = jnp.where(t == 0, precision, left), jnp.where(cut, 0.0, gain)
        movable, jump = window.count == 1, window.change.jumps
        log_weight = jnp.where(
            movable, gain + log_split(data.changes, previous, t, window.following), -jnp.inf
        )
        taken, log_total = passes.reservoir(
            streams.uniforms_at(t, 1)[0], jnp.where(cut, -jnp.inf, log_total), log_weight
        )
        residual += jnp.where(t >= window.at, jump, 0.0)
        sides = density.log(residual, weight * left) - density.log(residual - jump, weight * window.precision)
        latest = jnp.where(jnp.where(movable, taken, marks > 0), t, latest)
        return (window, previous, left, latest, precision, gain + sides.sum(axis=0), log_total), (
            window,
            left,
            taken,
        )

    first = blank, zero, blank.precision, zero, blank.precision, 0.0 * zero, 0.0 * zero
    windows, left, taken = passes.along(
        go_forward, first, (windows, residuals, state.precision, data.weight, state.marks, cuts), data.n
    )[1]

    def move(t: Array, passed: Array, given: Any) -> Any:
        window, left, taken, change, level, precision, cut = given
        moved = (
            passes.where(taken & ~passed, window.change, _Change(*map(jnp.zeros_like, change))),
            level + window.change.jumps * (1.0 * ~passed - (t >= window.at)),
            jnp.where(passed, left, window.precision),
        )
        return (passed | taken) & ~cut, passes.where(window.count == 1, moved, (change, level, precision))

    changes, level, precision = passes.along(
        move,
        zero > 0,
        (windows, left, taken, changes, state.level, state.precision, cuts),
        data.n,
        reverse=True,
    )[1]
    return state._replace(level=level, precision=precision, **changes._asdict())


def lift(stream: Stream, state: State, residuals: Array, data: Data) -> State:
    """Propose a new height for each segment of each column's level in turn, by redrawing the jump into it. This
    is how a run of outliers, or of points from a second mode, stops being taken for a short segment."""
    density, streams = Density.of(state.mixture), stream.fork()
    _, small, large = data.level_variances

    def log_proposal(jump: Array) -> Array:
        return (
            passes.log(passes.exp(-0.5 * jump**2 * (1 - 1 / large)) + lax.rsqrt(large))
            - 0.5 * jump**2 / large
        )

    def go_forward(t: Array, carry: Any, given: Any) -> Any:
        """`rise` is what is proposed for the segment in hand, and `log_ratio` its ratio so far, less log u."""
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

    zero, given = (
        0 * state.jumps[0],
        (state.level_marks, state.jumps, residuals, data.weight * state.precision),
    )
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
