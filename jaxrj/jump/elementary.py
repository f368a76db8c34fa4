"""Double-precision functions that vectorise.

XLA's CPU backend calls the C library once per element for a float64 logarithm, which also stops the rest of
the fused loop from vectorising. These use arithmetic alone, and are accurate to about 1e-15.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

_ROOT_HALF = np.float64(math.sqrt(0.5)).view(np.int64)


@jax.custom_jvp
@jax.jit
def log(x: ArrayLike) -> Array:
    """log(x). It needs 64-bit mode."""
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


log.defjvps(lambda tangent, _, x: tangent / x)


def mean_decay(x: Array) -> Array:
    """(1 - exp(-x)) / x for x ≥ 0, with its limit at 0."""
    series = 1 - x / 2 * (1 - x / 3 * (1 - x / 4 * (1 - x / 5 * (1 - x / 6))))
    return jnp.where(x < 0.01, series, (1 - jnp.exp(-x)) / x)
