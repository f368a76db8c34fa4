"""One pass along a segmentation, proposing an exchange after every change.

A cursor stands on a change (or on 0). A Metropolis-Hastings step edits the changes just ahead of it, and the
cursor moves to the next one. Both preserve the measure that gives every (segmentation, cursor) pair the
segmentation's posterior, so the chain seen whenever the cursor returns to 0 has that posterior. Changes are
read from one array and written to another: a move costs the same whatever k and the capacity are.
"""

import functools
import itertools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrj.changepoints.exchanges import Changes, Exchange, Tuning
from jaxrj.changepoints.target import State, Target
from jaxrj.jump import padded
from jaxrj.jump.accept import JumpInfo, decide
from jaxrj.jump.elementary import log
from jaxrj.jump.stream import Stream
from jaxrj.run.protocol import StepInfo


class _Cursor(NamedTuple):
    anchor: Array  # the last change written
    read: Array  # where the next one is in `ahead`
    k: Array
    accepted: Array
    overflow: Array
    ahead: Array
    written: Array


def _choose(flag: Array, first: Changes, second: Changes) -> Changes:
    return tuple(jnp.where(flag, a, b) for a, b in zip(first, second, strict=True))


def _propose(
    move: type[Exchange], stream: Stream, cursor: _Cursor, target: Target, tuning: Tuning, heat: Any
) -> tuple[Array, Changes, Changes, JumpInfo]:
    """Whether the proposal grows, the ends ahead as they are and as proposed, and the decision."""
    small, large = move.sizes
    ahead = tuple(padded.take(cursor.ahead, cursor.read + i) for i in range(large + 1))
    grows = stream.uniform() < 0.5 if large > small else jnp.bool_(True)
    left, right = cursor.anchor, jnp.where(grows, ahead[small], ahead[large])
    exchange = move(stream, tuning, left + target.min_length, right - target.min_length)
    more = _choose(grows, exchange.draw_more(ahead[:small]), ahead[:large])
    few = _choose(grows, ahead[:small], exchange.draw_few(ahead[:large])) if large > small else ahead[:small]

    def score(changes: Changes) -> Array:
        return sum(target.score(a, b, heat) for a, b in itertools.pairwise((left, *changes, right)))

    k_few = jnp.where(grows, cursor.k, cursor.k - (large - small))
    odds = exchange.odds(few, more)
    gain = score(more) - score(few) + log(odds)
    if large > small:
        gain += target.count_ratio(k_few + (large - small), k_few)
    # Too few changes ahead, or too narrow a window, leave a segment shorter than min_length on one side.
    log_ratio = jnp.where(jnp.isfinite(gain), jnp.where(grows, gain, -gain), -jnp.inf)
    fits = ~grows | (k_few + (large - small) < len(cursor.written))
    proposed = _choose(grows, (*more, right)[:2], (*few, right, right)[:2])
    return grows, ahead, proposed, decide(stream.uniform(), log_ratio, fits)


def sweep(
    move: type[Exchange], stream: Stream, state: State, target: Target, tuning: Tuning, heat: Any
) -> tuple[State, StepInfo]:
    """`target` has its parameters fixed, and `heat` is the inverse temperature."""
    small, large = move.sizes
    slots = len(state.ends)

    def visit(stream: Stream, index: Array, cursor: _Cursor) -> _Cursor:
        grows, ahead, proposed, info = _propose(move, stream.at(index), cursor, target, tuning, heat)
        change = jnp.where(info.is_accepted, jnp.where(grows, large - small, small - large), 0)
        anchor = jnp.where(info.is_accepted, proposed[0], ahead[0])
        read, queue = cursor.read + 1 - change, cursor.ahead
        if large == 2:  # the second new change goes back in the queue, for the cursor to visit next
            queue = queue.at[jnp.where(change > 0, read, -1)].set(
                proposed[1], mode="drop", wrap_negative_indices=False
            )
        written = lax.dynamic_update_index_in_dim(cursor.written, anchor, index, 0)
        accepted, overflow = cursor.accepted + info.is_accepted, cursor.overflow | info.overflow
        return _Cursor(anchor, read, cursor.k + change, accepted, overflow, queue, written)

    zero, front = jnp.int32(0), slots if large == 2 else 0  # room for changes put back in the queue
    queue = jnp.concatenate([state.ends[:front], state.ends])
    start = _Cursor(zero, zero + front, state.k, zero, jnp.bool_(False), queue, jnp.full(slots, target.n))
    end = padded.loop(lambda _, cursor: cursor.anchor < target.n, functools.partial(visit, stream.fork()), start)
    info = StepInfo({move.name: (end.accepted, end.k + 1)}, end.overflow)
    return state._replace(ends=end.written, k=end.k), info
