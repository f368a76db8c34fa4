"""Birth, death and relocation of changes, in every window of a series at once.

The series is cut into windows without regard to the state. Going forwards, each window that holds at most one
change of the kind in hand gets none, or one anywhere in it, from the exact conditional distribution. The
sizes of all such changes are integrated out, by meeting a forward message with a backward one, as Gerlach,
Carter and Kohn (2000) do for one point at a time.
"""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from jaxrj.changepoints.structural import passes
from jaxrj.changepoints.structural.state import ChangePrior, Data
from jaxrj.jump.compiled import once
from jaxrj.jump.padded import take
from jaxrj.jump.stream import Stream


class Messages(Protocol):
    """A kind of change. In each column it is one of several options, of which 0 is no change."""

    @property
    def blank(self) -> Any:
        """The message from before the first point, and from after the last."""

    def marks(self, option: Any) -> Any:
        """How many marks an option makes."""

    def predict(self, message: Any, t: Array, point: Any) -> Any: ...

    def update(self, message: Any, t: Array, point: Any, option: Array) -> Any:
        """Make the jump, then observe the point."""

    def update_back(self, message: Any, t: Array, point: Any) -> Any: ...

    def predict_back(self, message: Any, t: Array, point: Any, option: Array) -> Any: ...

    def gains(self, forward: Any, backward: Any) -> list[tuple[Array, Array]]:
        """For options 1, 2, …: (a, b), where its prior odds times its Bayes factor are exp(a) b."""


class Grid(NamedTuple):
    """Where a series' points stand, when each is a block of a longer one."""

    places: Array  # (size, chains)
    log_weight: Array  # (size, chains): added to that of a change at each
    end: Array


def change_cost(n: Array) -> Array:
    """What tempering takes off each change's log cost, at an inverse temperature of 0."""
    return 0.5 * jnp.log(n)


def draw_cuts(stream: Stream, n: Array, tuned: Array) -> Array:
    """`(size, chains)`: where windows start. Half the chains take the tuned ones, and the rest an even grid
    on any scale."""
    t = jnp.arange(len(tuned), dtype=jnp.float32)[:, None]
    rate = (0.25 * (0.5 / n) ** stream.uniform()).astype(jnp.float32)
    offset = stream.uniform().astype(jnp.float32)
    even = jnp.floor(t * rate + offset) != jnp.floor((t - 1) * rate + offset)
    return (t == 0) | jnp.where(stream.uniform() < 0.5, tuned, even)


def log_split(prior: ChangePrior, before: Array, t: Array, after: Array) -> Array:
    """What a change at t, between those at `before` and `after`, adds to the locations' log weight."""
    left, right = (t - before).astype(float), (after - t).astype(float)
    weight = jnp.where(prior.spread, passes.log(left * right / (left + right)), 0.0)
    return jnp.where(jnp.minimum(left, right) >= prior.min_length, weight, -jnp.inf)


def draw_options(
    stream: Stream, prior: ChangePrior, kind: Messages, gains: list[tuple[Array, Array]], others: Array
) -> tuple[Array, Array]:
    """Options for every column, not all 0; and the log of the total weight of such options, over that of
    none if the point has `others` marks."""
    top = gains[0][0]
    for exponent, _ in gains[1:]:
        top = jnp.maximum(top, exponent)
    top = once(top)
    weights = [passes.exp(exponent - top) * factor for exponent, factor in gains]
    if len(top) == 1:
        log_total = (top + passes.log(sum(weights)))[0] + jnp.where(others > 0, 0.0, prior.log_share[0])
        return 1 + passes.choose(stream.uniform()[None], weights), log_total

    def scaled(reach: Array) -> list[Array]:
        return [weight * reach ** int(kind.marks(i + 1)) for i, weight in enumerate(weights)]

    # A column is touched if an exponential clock, of rate log(1 + its odds), rings before time 1.
    log_odds = [top + passes.log(sum(scaled(reach))) for reach in prior.reach]
    rates = [jnp.maximum(x, 1e-30) + jnp.log1p(jnp.exp(-jnp.abs(x).astype(jnp.float32))) for x in log_odds]
    shares = [share + others * jnp.log(r) for share, r in zip(prior.log_share, prior.reach, strict=True)]
    sums = [rate.sum(axis=0) for rate in rates]
    totals = [share + total + jnp.log(-jnp.expm1(-total)) for share, total in zip(shares, sums, strict=True)]
    few, log_total = passes.reservoir(stream.uniform(), *totals)
    rate, total, reach = (jnp.where(few, pair[1], pair[0]) for pair in (rates, sums, prior.reach))
    own = passes.each(stream, len(top), 1)
    rings = (1e-9 - passes.log(own.uniform())) / rate
    # The later clocks' delays don't depend on the first, which is redrawn given that it rings in time.
    first = -jnp.log1p(stream.uniform() * jnp.expm1(-total)) / total
    touched = (rings <= rings.min(axis=0) * (1 + 1e-12)) | (rings - rings.min(axis=0) + first < 1)
    options = jnp.where(touched, 1 + passes.choose(own.uniform(), scaled(reach)), 0)
    return options, log_total - jnp.where(others > 0, jnp.logaddexp(*shares), 0.0)


