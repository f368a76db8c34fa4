"""The proposals of the moves that change k, learnt during warm-up. Log ratios leave out the target's own."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrj.custom.layout import Layout
from jaxrj.custom.target import Position
from jaxrj.jump import birth_death, split_merge
from jaxrj.jump.accept import Proposal
from jaxrj.jump.elementary import log
from jaxrj.jump.lists import Padded, where
from jaxrj.jump.mixture import StudentMixture, choose
from jaxrj.jump.stream import Stream


class Births(NamedTuple):
    """An item's death rate is low where items are always needed, and its birth rate is that times the
    posterior's intensity. So few likelihoods are spent on removing what the data demand, or on adding it
    twice."""

    intensity: StudentMixture  # its weights sum to about the mean of k
    death_rate: Any  # of each component

    def death_rate_of(self, items: Array) -> Array:
        return jnp.sum(self.intensity.weigh(items)[1] * self.death_rate, axis=-1)

    def propose(self, stream: Stream, position: Position, death_rates: Array) -> tuple[Proposal, Array]:
        """`death_rates` are those of the current items. Also returns the candidate's."""
        births, uniforms = jnp.exp(self.intensity.log_weight) * self.death_rate, stream.uniform((3,))

        def weigh(item: Array) -> tuple[Array, Array]:
            log_intensity, shares = self.intensity.weigh(item)
            death_rate = jnp.sum(shares * self.death_rate)
            return log_intensity + log(death_rate / births.sum()), death_rate

        born = self.intensity.draw(stream, choose(stream.uniform(), births))
        candidate, log_ratio, death_rates = birth_death.propose(
            uniforms, Padded(position.items, position.k), born, lambda k: births.sum(), death_rates, weigh
        )
        return Proposal(Position(*candidate, position.shared), log_ratio), death_rates


class Splits(NamedTuple):
    """The gap of a pair is the second item less the first.

    If the likelihood adds up one coordinate, the *mass*, then a split shares that out and keeps the
    mass-weighted mean of the others. The gap's entry for the mass is then the first item's share, less ½.
    """

    gaps: StudentMixture
    reach: Any  # the typical gap between items that can merge
    is_mass: Any  # true for at most one coordinate

    def _closeness(self, items: Padded) -> Array:
        """The weight of each ordered pair as the one to merge."""
        scaled = jnp.where(self.is_mass, 0.0, items.values / self.reach)
        distance = jnp.sum((scaled.T[:, :, None] - scaled.T[:, None, :]) ** 2, axis=0)
        pairs = items.active[:, None] & items.active[None, :] & ~jnp.eye(len(scaled), dtype=bool)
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

    def _log_odds(self, layout: Layout, made: split_merge.Split) -> Array:
        closeness, k = self._closeness(made.longer), made.longer.k
        preference = (k - 1) * k * closeness[*made.pair_slots] / closeness.sum()
        slopes = layout.log_slope(jnp.concatenate([made.item[None], made.pair]))
        log_jacobians = log(jnp.abs(layout.constrain(made.item))) + slopes[0] - slopes[1] - slopes[2]
        log_gap = self.gaps.weigh(made.gap)[0] - log(jnp.exp(self.gaps.log_weight).sum())
        return log(preference) + self._mass(log_jacobians) - log_gap

    def propose(
        self, stream: Stream, layout: Layout, position: Position, grows: Array
    ) -> tuple[Proposal, split_merge.Split]:
        items = Padded(position.items, position.k)
        closeness = self._closeness(items)
        first = choose(stream.uniform(), closeness.sum(axis=1))
        second = choose(stream.uniform(), closeness[first])
        splitting = stream.below(jnp.maximum(items.k, 1)), stream.below(items.k + 1)
        slots = jnp.stack(where(grows, splitting, (first - (second < first), second)))
        gap = self.gaps.draw(stream, choose(stream.uniform(), jnp.exp(self.gaps.log_weight)))
        maps = partial(self.split, layout), partial(self.merge, layout), partial(self._log_odds, layout)
        candidate, log_ratio, made = split_merge.propose(items, grows, slots, gap, *maps)
        return Proposal(Position(*candidate, position.shared), log_ratio), made
