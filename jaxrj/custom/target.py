"""A user's posterior, as a density over ordered lists of unconstrained items."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrj.custom.layout import Layout, Values
from jaxrj.jump.accept import tempered


class Position(NamedTuple):
    items: Any  # (k_max, d); the first k count
    k: Any
    shared: Any

    @property
    def active(self) -> Array:
        return jnp.arange(self.items.shape[0]) < self.k


class Data(NamedTuple):
    y: Any
    x: Any
    log_count: Any  # the prior on k, from 0 to k_max


class Score(NamedTuple):
    log_prior: Any
    loglikelihood: Any

    def at(self, heat: Array) -> Array:
        return self.log_prior + tempered(heat, self.loglikelihood)


@dataclasses.dataclass(frozen=True)
class Target:
    function: Callable[..., Any]
    item: Layout
    shared: Layout
    k_max: int

    def padding(self) -> Any:
        """Typical values for the empty slots. They differ, so that no distance between two is zero."""
        steps = np.arange(1, self.k_max * self.item.size + 1).reshape(self.k_max, -1)
        return (steps * 0.6180339887498949) % 1 - 0.5

    def arguments(self, position: Position, padding: Any = None) -> tuple[Values, Array, Values]:
        """What the user's function takes. No gradient passes through an empty slot."""
        items = jnp.where(
            position.active[:, None], position.items, self.padding() if padding is None else padding
        )
        # The barrier keeps the transforms from being fused into the likelihood, and redone for every point.
        values, shared = lax.optimization_barrier(
            (self.item.constrain(items), self.shared.constrain(position.shared))
        )
        return self.item.with_fixed(values), position.active, self.shared.with_fixed(shared)

    def loglikelihood(self, position: Position, data: Data, padding: Any = None) -> Array:
        return jnp.asarray(self.function(*self.arguments(position, padding), data.y, data.x), float)

    def _log_priors(self, position: Position) -> tuple[Array, Array]:
        shared = self.shared.with_fixed(self.shared.constrain(position.shared))
        items = jnp.where(position.active[:, None], position.items, position.items[:1])
        each = jax.vmap(lambda item: self.item.log_prior(item, shared))(items)
        return jnp.where(position.active, each, 0.0), self.shared.log_prior(position.shared, {})

    def score(self, position: Position, data: Data, padding: Any = None) -> tuple[Score, Array]:
        """Also whether the likelihood is at fault: NaN or +inf where the prior is not negligible. Elsewhere
        such a value is taken for overflow, and counts as zero likelihood."""
        items, shared = self._log_priors(position)
        allowed = (position.k >= 0) & (position.k <= self.k_max)
        count = jnp.where(allowed, data.log_count[jnp.clip(position.k, 0, self.k_max)], -jnp.inf)
        loglikelihood = self.loglikelihood(position, data, padding)
        likely = (items > -15 - 3 * self.item.size) & self.item.is_moderate(
            self.item.constrain(position.items)
        )
        plausible = (
            (count > -jnp.inf)
            & jnp.all(likely | ~position.active)
            & (shared > -15 - 3 * self.shared.size)
            & self.shared.is_moderate(self.shared.constrain(position.shared))
        )
        valid = loglikelihood < jnp.inf
        return Score(
            count + items.sum() + shared, jnp.where(valid, loglikelihood, -jnp.inf)
        ), plausible & ~valid
