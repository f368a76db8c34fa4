"""One view of the priors that a model may name: jaxrj's own, and objects with `log_prob` and `sample`."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxrj.priors import Prior
from jaxrj.priors.arrays import namespace


def is_prior(value: Any) -> bool:
    own = hasattr(value, "log_prob") and hasattr(value, "sample")
    return not isinstance(value, type) and (own or isinstance(value, Prior))


def is_built_in(value: Any) -> bool:
    return isinstance(value, Prior) and type(value).__module__.startswith("jaxrj")


def support(prior: Any) -> tuple[float, float]:
    """Bounds that hold whatever the shared parameters are: one that is being traced counts as none."""
    given = getattr(prior, "support", None)
    if not isinstance(given, tuple | list):  # NumPyro's constraints name their bounds
        given = getattr(given, "base_constraint", given)
        given = getattr(given, "lower_bound", -math.inf), getattr(given, "upper_bound", math.inf)
    low, high = (
        none if isinstance(bound, jax.core.Tracer) else float(widest(np.asarray(bound)))
        for bound, none, widest in zip(given, (-math.inf, math.inf), (np.min, np.max), strict=True)
    )
    return low, high


def value_shape(name: str, prior: Any) -> tuple[int, ...]:
    if isinstance(prior, Prior):
        return ()
    drawn = jax.eval_shape(prior.sample, jax.random.key(0))
    kind = type(getattr(prior, "support", None)).__name__.lower()
    if not jnp.issubdtype(drawn.dtype, jnp.floating) or any(
        word in kind for word in ("simplex", "corr", "definite", "cholesky", "sphere", "zerosum", "ordered")
    ):
        raise ValueError(
            f"The prior of {name} must be continuous, with each entry free to vary on an interval. "
            "Give a prior to such numbers, and transform them in the likelihood."
        )
    return drawn.shape


def draw(rng: np.random.Generator, prior: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    if isinstance(prior, Prior):
        return np.asarray(prior.sample(rng, shape))
    drawn = np.asarray(
        jax.vmap(prior.sample)(jax.random.split(jax.random.key(rng.integers(2**31)), math.prod(shape)))
    )
    return drawn.reshape(shape + drawn.shape[1:])


def logdensity(prior: Any, value: Array) -> Array:
    """Of one value, and -inf outside the support."""
    if isinstance(prior, Prior):
        free, slope = jax.jvp(prior.unconstrain, (value,), (jnp.ones_like(value),))
        total = jnp.sum(prior.free_logdensity(free) + jnp.log(jnp.abs(slope)))
    else:
        total, inside = jnp.sum(prior.log_prob(value)), getattr(prior, "support", None)
        if isinstance(inside, tuple | list):
            total = jnp.where(jnp.all((inside[0] < value) & (value < inside[1])), total, -jnp.inf)
        elif callable(inside):
            total = jnp.where(jnp.all(inside(value)), total, -jnp.inf)
    return jnp.where(jnp.isnan(total), -jnp.inf, total)


@dataclasses.dataclass(frozen=True)
class Interval:
    """A map from the real line onto an interval, for priors that bring none, or whose own would move."""

    support: tuple[float, float]

    def constrain(self, free: Any) -> Any:
        (low, high), xp = self.support, namespace(free)
        if math.isinf(low):
            return free if math.isinf(high) else high - xp.exp(-free)
        return low + (xp.exp(free) if math.isinf(high) else (high - low) / (1 + xp.exp(-free)))

    def unconstrain(self, value: Any) -> Any:
        (low, high), xp = self.support, namespace(value)
        if math.isinf(low) and math.isinf(high):
            return value
        return (0 if math.isinf(low) else xp.log(value - low)) - (
            0 if math.isinf(high) else xp.log(high - value)
        )