class _Later(NamedTuple):
    """What lies after a point, were the changes in the rest of its window taken away."""

    message: Any
    change: Array
    held: Array  # how many were taken away
    sole: Array  # how many of those had no marks of another kind


class _Earlier(NamedTuple):
    message: Any
    change: Array
    k: Array


def resample(
    stream: Stream,
    kind: Messages,
    points: Any,
    options: Array,
    marks: Array,
    k: Array,
    cuts: Array,
    data: Data,
    grid: Grid | None = None,
) -> tuple[Array, Array, Array]:
    """New `options`, `marks` and `k`. `points` holds what `kind` needs of each point."""
    prior, zero, streams = data.changes, jnp.zeros_like(k), stream.fork()

    def place(t: Array) -> Array:
        return t if grid is None else passes.row(grid.places, t)

    def count(option: Array) -> Array:
        return kind.marks(option).sum(axis=0, dtype=jnp.int32)

    def look_back(t: Array, carry: Any, given: Any) -> Any:
        (whole, change, bare), (point, option, here, cut) = carry, given
        own = count(option)
        bare = _Later(
            kind.update_back(bare.message, t, point),
            bare.change,
            bare.held + (own > 0),
            bare.sole + ((own > 0) & (own == here)),
        )
        whole = kind.predict_back(kind.update_back(whole, t, point), t, point, option)
        change = jnp.where(here > 0, place(t), change)
        onward = bare._replace(
            message=kind.predict_back(bare.message, t, point, jnp.zeros_like(option)),
            change=jnp.where(here > own, place(t), bare.change),
        )
        return (whole, change, passes.where(cut, _Later(whole, change, zero, zero), onward)), (
            bare,
            here - own,
        )

    end = zero + (data.n if grid is None else grid.end)
    start = kind.blank, end, _Later(kind.blank, end, zero, zero)
    later, others = passes.along(look_back, start, (points, options, marks, cuts), data.n, reverse=True)[1]

    def go_forward(t: Array, carry: Any, given: Any) -> Any:
        """`bare` has no change in this window so far, and `chosen` has the one that is held."""
        (bare, chosen, locked, log_total) = carry
        (point, option, others, cut, later) = given
        stream = streams.at(t)
        locked = jnp.where(cut, later.held > 1, locked)
        chosen = chosen._replace(
            message=kind.predict(chosen.message, t, point),
            k=chosen.k - jnp.where(cut & ~locked, later.sole, 0),
        )
        bare = passes.where(cut, chosen, bare._replace(message=kind.predict(bare.message, t, point)))
        stay, grow = take(prior.log_weight, bare.k), take(prior.log_weight, bare.k + 1) + prior.discount
        drawn, log_weight = draw_options(stream, prior, kind, kind.gains(bare.message, later.message), others)
        grow += log_split(prior, bare.change, place(t), later.change)
        grow += 0.0 if grid is None else passes.row(grid.log_weight, t)
        log_weight += jnp.where(others > 0, stay, grow)
        taken, log_total = passes.reservoir(
            stream.uniform(), jnp.where(cut, stay, log_total), jnp.where(locked, -jnp.inf, log_weight)
        )
        option = once(jnp.where(taken, drawn, jnp.where(locked, option, 0)).astype(option.dtype))
        chosen = passes.where(taken, bare._replace(k=bare.k + (others == 0)), chosen)
        bare, chosen = (
            _Earlier(
                kind.update(side.message, t, point, made), jnp.where(changes, place(t), side.change), side.k
            )
            for side, made, changes in (
                (bare, jnp.zeros_like(option), others > 0),
                (chosen, option, others + count(option) > 0),
            )
        )
        return (bare, chosen, locked, log_total), (option, taken)

    first = _Earlier(kind.blank, zero, k)
    (_, last, _, _), (options, taken) = passes.along(
        go_forward, (first, first, zero > 0, 0.0 * k), (points, options, others, cuts, later), data.n
    )

    def keep_last(t: Array, replaced: Array, given: Any) -> Any:
        option, taken, others, cut = given
        option = jnp.where(replaced, 0, option)
        return (replaced | taken) & ~cut, (option, others + count(option))

    options, marks = passes.along(keep_last, zero > 0, (options, taken, others, cuts), data.n, reverse=True)[
        1
    ]
    return options, marks, last.k
