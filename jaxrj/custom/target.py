"""A user's posterior, as a density over ordered lists of unconstrained items."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrj.custom.layout import Layout, Values
from jaxrj.jump.accept import tempered
from jaxrj.jump.padded import in_any_chain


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

    def at(self, inverse_temperature: Array) -> Array:
        return self.log_prior + tempered(inverse_temperature, self.loglikelihood)

    @property
    def posterior(self) -> Any:
        return self.log_prior + self.loglikelihood


@dataclasses.dataclass(frozen=True)
class Target:
    """`widths` are lengths below k_max at which the likelihood gives the same values. It is called at the
    least that holds every chain's items, so that a generous k_max costs little."""

    function: Callable[..., Any]
    item: Layout
    shared: Layout
    k_max: int
    widths: tuple[int, ...] = ()

    def padding(self) -> Any:
        """Typical values for the empty slots. They differ, so that no distance between two is zero."""
        steps = np.arange(1, self.k_max * self.item.size + 1).reshape(self.k_max, -1)
        return (steps * 0.6180339887498949) % 1 - 0.5

    def shared_values(self, shared: Array) -> Values:
        return self.shared.with_fixed(self.shared.constrain(shared))

    def _values(self, position: Position, padding: Any) -> tuple[Array, Array]:
        """No gradient passes through an empty slot."""
        padding = (self.padding() if padding is None else padding)[: len(position.items)]
        items = jnp.where(position.active[:, None], position.items, padding)
        # The barrier keeps the transforms from being fused into the likelihood, and redone for every point.
        return lax.optimization_barrier((self.item.constrain(items), self.shared.constrain(position.shared)))

    def call(self, position: Position, data: Data, values: tuple[Array, Array] | None = None) -> Any:
        """Whatever the user's function returns."""
        items, shared = values or self._values(position, None)
        named = self.item.with_fixed(items), position.active, self.shared.with_fixed(shared)
        return self.function(*named, data.y, data.x)

    def _score(self, position: Position, data: Data, padding: Any = None) -> tuple[Score, Array]:
        values, active = self._values(position, padding), position.active
        loglikelihood = jnp.asarray(self.call(position, data, values), float)
        items = jnp.where(active[:, None], position.items, position.items[:1])
        each = jax.vmap(self.item.log_prior, (0, None))(items, self.shared.with_fixed(values[1]))
        shared = self.shared.log_prior(position.shared, {})
        allowed = (position.k >= 0) & (position.k <= self.k_max)
        count = jnp.where(allowed, data.log_count[jnp.clip(position.k, 0, self.k_max)], -jnp.inf)
        plausible = (
            (count > -jnp.inf)
            & jnp.all(~active | (each > -15 - 3 * self.item.size) & self.item.is_moderate(values[0]))
            & (shared > -15 - 3 * self.shared.size)
            & self.shared.is_moderate(values[1])
        )
        log_prior, valid = count + jnp.sum(each, where=active) + shared, loglikelihood < jnp.inf
        return Score(log_prior, jnp.where(valid, loglikelihood, -jnp.inf)), plausible & ~valid

    def _narrowed(self, needed: Array, evaluate: Callable[[int], Any]) -> Any:
        if not self.widths:
            return evaluate(self.k_max)
        branches = [functools.partial(evaluate, width) for width in (*self.widths, self.k_max)]
        return lax.switch(jnp.sum(in_any_chain(needed > np.array(self.widths))), branches)

    def score(
        self, position: Position, data: Data, padding: Any = None, least: Any = 0
    ) -> tuple[Score, Array]:
        """Also whether the likelihood is at fault: NaN or +inf where the prior is not negligible. Elsewhere
        such a value is taken for overflow, and counts as zero likelihood."""
        return self._narrowed(
            jnp.maximum(position.k, least),
            lambda width: self._score(position._replace(items=position.items[:width]), data, padding),
        )

    def value_and_gradient(
        self, position: Position, data: Data, inverse_temperature: Array
    ) -> tuple[Array, Position]:
        def logdensity(items: Array, shared: Array) -> Array:
            return self._score(Position(items, position.k, shared), data)[0].at(inverse_temperature)

        def evaluate(width: int) -> tuple[Array, Position]:
            value, (items, shared) = jax.value_and_grad(logdensity, (0, 1))(
                position.items[:width], position.shared
            )
            return value, Position(jnp.pad(items, ((0, self.k_max - width), (0, 0))), position.k, shared)

        return self._narrowed(position.k, evaluate)
