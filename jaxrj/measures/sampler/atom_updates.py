"""Moves of one atom at a time: birth, death, and changes of its jump, its place and its component.

An update marks one atom, or with even odds none, and takes it out of the sums. Each move then leaves the law
of (atoms, mark) invariant and costs one pass over the observations that its candidate reaches.
So a birth or a death fills or empties the mark, where `jump.birth_death` would shift a whole list.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrj.jump import lists, padded
from jaxrj.jump.accept import decide, tempered
from jaxrj.jump.stream import Stream
from jaxrj.measures.sampler.sums import KernelMixture, ObservationSums
from jaxrj.measures.sampler.target import State, Tuning, each, row, with_row

NAMES = ("birth", "death", "jump", "place", "atom")
_BIRTH, _DEATH, _JUMP, _PLACE, _ATOM = range(5)
_SCHEDULE = np.array([_BIRTH, _JUMP, _PLACE, _ATOM, _BIRTH], np.int32)  # a birth means a death if marked
_ANCHORS = 4  # the most observations that a proposed component is fitted to


class Mark(NamedTuple):
    atom: Array
    present: Array
    gain: Array  # in log likelihood, over the other atoms


def noise(stream: Stream, shape: tuple[int, ...] = ()) -> Array:
    """Symmetric, of variance about 1, and cheap."""
    u = stream.uniform(shape)
    return 1.6 * (u - 0.5) / jnp.sqrt(jnp.sqrt(u * (1 - u)))


def counted(kinds: int, kind: Array, accepted: Array) -> Array:
    """What one proposal adds to a table of (accepted, proposed) for each kind of move."""
    return (jnp.arange(kinds) == kind)[:, None] & jnp.stack([accepted, True])[None, :]


def _anchor_points(stream: Stream, mixture: KernelMixture, place: Array) -> tuple[Array, list[Array], Array]:
    """A few observations near a place, which depend on no atom's component: y, x, and which of them count."""
    target, process = mixture.target, mixture.process
    offset = noise(stream) / process.rates[0] / 2
    centre = process.nearest(place)[0] + (2 * jnp.abs(offset) if process.kernel.one_sided else offset)
    spread = jnp.exp(-2 * stream.uniform()) / process.rates[0]
    first, last = target.index_near(centre - spread), target.index_near(centre + spread, later=1)
    index = first + (stream.uniform((_ANCHORS,)) * (last - first)).astype(jnp.int32)
    y, *x = (padded.take(array.reshape(-1), index) for array in (target.y, *target.x))
    counts = jnp.arange(_ANCHORS) < stream.below(_ANCHORS + 1)
    if len(x) > 1:
        counts &= process.log_kernel(x, process.nearest(place)) > -2
    return y, x, counts


def _fresh(stream: Stream, mixture: KernelMixture, place: Array, old: Array) -> tuple[Array, Array, Array]:
    """A component drawn given anchor points, and the log of prior over proposal for it and the old one."""
    component = mixture.component
    if not component.diffuse:
        return component.draw(stream, component.no_statistics(len(place))), jnp.float64(0), jnp.float64(0)
    y, x, counts = _anchor_points(stream, mixture, place)
    statistics = jnp.where(counts[None, :], jnp.stack(component.statistics(y, x)), 0.0).sum(axis=1)
    new, evidence = component.draw(stream, statistics), component.log_evidence(statistics)
    fits = [jnp.where(counts, component.log_density(own, y, x), 0.0).sum() for own in (new, old)]
    return new, evidence - fits[0], evidence - fits[1]


def birth_odds(mixture: KernelMixture, log_jump: Array, others: Array) -> Array:
    """The log of the intensity of (τ, J) over its proposal density, and over the ways to mark the atom."""
    process = mixture.process
    share = process.mass * process.volume(process.reach(log_jump)) / (others + 1)
    return process.jumps.log_tail(process.row, process.cutoff) + jnp.log(share)


def jump_odds(mixture: KernelMixture, new: Array, old: Array) -> Array:
    jumps, form = mixture.process.jumps, mixture.process.row
    return jumps.log_density(form, new) - jumps.log_density(form, old)


