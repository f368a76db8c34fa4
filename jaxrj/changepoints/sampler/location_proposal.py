"""Informed proposals for a location: a distribution on positions, restricted to any window in constant time.

Each position's weight is a whole number of units, at least one, so the probabilities are exact and no
configuration is out of reach.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxrj.jump.padded import aligned_zeros, take
from jaxrj.run.inputs import bucket


def _units(n: int) -> int:
    """Of weight in all. Each position has one at least, so more makes a truer proposal and a larger table."""
    return max(8 * bucket(n, 1), min(32 * bucket(n, 1), 2**17))


class LocationProposal(NamedTuple):
    before: Any  # (size + 1,): the total weight of earlier positions
    owner: Any  # the position that owns each unit of weight

    @classmethod
    def of(cls, weights: NDArray[Any], size: int, even: float = 0.0) -> "LocationProposal":
        """Close to `weights`, but for the share that is spread `even`ly."""
        n = len(weights)
        spare = _units(n) - n
        shares = np.cumsum(weights / (weights.sum() or 1.0) * (1 - even) + even / n)
        before = np.zeros(size + 1, np.int32)
        before[1 : n + 1] = np.arange(1, n + 1) + np.minimum(shares * spare, spare).astype(np.int32)
        owner = aligned_zeros((_units(size),), np.int32)
        owner[: before[n]] = np.repeat(np.arange(n, dtype=np.int32), np.diff(before[: n + 1]))
        return cls(before, owner)

    def _count(self, low: Array, high: Array) -> Array:
        return take(self.before, high + 1) - take(self.before, low)

    def weight(self, position: Array) -> Array:
        return self._count(position, position).astype(float)

    def draw(self, uniform: Array, low: Array, high: Array) -> Array:
        """A position from `low` to `high` inclusive; an arbitrary one if there is none."""
        return take(self.owner, take(self.before, low) + (uniform * self._count(low, high)).astype(jnp.int32))

    def across(self, u: Array, v: Array, position: Array, low: Array, high: Array) -> Array:
        """A position from `low` to `high` that tends to lie opposite `position`, with the
        window's weights in a ring. The turn is symmetric, so the odds are those of `draw`; but successive
        draws are negatively correlated, which about halves the variance of a change's probability."""
        first, count, side = take(self.before, low), self._count(low, high), 2 * v - 1
        turn = 0.5 + 0.5 * side * (0.58 + 0.42 * side**8)
        unit = take(self.before, position) - first + u * self.weight(position) + turn * count
        return take(self.owner, first + jnp.where(unit < count, unit, unit - count).astype(jnp.int32))

    def probability(self, position: Array, low: Array, high: Array) -> Array:
        """Of drawing `position`: 0 outside the window."""
        share = self.weight(position) / self._count(low, high)
        return jnp.where((low <= position) & (position <= high), share, 0.0)
