"""One pass along a segmentation, proposing a local move after every change.

A cursor stands on a change (or on 0). A Metropolis-Hastings step edits the changes just ahead of it, and the
cursor moves to the next one. Both preserve the measure that gives every (segmentation, cursor) pair the
segmentation's posterior, so the chain seen whenever the cursor returns to 0 has that posterior. Changes are
read from one array and written to another: a move costs the same whatever k and the capacity are.
"""

import functools
import itertools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrj.changepoints.sampler.local_moves import LOCAL_MOVES, Changes, LocalMove, Tuning
from jaxrj.changepoints.target import State, Target
from jaxrj.jump import compiled, padded
from jaxrj.jump.accept import decide
from jaxrj.jump.stream import Stream

# A move scores the segments of its larger side (+1), then those of its smaller side (-1).
_SCORED = np.array([sum(move.sizes) + 2 for move in LOCAL_MOVES], np.int32)
_ADDED = np.array([move.sizes[1] + 1 for move in LOCAL_MOVES], np.int32)


class _Cursor(NamedTuple):
    anchor: Array  # the last change written
    read: Array  # where the next one is in `queue`
    k: Array
    accepted: Array
    overflow: Array
    queue: Array
    written: Array


class _Edit(NamedTuple):
    change: Array  # in k; a shift counts as growing by 0
    odds: Array  # q(fewer | more) / q(more | fewer)
    following: Changes  # the first two ends after the cursor
    starts: Changes  # of the segments to score
    ends: Changes


def _choose(flag: Array, first: Changes, second: Changes) -> Changes:
    return tuple(jnp.where(flag, a, b) for a, b in zip(first, second, strict=True))


def _propose(
    move: type[LocalMove], tuning: Tuning, shortest: Array, uniforms: Changes, left: Array, ahead: Changes
) -> _Edit:
    small, large = move.sizes
    grows = uniforms[0] < (0.5 if large > small else 1.0)
    auxiliary = 2 * uniforms[0] - jnp.floor(2 * uniforms[0])  # independent of the direction
    right = jnp.where(grows, ahead[small], ahead[large])
    proposal = move(auxiliary, tuning, left + shortest, right - shortest)
    more = _choose(grows, proposal.draw_more(ahead[:small], *uniforms[1:]), ahead[:large])
    few = ahead[:small]
    if large > small:
        few = _choose(grows, few, proposal.draw_few(ahead[:large], uniforms[1]))
    segments = [*itertools.pairwise((left, *more, right)), *itertools.pairwise((left, *few, right))]
    starts, ends = zip(*segments, *segments[: _SCORED.max() - len(segments)], strict=True)
    change = jnp.where(grows, large - small, small - large).astype(jnp.int32)
    following = _choose(grows, (*more, right)[:2], (*few, right, right)[:2])
    return _Edit(change, proposal.odds(few, more), following, starts, ends)


def sweep(
    kind: Array, stream: Stream, state: State, target: Target, tuning: Tuning, inverse_temperature: Any
) -> tuple[State, Array, Array]:
    """Make the local move numbered `kind`, which all chains share.

    `target` has its parameters fixed. Returns the state, the number accepted, and whether one overflowed.
    """
    slots = len(state.ends)
    branches = [functools.partial(_propose, move, tuning, target.min_length) for move in LOCAL_MOVES]
    scored, added = padded.take(jnp.asarray(_SCORED), kind), padded.take(jnp.asarray(_ADDED), kind)

    def visit(index: Array, cursor: _Cursor) -> _Cursor:
        *uniforms, threshold = stream.uniforms_at(index, 4)
        ahead = tuple(padded.take(cursor.queue, cursor.read + i) for i in range(3))
        edit = lax.switch(kind, branches, tuple(uniforms), cursor.anchor, ahead)

        def add(i: Array, gain: Array) -> Array:
            score = target.score(
                lax.select_n(i, *edit.starts), lax.select_n(i, *edit.ends), inverse_temperature
            )
            return gain + jnp.where(i < added, score, -score)

        gain = compiled.repeat(scored, len(edit.starts), add, jnp.float64(0))
        grows, k = edit.change >= 0, cursor.k + edit.change
        # Too few changes ahead, or too narrow a window, leave a segment that is too short on one side.
        possible = jnp.isfinite(gain) & (edit.odds > 0) & (edit.odds < jnp.inf)
        threshold = jnp.where(possible, threshold * jnp.where(grows, 1 / edit.odds, edit.odds), jnp.inf)
        info = decide(
            threshold, jnp.where(grows, gain, -gain) + target.count_ratio(k, cursor.k), target.fits(k, state)
        )

        change = jnp.where(info.is_accepted, edit.change, 0)
        anchor, read = jnp.where(info.is_accepted, edit.following[0], ahead[0]), cursor.read + 1 - change
        # After a birth the cursor's next stop may be new too. Entry 0 of the queue is never read.
        queue = compiled.write(cursor.queue, jnp.where(change > 0, read, 0), edit.following[1])
        written = lax.dynamic_update_index_in_dim(
            cursor.written, anchor, index, 0, allow_negative_indices=False
        )
        accepted, overflow = cursor.accepted + info.is_accepted, cursor.overflow | info.overflow
        return _Cursor(anchor, read, cursor.k + change, accepted, overflow, queue, written)

    zero, blank = jnp.int32(0), jnp.full(slots, target.n)
    start = _Cursor(
        zero, zero + slots, state.k, zero, jnp.bool_(False), jnp.concatenate([blank, state.ends]), blank
    )
    end = padded.loop(lambda _, cursor: cursor.anchor < target.n, visit, start)
    return state._replace(ends=end.written, k=end.k), end.accepted, end.overflow
