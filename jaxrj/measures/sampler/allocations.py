"""The Gibbs step: allocate the observations, update the component's parameters with the atoms' components
integrated out, then draw those components."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxrj.jump import walk
from jaxrj.jump.stream import Stream
from jaxrj.measures.sampler.sums import KernelMixture, ObservationSums
from jaxrj.measures.sampler.target import TILE, State, Tuning, each, row, with_row

_UPDATES = 12  # of the component's parameters


def _allocate(
    stream: Stream, mixture: KernelMixture, state: State, sums: ObservationSums
) -> tuple[Array, Array]:
    """Each atom's statistics, and which observations fell to the dust. An observation takes the atom whose
    term carries a running total past a uniform share of its numerator."""
    index = jnp.arange(sums.numerator.size, dtype=jnp.int32).reshape(sums.numerator.shape)
    shares = stream.fork().uniforms_at(index, 1)[0] * sums.numerator
    size = len(mixture.component.no_statistics(len(mixture.target.x)))

    def claim(slot: Array, live: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (left, table), atom = carry, row(state.atoms, slot)

        def step(tile: Array, live: Array, carry: Any) -> Any:
            left, before, totals = carry
            after = before - mixture.terms(atom, tile, live).numerator
            own, terms = (
                (before >= 0) & (after < 0),
                mixture.component.statistics(*mixture.target.points(tile)),
            )
            totals = [total + jnp.where(own, term, 0.0) for total, term in zip(totals, terms, strict=True)]
            left = with_row(left, tile, after)
            return left, row(left, tile + 1), totals

        first, last = mixture.tiles(atom, live)
        left, _, totals = each(first, last, step, (left, row(left, first), [jnp.zeros(TILE)] * size))
        return left, with_row(table, slot, jnp.stack(totals).sum(axis=1))

    left, table = each(0, state.count, claim, (shares, jnp.zeros((len(state.atoms), size))))
    return table, (left >= 0) & (index < mixture.target.n)


def _log_posterior(
    mixture: KernelMixture, table: Array, count: Array, dusty: Array, counts: Array, free: Array
) -> Array:
    component = mixture.target.component.at(free)

    def atom(slot: Array, live: Array, total: Array) -> Array:
        statistics = row(table, slot)
        return total + lax.cond(live & (statistics[0] > 0), component.log_evidence, lambda _: 0.0, statistics)

    def dust(tile: Array, live: Array, total: Array) -> Array:
        def some() -> Array:
            return jnp.where(
                row(dusty, tile), component.log_prior_predictive(*mixture.target.points(tile)), 0.0
            ).sum()

        return total + lax.cond(live & (row(counts, tile) > 0), some, lambda: 0.0)

    total = each(0, count, atom, mixture.target.component.log_prior(free))
    total = each(0, mixture.target.used, dust, total)
    return jnp.where(jnp.isfinite(total), total, -jnp.inf)


def update_components(
    stream: Stream, mixture: KernelMixture, tuning: Tuning, state: State, sums: ObservationSums, learns: Array
) -> State:
    """Reversible for the untempered posterior. The component's parameters move only if it `learns`."""
    target = mixture.target
    table, dusty = _allocate(stream, mixture, state, sums)
    counts, own = dusty.sum(axis=1, dtype=jnp.int32), target.split(state.free)[2]
    draws = stream.fork()
    if len(own):
        logdensity_fn = functools.partial(_log_posterior, mixture, table, state.count, dusty, counts)
        own = walk.wander(stream, own, logdensity_fn, tuning.component, jnp.where(learns, _UPDATES, -1))
    component, site = target.component.at(own), len(target.x) + 1

    def draw(slot: Array, live: Array, atoms: Array) -> Array:
        new = jnp.append(row(state.atoms, slot)[:site], component.draw(draws.at(slot), row(table, slot)))
        return with_row(atoms, slot, jnp.where(live, new, row(atoms, slot)))

    occupied, peaks = table[:, 0] > 0, mixture.process.peak(*target.fields(state.atoms.T)[:2])
    needed = (peaks >= jnp.where(occupied, peaks, jnp.inf).min()) & (jnp.arange(len(peaks)) < state.count)
    return state._replace(
        atoms=each(0, state.count, draw, state.atoms),
        free=jnp.concatenate([state.free[: target.sizes[1]], own]),
        occupied=occupied.sum(dtype=jnp.int32) + counts.sum(dtype=jnp.int32),
        needed=needed.sum(dtype=jnp.int32),
    )