def _propose(
    stream: Stream, mixture: KernelMixture, tuning: Tuning, kind: Array, atom: Array, others: Array
) -> tuple[Array, Array]:
    """A candidate, and Green's ratio without the likelihood."""
    process, component = mixture.process, mixture.component
    place, log_jump, own = mixture.target.fields(atom)
    rates, size = jnp.stack(process.rates), jnp.exp(-tuning.fineness * stream.uniform())
    for_site, for_own = stream.fork(), stream.fork()

    def born() -> tuple[Array, Array, Array]:
        tail = process.jumps.log_tail(process.row, process.cutoff) + jnp.log(for_site.uniform())
        new = process.jumps.invert_tail(process.row, tail)
        where = jnp.stack(process.scatter(for_site.uniform(place.shape), process.reach(new)))
        return where, new, birth_odds(mixture, new, others)

    def dying() -> tuple[Array, Array, Array]:
        return place, log_jump, -birth_odds(mixture, log_jump, others)

    def shifted() -> tuple[Array, Array, Array]:
        """A new jump; or a new place, mostly with the jump that keeps the weight at a point nearby."""
        step = jnp.where(kind == _PLACE, tuning.strides[1] * size * noise(for_site, place.shape) / rates, 0.0)
        offset = noise(for_site, place.shape) / rates
        pivot = process.nearest(
            place + step / 2 + (2 * jnp.abs(offset) if process.kernel.one_sided else offset)
        )
        kept = process.log_kernel(pivot, place) - process.log_kernel(pivot, place + step)
        kept = jnp.where(jnp.isfinite(kept) & (for_site.uniform() < 0.7), kept, 0.0)
        new = log_jump + jnp.where(kind == _JUMP, tuning.strides[0] * size * noise(for_site), kept)
        return place + step, new, jump_odds(mixture, new, log_jump)

    def staying() -> tuple[Array, Array, Array]:
        return place, log_jump, jnp.float64(0)

    where, new_jump, odds = lax.switch(kind - (kind >= _PLACE), [born, dying, shifted, staying])

    def drawn() -> tuple[Array, Array]:
        new, forward, backward = _fresh(for_own, mixture, where, own)
        return new, jnp.where(kind == _DEATH, 0.0, forward) - jnp.where(kind == _BIRTH, 0.0, backward)

    def nudged() -> tuple[Array, Array]:
        new = component.nudge(own, tuning.strides[2] * size * noise(for_own, own.shape))
        return new, component.log_base(new) - component.log_base(own)

    draws = (kind == _BIRTH) | ((kind == _DEATH) & component.diffuse)
    how = jnp.where(kind == _ATOM, stream.below(2) + 1, draws.astype(jnp.int32))
    new_own, own_odds = lax.switch(how, [lambda: (own, jnp.float64(0)), drawn, nudged])
    return jnp.concatenate([where, new_jump[None], new_own]), odds + own_odds


def update_atoms(
    stream: Stream,
    mixture: KernelMixture,
    tuning: Tuning,
    state: State,
    sums: ObservationSums,
    inverse_temperature: Array,
) -> tuple[State, ObservationSums, Array, Array]:
    """As many updates as the parameters call for: a number that followed the atoms' would bias it.
    Returns the state, its sums, the table of `counted` moves, and whether the array overflowed."""
    process, streams, capacity = mixture.process, stream.fork(), len(state.atoms)

    def update(number: Array, live: Array, carry: Any) -> Any:
        atoms, count, (sums, peaks), total, tally, overflow = carry
        stream = streams.at(number)
        marked, index = stream.uniform() < 0.5, stream.below(jnp.maximum(count, 1))
        live &= ~marked | (count > 0)
        marked &= live
        # Read in a loop of its own, since XLA would otherwise copy all the atoms to read two later.
        slot = jnp.where(marked, index, count)
        rows = slot, jnp.maximum(count - 1, 0)
        blank = [jnp.zeros(atoms.shape[1])] * 2
        atom, last = each(0, 1 + (count < 0), lambda *_: [row(atoms, at) for at in rows], blank)
        others = count - marked
        sums, peaks, gain = mixture.remove(sums, peaks, atoms, count, slot, atom, marked)
        moves = stream.fork()

        def move(turn: Array, going: Array, carry: tuple[Mark, Array]) -> tuple[Mark, Array]:
            (mark, tally), stream = carry, moves.at(turn)
            kind = padded.take(jnp.asarray(_SCHEDULE), turn)
            going &= mark.present | (kind == _BIRTH)
            kind = jnp.where(mark.present & (kind == _BIRTH), _DEATH, kind)

            def attempt() -> tuple[Mark, Array]:
                candidate, odds = _propose(stream, mixture, tuning, kind, mark.atom, others)
                allowed = process.peak(*mixture.target.fields(candidate)[:2]) > process.cutoff
                gain = mixture.gain(sums, candidate, allowed & (kind != _DEATH))
                log_ratio = odds + tempered(inverse_temperature, gain - mark.gain)
                accepted = decide(stream.uniform(), log_ratio).is_accepted & allowed
                new = lists.where(accepted, Mark(candidate, kind != _DEATH, gain), mark)
                return new, tally + counted(len(NAMES), kind, accepted)

            return lax.cond(going, attempt, lambda: carry)

        mark, tally = each(0, live * jnp.int32(len(_SCHEDULE)), move, (Mark(atom, marked, gain), tally))
        stays = mark.present & (others < capacity)
        atoms = with_row(atoms, slot, jnp.where(stays, mark.atom, jnp.where(marked, last, atom)))
        sums, total = mixture.add(sums, mark.atom, stays), total + mark.gain - gain
        return atoms, others + stays, (sums, peaks), total, tally, overflow | (mark.present & ~stays)

    wanted = tuning.atom_updates + jnp.minimum(process.expected(process.cutoff), 4 * tuning.atom_updates)
    updates = jnp.ceil(wanted / tuning.rounds).astype(jnp.int32)
    peaks = jax.tree.map(jnp.zeros_like, sums)
    start = (
        state.atoms,
        state.count,
        (sums, peaks),
        state.loglikelihood,
        jnp.zeros((len(NAMES), 2), jnp.int32),
        False,
    )
    atoms, count, (sums, _), total, tally, overflow = each(0, updates, update, start)
    return state._replace(atoms=atoms, count=count, loglikelihood=total), sums, tally, jnp.asarray(overflow)
