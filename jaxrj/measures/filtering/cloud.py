"""The particles, and what one observation does to them.

A particle is a random measure: its largest atoms' shares of the total weight, and dust for the rest. All
weights fade at one rate, so shares change only when an atom arrives, and an old atom's never grows back.
An atom has no value until an observation chooses it. Until then it predicts, like the dust, with the prior
predictive, which is what finds a crash. Arrays have the particles on their last axis.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp

from jaxrj.jump.elementary import log
from jaxrj.jump.stream import Stream
from jaxrj.measures.components import Component
from jaxrj.measures.filtering.arrivals import Arrivals
from jaxrj.measures.prior.marginals.integrals import LevyIntegrals
from jaxrj.priors.settings import replace

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_SCOUTS = 64  # particles that judge how surprising an observation is


class Cloud(NamedTuple):
    shares: Any  # (slots, particles)
    statistics: tuple[Any, ...]  # of each atom's observations. A count of 0 voids the others, and the atom
    atoms: tuple[Any, ...]  # as the component has them, but with 1 / sd in place of the log variance
    dust: Any
    log_total: Any
    spilled: Any  # the share that last became dust for want of a slot
    free: Any  # the learnt parameters, unconstrained: (parameters, particles)
    log_weight: Any  # normalised


class Setting(NamedTuple):
    """What the parameters determine. Each entry is one number, or one for each particle."""

    decay: Array
    arrivals: Arrivals
    component: Component


class Row(NamedTuple):
    """One observation, or a column of them."""

    y: Any  # NaN if it is missing
    x: Any
    gap: Any  # since the last x
    fitted: dict[str, Any]  # the component's fields that follow the data


class Outcome(NamedTuple):
    log_predictive: Any
    effective: Any
    fresh: Any  # the predictive's weight on new atoms
    first: Any  # what the other atoms add to its moments about the component's origin
    second: Any


def _pick[T](tree: T, index: Array) -> T:
    return jax.tree.map(lambda a: jnp.take(a, index, axis=-1, mode="clip") if jnp.ndim(a) else a, tree)


def _put(array: Array, index: Any, values: Array) -> Array:
    return array.at[index].set(values, mode="drop", unique_indices=True, wrap_negative_indices=False)


def _for_each[T](due: Array, change: Callable[[Array, T], T], state: T) -> T:
    """`change(index, state)` for blocks of the particles that are due, which are usually few. The last block
    is padded with indices past the end."""
    count, ranks = len(due), jnp.cumsum(due, dtype=jnp.int32)
    size, lanes = max(count // 32, 1), jnp.arange(count, dtype=jnp.int32)
    padding = count + jnp.arange(count + size, dtype=jnp.int32)
    queue = _put(padding, jnp.where(due, ranks - 1, count + size + lanes), lanes)

    def block(turn: Array, state: T) -> T:
        return change(lax.dynamic_slice_in_dim(queue, turn * size, size), state)

    return lax.fori_loop(jnp.int32(0), (ranks[-1] + size - 1) // size, block, state)


def _fade(cloud: Cloud, arrivals: Arrivals, elapsed: Array) -> Cloud:
    log_total = cloud.log_total - elapsed
    if arrivals.log_inflow is None:
        return cloud._replace(log_total=log_total)
    log_inflow = arrivals.log_inflow + log(-jnp.expm1(-elapsed))
    log_total, kept, added = _join(log_total, log_inflow)
    return cloud._replace(shares=cloud.shares * kept, dust=cloud.dust * kept + added, log_total=log_total)


def _join(log_old: Array, log_new: Array) -> tuple[Array, Array, Array]:
    """The log of the sum of two weights, and the share of each."""
    ratio, is_larger = jnp.exp(-jnp.abs(log_new - log_old)), log_new > log_old
    old, new = jnp.where(is_larger, ratio, 1.0), jnp.where(is_larger, 1.0, ratio)
    return jnp.maximum(log_old, log_new) + log(1 + ratio), old / (1 + ratio), new / (1 + ratio)


def _arrive(
    stream: Stream,
    cloud: Cloud,
    arrivals: Arrivals,
    integrals: LevyIntegrals | None,
    elapsed: Array,
    boost: Array,
) -> Cloud:
    """Add the atoms that arrived in the time elapsed. They are proposed up to `boost` times as often as the
    prior has them, and the particles' weights make up for it."""
    slots, count = cloud.shares.shape
    span = jnp.minimum(elapsed, arrivals.memory)
    expected = arrivals.rate * span
    boost = jnp.clip(1 / expected, 1.0, boost)
    left = boost * expected + log(stream.uniform((count,)))
    turns = stream.fork()

    def change(index: Array, state: Any) -> Any:
        own, own_span, log_boost, own_left = _pick((arrivals, span, log(boost), left), index)

        def add(carry: tuple[Array, ...]) -> tuple[Array, ...]:
            turn, left, shares, counts, dust, log_total, spilled, log_weight = carry
            first, second, age, wait = turns.at(turn).uniforms_at(index, 4)
            is_due = left > 0
            log_jump = jnp.where(is_due, own.log_jump(integrals, first, second) - age * own_span, -jnp.inf)
            log_total, kept, new = _join(log_total, log_jump)
            smallest, least = jnp.argmin(shares, axis=0), shares.min(axis=0) * kept
            taken = (jnp.arange(slots)[:, None] == smallest) & (new > least)
            shares, counts = jnp.where(taken, new, shares * kept), jnp.where(taken, 0.0, counts)
            dust = dust * kept + jnp.minimum(new, least)
            spilled, log_weight = jnp.where(is_due, least, spilled), log_weight - is_due * log_boost
            return turn + 1, left + log(wait), shares, counts, dust, log_total, spilled, log_weight

        start = jnp.int32(0), jnp.where(index < count, own_left, 0.0), *_pick(state, index)
        changed = lax.while_loop(lambda carry: (carry[1] > 0).any(), add, start)[2:]
        return tuple(_put(old, (..., index), new) for old, new in zip(state, changed, strict=True))

    log_weight = cloud.log_weight + (boost - 1) * expected
    state = cloud.shares, cloud.statistics[0], cloud.dust, cloud.log_total, cloud.spilled, log_weight
    shares, counts, dust, log_total, spilled, log_weight = _for_each(left > 0, change, state)
    statistics = counts, *cloud.statistics[1:]
    return Cloud(shares, statistics, cloud.atoms, dust, log_total, spilled, cloud.free, log_weight)


