"""One formula for the host and the device."""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def namespace(*values: Any) -> ModuleType:
    """`jax.numpy` if any value is a JAX array, else NumPy: an eager JAX operation would compile."""
    return jnp if any(isinstance(value, jax.Array) for value in values) else np
