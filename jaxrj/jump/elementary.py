"""Double-precision functions that vectorise, for JAX and NumPy arrays alike.

XLA's CPU backend calls the C library once per element for a float64 logarithm, which also stops the rest of
the fused loop from vectorising. Its exponential is an opaque call, across which no load is moved out of the
loop. These use arithmetic alone, and are accurate to about 1e-15, or 1e-13 for the exponential.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxrj.priors import arrays
from jaxrj.priors.arrays import namespace

__all__ = ["exp", "log", "log_gamma", "mean_decay", "namespace"]

_ROOT_HALF = np.float64(math.sqrt(0.5)).view(np.int64)


@jax.custom_jvp
@jax.jit
def _exp(x: ArrayLike) -> Array:
    x = jnp.clip(jnp.asarray(x, jnp.float64), -709.0, 709.9)  # where 2^power is 0 and infinity
    power = lax.round(x * (1 / math.log(2)), lax.RoundingMethod.TO_NEAREST_EVEN)
    r = x - power * math.log(2)
    square = r * r
    even, odd = 1 + square * (1 / 9 + square / 1008), r * (0.5 + square * (1 / 72 + square / 30240))
    scale = lax.bitcast_convert_type(power + (2.0**52 + 1023), jnp.int64) << 52
    # Padé's approximant. It ends in a division, which XLA keeps and doesn't compute again for each use.
    return (even + odd) * lax.bitcast_convert_type(scale, jnp.float64) / (even - odd)


_exp.defjvps(lambda tangent, value, _: tangent * value)


def exp(x: Any) -> Any:
    """exp(x). On the device it needs 64-bit mode."""
    return _exp(x) if isinstance(x, jax.Array) else np.exp(x)


@jax.custom_jvp
@jax.jit
def _log(x: ArrayLike) -> Array:
    x = jnp.asarray(x, jnp.float64)
    bits = lax.bitcast_convert_type(x, jnp.int64)
    power = (bits - _ROOT_HALF) >> 52
    mantissa = lax.bitcast_convert_type(bits - (power << 52), jnp.float64)  # between √½ and √2
    s = (mantissa - 1) / (mantissa + 1)
    series = jnp.full_like(s, 2 / 19)
    for order in range(17, 0, -2):
        series = series * (s * s) + 2 / order
    finite = power.astype(jnp.int32) * math.log(2) + s * series
    return jnp.where(x > 0, jnp.where(x < jnp.inf, finite, x), jnp.where(x == 0, -jnp.inf, jnp.nan))


_log.defjvps(lambda tangent, _, x: tangent / x)


def log(x: Any) -> Any:
    """log(x). On the device it needs 64-bit mode."""
    return _log(x) if isinstance(x, jax.Array) else np.log(x)


def log_gamma(x: Any) -> Any:
    """log Γ(x) for x > 0."""
    return arrays.log_gamma(x, log)


def log_gamma_about(x: Any, mean: Any) -> Any:
    """log Γ(x) - x log(mean) + mean, which is small where x is near the mean however large both are. Computed
    as it is written, it would lose all its digits for counts in the billions (Loader 2000)."""
    xp, (z, steps, tail) = namespace(x, mean), arrays.stirling(x)
    d = (z - mean) / mean
    ratio = xp.where(
        xp.abs(d) < 1e-3, d * (1 - d * (1 / 2 - d * (1 / 3 - d * (1 / 4 - d / 5)))), log(z / mean)
    )
    return z * ratio - (z - mean) + tail - log(xp.sqrt(z) * steps / xp.where(x < 8, mean, 1.0) ** 8)


def mean_decay(x: Any) -> Any:
    """(1 - exp(-x)) / x for x ≥ 0, with its limit at 0."""
    xp, series = namespace(x), 1 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24 - x * (1 / 120 - x * (1 / 720)))))
    return xp.where(x < 0.01, series, (1 - xp.exp(-xp.minimum(x, 40.0))) / xp.maximum(x, 0.01))
