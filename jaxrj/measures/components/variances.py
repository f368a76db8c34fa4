"""The generalized inverse Gaussian law, which every variance here has a priori and a posteriori.

All is in terms of v = log variance, whose density is proportional to exp(p v - (a e^v + b e^-v) / 2) and so
is log-concave. An inverse gamma law has a = 0.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrj.jump import padded
from jaxrj.jump.elementary import namespace
from jaxrj.jump.stream import Stream

_NODES = 48
_DEPTH = 30.0  # quadrature stops where the log density has fallen by this


def _around_mode(p: Any, a: Any, b: Any) -> tuple[Any, Any, Any]:
    """The mode, and the sizes there of the rising and falling terms. It needs p < 0."""
    xp = namespace(p, a, b)
    falling = (xp.sqrt(p * p + a * b) - p) / 2
    return xp.log(b / (2 * falling)), xp.maximum(a * b / (4 * falling), 1e-100), falling


def _fall(t: Any, rising: Any, falling: Any) -> Any:
    xp = namespace(t)
    return xp.maximum(rising * (xp.expm1(t) - t) + falling * (xp.expm1(-t) + t), 0.0)


def _extent(depth: float, steep: Any, gentle: Any) -> Any:
    """About how far from the mode the log density has fallen by `depth`, on the side where `steep` grows."""
    xp = namespace(steep)
    first, second = (depth / term + xp.sqrt(2 * depth / term) for term in (steep, gentle))
    return xp.minimum(xp.log(1 + first), second)


def quadrature(p: Any, a: Any, b: Any) -> tuple[Any, Any, Any]:
    """Nodes v and weights, on a new last axis, and the log of the factor that the weights leave out."""
    xp = namespace(p, a, b)
    mode, rising, falling = (xp.asarray(value)[..., None] for value in _around_mode(p, a, b))
    left, right = _extent(_DEPTH, falling, rising), _extent(_DEPTH, rising, falling)
    t = (left + right) * ((np.arange(_NODES) + 0.5) / _NODES) - left
    log_factor = (xp.log((left + right) / _NODES) - rising - falling)[..., 0] + p * mode[..., 0]
    return mode + t, xp.exp(-_fall(t, rising, falling)), log_factor


def log_normaliser(p: Any, a: Any, b: Any) -> Any:
    _, weights, log_factor = quadrature(p, a, b)
    return namespace(weights).log(weights.sum(axis=-1)) + log_factor


def draw_log_variance(stream: Stream, p: Any, a: Any, b: Any) -> Array:
    """One draw, by rejection from under a flat top and two tangents."""
    mode, rising, falling = _around_mode(jnp.asarray(p, float), a, b)

    def tangent(steep: Array, gentle: Array) -> tuple[Array, Array]:
        t = _extent(0.8, steep, gentle)
        width = 1 / (steep * (jnp.exp(t) - 1) + gentle * (1 - jnp.exp(-t)))
        return t - _fall(t, steep, gentle) * width, width

    (left, left_width), (right, right_width) = tangent(falling, rising), tangent(rising, falling)
    tries = stream.fork()

    def attempt(turn: Array, value: Array) -> Array:
        piece, along, height = tries.uniforms_at(turn, 3)
        t = piece * (left_width + left + right + right_width) - left_width - left
        drop = jnp.where((t < -left) | (t > right), -jnp.log(along), 0.0)
        t = jnp.where(
            t < -left, -left - drop * left_width, jnp.where(t > right, right + drop * right_width, t)
        )
        rejected = height > jnp.exp(drop - _fall(t, rising, falling))
        return jnp.where((value == jnp.inf) & ~rejected, t, value)

    # Most tries succeed. The limit is for parameters that have overflowed, which then give no usable draw.
    start = jnp.full_like(mode, jnp.inf)
    return mode + padded.loop(lambda turn, value: (value == jnp.inf) & (turn < 256), attempt, start)
