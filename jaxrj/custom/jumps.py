"""Moves that change k, with proposals learnt during warm-up.

A new item goes to a uniformly drawn place in the list, so the ratios hold even for a likelihood that reads
the order. Each move's `log_ratio` leaves out the target's own ratio.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrj.custom.layout import Layout
from jaxrj.custom.target import Position
from jaxrj.jump import padded
from jaxrj.jump.accept import Proposal
from jaxrj.jump.elementary import log
from jaxrj.jump.mixture import StudentMixture, choose
from jaxrj.jump.stream import Stream


def _edit(array: Array, grows: Array, place: Array, new: Array, dropped: Array) -> Array:
    return jnp.where(grows, padded.insert(array, place, new), padded.remove(array, dropped, 0.0))


class Births(NamedTuple):
    """Birth and death, as the jumps of a process in which each happens at a rate.

    An item's death rate is low where items are always needed, and its birth rate is that times the
    posterior's intensity. So few likelihoods are spent on removing what the data demand, or on adding it
    twice.
    """

    intensity: StudentMixture  # its weights sum to about the mean of k
    death_rate: Any  # of each component

    def death_rate_of(self, items: Array) -> Array:
        return jnp.sum(self.intensity.weigh(items)[1] * self.death_rate, axis=-1)

    def propose(self, stream: Stream, position: Position, death_rates: Array) -> tuple[Proposal, Array]:
        """`death_rates` are those of the current items. Also returns the candidate's."""
        births = jnp.exp(self.intensity.log_weight) * self.death_rate
        deaths = jnp.where(position.active, death_rates, 0.0)
        total = births.sum() + deaths.sum()
        grows = stream.uniform() * total < births.sum()
        slot, place = choose(stream.uniform(), deaths), stream.below(position.k + 1)
        born = self.intensity.draw(stream, choose(stream.uniform(), births))
        item = jnp.where(grows, born, position.items[slot])
        log_intensity, shares = self.intensity.weigh(item)
        death_rate, sign = jnp.sum(shares * self.death_rate), jnp.where(grows, 1, -1).astype(jnp.int32)
        gain = log((position.k + grows).astype(float)) - log_intensity
        log_ratio = sign * gain + log(total / (total + sign * death_rate))
        candidate = Position(
            _edit(position.items, grows, place, item, slot), position.k + sign, position.shared
        )
        return Proposal(candidate, log_ratio), _edit(death_rates, grows, place, death_rate, slot)


class Splits(NamedTuple):
    """Split and merge. A pair is its merged item and a *gap*: the second item less the first.

    If the likelihood adds up one coordinate, the *mass*, then a split shares that out and keeps the
    mass-weighted mean of the others. The gap's entry for the mass is then the first item's share, less ½.
    """

    gaps: StudentMixture
    reach: Any  # the typical gap between items that can merge
    is_mass: Any  # true for at most one coordinate

    def _closeness(self, position: Position) -> Array:
        """The weight of each ordered pair as the one to merge."""
        scaled = jnp.where(self.is_mass, 0.0, position.items / self.reach)
        distance = jnp.sum((scaled.T[:, :, None] - scaled.T[:, None, :]) ** 2, axis=0)
        pairs = position.active[:, None] & position.active[None, :] & ~jnp.eye(len(scaled), dtype=bool)
        return jnp.where(pairs, 1 / (1 + distance / scaled.shape[1]) ** 2, 0.0)

    def _mass(self, values: Array) -> Array:
        return jnp.sum(jnp.where(self.is_mass, values, 0.0), axis=-1)

    def _with_mass(self, layout: Layout, items: Array, mass: Array) -> Array:
        return jnp.where(
            self.is_mass, layout.unconstrain(jnp.broadcast_to(mass[..., None], items.shape)), items
        )

    def split(self, layout: Layout, item: Array, gap: Array) -> Array:
        shares = 0.5 + jnp.array([1.0, -1.0]) * self._mass(gap)
        pair = item + jnp.stack([-shares[1], shares[0]])[:, None] * gap
        return self._with_mass(layout, pair, shares * self._mass(layout.constrain(item)))

    def merge(self, layout: Layout, pair: Array) -> tuple[Array, Array]:
        masses = self._mass(layout.constrain(pair))
        share = jnp.where(self.is_mass.any(), masses[0] / masses.sum(), 0.5)
        item = self._with_mass(layout, share * pair[0] + (1 - share) * pair[1], masses.sum())
        return item, jnp.where(self.is_mass, share - 0.5, pair[1] - pair[0])

    def _log_jacobian(self, layout: Layout, item: Array, pair: Array) -> Array:
        slopes = layout.log_slope(jnp.concatenate([item[None], pair]))
        return self._mass(log(jnp.abs(layout.constrain(item))) + slopes[0] - slopes[1] - slopes[2])

    def propose(
        self, stream: Stream, layout: Layout, position: Position, grows: Array
    ) -> tuple[Proposal, Array, Array]:
        """Also returns the gap, and the slots of the pair."""
        items, k = position.items, position.k
        closeness = self._closeness(position)
        first = choose(stream.uniform(), closeness.sum(axis=1))
        second = choose(stream.uniform(), closeness[first])
        old_pair = jnp.stack([items[first], items[second]])
        merged, old_gap = self.merge(layout, old_pair)

        parent, place = stream.below(jnp.maximum(k, 1)), stream.below(k + 1)
        new_gap = self.gaps.draw(stream, choose(stream.uniform(), jnp.exp(self.gaps.log_weight)))
        new_pair = self.split(layout, items[parent], new_gap)

        item, pair, gap, slots = jax.tree.map(
            lambda splitting, merging: jnp.where(grows, splitting, merging),
            (items[parent], new_pair, new_gap, jnp.stack([parent + (place <= parent), place])),
            (merged, old_pair, old_gap, jnp.stack([first, second])),
        )
        changed = padded.put(items, jnp.where(grows, parent, first), jnp.where(grows, pair[0], item))
        sign = jnp.where(grows, 1, -1).astype(jnp.int32)
        candidate = Position(_edit(changed, grows, place, pair[1], second), k + sign, position.shared)
        closeness = jnp.where(grows, self._closeness(candidate), closeness)
        few = jnp.minimum(k, candidate.k)
        choice = few * (few + 1) * closeness[slots[0], slots[1]] / closeness.sum()
        log_gap = self.gaps.weigh(gap)[0] - log(jnp.exp(self.gaps.log_weight).sum())
        gain = log(choice) + self._log_jacobian(layout, item, pair) - log_gap
        return Proposal(candidate, jnp.where(few > 0, sign * gain, -jnp.inf)), gap, slots
