"""One formula for the host and the device."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special


def namespace(*values: Any) -> ModuleType:
    """`jax.numpy` if any value is a JAX array, else NumPy: an eager JAX operation would compile."""
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


def special_functions(value: Any) -> ModuleType:
    """SciPy's or JAX's, as for `namespace`."""
    return jax.scipy.special if isinstance(value, jax.Array) else special


def stirling(x: Any) -> tuple[Any, Any, Any]:
    """z, which is x stepped up by 8 if it is small; Γ(z) / Γ(x); and the tail of Stirling's series at z."""
    xp, small = namespace(x), x < 8
    z, w = xp.where(small, x + 8, x).astype(float), xp.where(small, x * (x + 7), 1.0)
    r = 1 / (z * z)
    series = 1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r * (1 / 1188 - r * 691 / 360360))))
    return (
        z,
        xp.where(small, w * (w + 6) * (w + 10) * (w + 12), 1.0),
        0.5 * math.log(2 * math.pi) + series / z,
    )


def log_gamma(x: Any, log: Callable[[Any], Any] = jnp.log) -> Any:
    """log Γ(x) for x > 0. JAX's own is a call out of the compiled program on a CPU, which no kernel can
    hold."""
    if not isinstance(x, jax.Array):
        return special.gammaln(x)
    z, steps, tail = stirling(x)
    return (z - 0.5) * log(z) - z + tail - log(steps)