def _exponent(component: Component, atom: Any, count: Array, y: Array, x: Array) -> Array:
    z = (y - component.location(atom, [x])) * atom[-1]
    return jnp.where(count > 0, -0.5 * z * z - _LOG_ROOT_TWO_PI, -jnp.inf)


def _surprise(cloud: Cloud, component: Component, log_fresh: Array, y: Array, x: Array) -> Array:
    """About how many times better a new atom would have predicted y than the particles did."""
    stride = max(len(cloud.dust) // _SCOUTS, 1)
    scouts, log_fresh = jax.tree.map(lambda a: a[..., ::stride] if a.ndim else a, (cloud, log_fresh))
    held = _exponent(component, scouts.atoms, scouts.statistics[0], y, x) - logsumexp(log_fresh)
    weights = jax.nn.softmax(scouts.log_weight)
    return 1 / (log_fresh.size * (scouts.shares * scouts.atoms[-1] * jnp.exp(held) * weights).sum() + 1e-30)


def _weigh(cloud: Cloud, component: Component, log_fresh: Array, y: Array, x: Array, uniform: Array) -> Any:
    """Each particle's log density of y, the slot that y chooses (-1 for dust), and sums for `Outcome`."""
    origin = getattr(component, "origin", 0.0)

    def highest(top: Array, slot: Any) -> tuple[Array, None]:
        return jnp.maximum(top, _exponent(component, slot[0], slot[1], y, x)), None

    start = jnp.broadcast_to(log_fresh, cloud.dust.shape)
    level = lax.scan(highest, start, (cloud.atoms, cloud.statistics[0]), unroll=8)[0]
    fresh = jnp.exp(log_fresh - level)

    def add(total: Array, slot: Any) -> tuple[Array, Array]:
        share, atom, count = slot
        density = atom[-1] * jnp.exp(_exponent(component, atom, count, y, x) - level)
        return total + share * jnp.where(count > 0, density, fresh), total

    def moments(sums: Any, slot: Any) -> tuple[Any, None]:
        share, atom, count = slot
        held, mean = jnp.where(count > 0, share, 0.0), component.location(atom, [x]) - origin
        terms = held, held * mean, held * (mean * mean + 1 / (atom[-1] * atom[-1]))
        return tuple(map(jnp.add, sums, terms)), None

    def passed(chosen: Array, below: Array) -> tuple[Array, None]:
        return chosen + (below < threshold), None

    slots = cloud.shares, cloud.atoms, cloud.statistics[0]
    total, below = lax.scan(add, cloud.dust * fresh, slots)
    threshold = uniform * total
    # Unrolled, this loop would be fused into each of its users, and repeated for every slot.
    chosen = lax.scan(passed, jnp.full(total.shape, -1, jnp.int32), below)[0]
    sums = lax.scan(moments, (jnp.zeros_like(total),) * 3, slots, unroll=8)[0]
    return level + log(jnp.maximum(total, 1e-300)), chosen, sums


def _allocate(
    stream: Stream, cloud: Cloud, component: Component, chosen: Array, y: Array, x: Array, refresh: Array
) -> Cloud:
    """Count y to the chosen atoms. Those that had no value draw one, and with `refresh` so do the others."""
    is_chosen = np.arange(len(cloud.shares), dtype=np.int32)[:, None] == chosen
    counts = cloud.statistics[0]
    statistics = tuple(
        jnp.where(is_chosen, jnp.where(counts > 0, old, 0.0) + new, old)
        for old, new in zip(cloud.statistics[::-1], component.statistics(y, [x])[::-1], strict=True)
    )[::-1]
    is_new = jnp.take_along_axis(statistics[0], jnp.maximum(chosen, 0)[None], axis=0, mode="clip")[0] == 1
    each = stream.fork()

    def change(index: Array, atoms: tuple[Array, ...]) -> tuple[Array, ...]:
        own, slot = _pick((component, chosen), index)
        seen = jnp.stack([entry.at[slot, index].get(mode="clip") for entry in statistics], axis=-1)
        axes = jax.tree.map(lambda leaf: 0 if jnp.ndim(leaf) else None, own)
        draw = jax.vmap(lambda part, lane, row: part.draw(each.at(lane), row), (axes, 0, 0), 1)
        *rest, log_variance = draw(own, index, jnp.where(index[:, None] < len(chosen), seen, 0.0))
        values = *rest, jnp.exp(-log_variance / 2)
        return tuple(_put(old, (slot, index), new) for old, new in zip(atoms, values, strict=True))

    atoms = _for_each((chosen >= 0) & (is_new | refresh), change, cloud.atoms)
    return cloud._replace(statistics=statistics, atoms=atoms)


def observe(
    stream: Stream, cloud: Cloud, setting: Setting, integrals: LevyIntegrals | None, row: Row, refresh: Array
) -> tuple[Cloud, Outcome]:
    (y, x, gap, fitted) = row
    component = replace(setting.component, **fitted)
    is_seen = ~jnp.isnan(y)
    y, elapsed = jnp.where(is_seen, y, getattr(component, "origin", 0.0)), setting.decay * gap
    log_fresh = component.log_prior_predictive(y, [x])
    boost = jnp.where(is_seen, (1 + _surprise(cloud, component, log_fresh, y, x)) / 2, 1.0)
    cloud = _fade(cloud, setting.arrivals, elapsed)
    cloud = _arrive(stream, cloud, setting.arrivals, integrals, elapsed, jnp.fmax(boost, 1.0))
    log_density, chosen, moments = _weigh(cloud, component, log_fresh, y, x, stream.uniform(cloud.dust.shape))
    before = jnp.exp(cloud.log_weight)
    total, held, first, second = jnp.stack([jnp.ones_like(before), *moments]) @ before

    log_weight = cloud.log_weight + jnp.where(is_seen, log_density, 0.0)
    top = log_weight.max()
    after = jnp.exp(log_weight - top)
    log_predictive, effective = top + jnp.log(after.sum()), after.sum() ** 2 / (after @ after)
    cloud = _allocate(stream, cloud, component, jnp.where(is_seen, chosen, -1), y, x, refresh)
    outcome = (
        jnp.where(is_seen, log_predictive, 0.0),
        effective,
        1 - held / total,
        first / total,
        second / total,
    )
    return cloud._replace(log_weight=log_weight - log_predictive), Outcome(*outcome)
