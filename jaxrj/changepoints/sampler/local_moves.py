"""The collapsed sampler's local moves. Each replaces a few changes by more, or back, between two that stay.

With the heights integrated out the state is discrete, so no move has a Jacobian. A move says how each side
is proposed from the other; `sweep` does the rest.
"""

import abc
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrj.changepoints.sampler.location_proposal import LocationProposal
from jaxrj.jump.walk import GaussianApproximation

Changes = tuple[Array, ...]


class Tuning(NamedTuple):
    birth: LocationProposal  # where one more change would be accepted
    inclusion: LocationProposal  # by each position's inclusion probability: where changes are
    capped_inclusion: LocationProposal  # by that probability, capped: where changes come and go
    approximation: GaussianApproximation
    schedule: Any  # (sweeps,): the moves of one step, by their index in LOCAL_MOVES, padded with -1


class LocalMove(abc.ABC):
    """One proposal in the window of positions from `low` to `high`, which both directions share. So they do
    `auxiliary`, which like `u` and `v` is uniform on (0, 1)."""

    name: ClassVar[str]
    sizes: ClassVar[tuple[int, int]]  # how many changes the smaller and the larger side have

    def __init__(self, auxiliary: Array, tuning: Tuning, low: Array, high: Array) -> None:
        self.tuning, self.low, self.high = tuning, low, high

    @abc.abstractmethod
    def draw_more(self, few: Changes, u: Array, v: Array) -> Changes: ...

    def draw_few(self, more: Changes, u: Array) -> Changes:
        return ()

    @abc.abstractmethod
    def odds(self, few: Changes, more: Changes) -> Array:
        """q(few | more) / q(more | few). It is infinite or NaN when `more` can't be proposed."""


class Birth(LocalMove):
    """Birth and death of one change."""

    name, sizes = "birth/death", (0, 1)

    def draw_more(self, few: Changes, u: Array, v: Array) -> Changes:
        return (self.tuning.birth.draw(u, self.low, self.high),)

    def odds(self, few: Changes, more: Changes) -> Array:
        return 1 / self.tuning.birth.probability(more[0], self.low, self.high)


class Shift(LocalMove):
    """A new place for one change. The window is cut in three and the change stays in its part, so that
    proposals aren't wasted on the places that its neighbours favour."""

    name, sizes = "shift", (1, 1)

    def __init__(self, auxiliary: Array, tuning: Tuning, low: Array, high: Array) -> None:
        super().__init__(auxiliary, tuning, low, high)
        self.margin = (jnp.where(auxiliary < 0.08, 0.0, 0.06 + 0.2 * auxiliary) * (high - low)).astype(
            jnp.int32
        )

    def _part(self, change: Array) -> tuple[Array, Array]:
        inner_low, inner_high = self.low + self.margin, self.high - self.margin
        left, right = change < inner_low, change > inner_high
        low = jnp.where(left, self.low, jnp.where(right, inner_high + 1, inner_low))
        return low, jnp.where(right, self.high, jnp.where(left, inner_low - 1, inner_high))

    def draw_more(self, few: Changes, u: Array, v: Array) -> Changes:
        return (self.tuning.inclusion.across(u, v, few[0], *self._part(few[0])),)

    def odds(self, few: Changes, more: Changes) -> Array:
        return self.tuning.inclusion.weight(few[0]) / self.tuning.inclusion.weight(more[0])


class _Reaching(LocalMove):
    """A move on two changes at most `reach` from an anchor: 1, 8, 64 or any distance."""

    def __init__(self, auxiliary: Array, tuning: Tuning, low: Array, high: Array) -> None:
        super().__init__(auxiliary, tuning, low, high)
        rung = (4 * auxiliary).astype(jnp.int32)
        self.reach = jnp.where(rung == 3, 2**30, 1 << (3 * rung))


class Pair(_Reaching):
    """Both ends of a short segment at once, where either alone would be refused."""

    name, sizes = "pair", (0, 2)

    def _after(self, first: Array) -> tuple[Array, Array]:
        return first + 1, jnp.minimum(first + self.reach, self.high)

    def draw_more(self, few: Changes, u: Array, v: Array) -> Changes:
        first = self.tuning.capped_inclusion.draw(u, self.low, self.high - 1)
        return first, self.tuning.capped_inclusion.draw(v, *self._after(first))

    def odds(self, few: Changes, more: Changes) -> Array:
        chance = self.tuning.capped_inclusion.probability
        return 1 / (chance(more[0], self.low, self.high - 1) * chance(more[1], *self._after(more[0])))


class Split(_Reaching):
    """One change becomes two on either side of it, as when a step is really a staircase."""

    name, sizes = "split/merge", (1, 2)

    def _sides(self, change: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        low, high = jnp.maximum(change - self.reach, self.low), jnp.minimum(change + self.reach, self.high)
        return (low, change), (change, high)

    def draw_more(self, few: Changes, u: Array, v: Array) -> Changes:
        left, right = self._sides(few[0])
        return self.tuning.capped_inclusion.draw(u, *left), self.tuning.capped_inclusion.draw(v, *right)

    def draw_few(self, more: Changes, u: Array) -> Changes:
        return (self.tuning.inclusion.draw(u, more[0], more[1]),)

    def odds(self, few: Changes, more: Changes) -> Array:
        left, right = self._sides(few[0])
        forward = self.tuning.capped_inclusion.probability(
            more[0], *left
        ) * self.tuning.capped_inclusion.probability(more[1], *right)
        return self.tuning.inclusion.probability(few[0], more[0], more[1]) / forward


LOCAL_MOVES: tuple[type[LocalMove], ...] = (Birth, Shift, Pair, Split)
