"""Passes along a series, for many columns and chains at once.

Arrays here have time first and end in `(columns, chains)`, so that one point of every chain is one vector.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrj.jump import elementary
from jaxrj.jump.compiled import once
from jaxrj.jump.stream import Stream


def row(tree: Any, index: Any) -> Any:
    return jax.tree.map(
        lambda x: lax.dynamic_index_in_dim(x, index, 0, False, allow_negative_indices=False), tree
    )


def with_row(tree: Any, index: Any, values: Any) -> Any:
    def put(array: Array, value: Array) -> Array:
        value = jnp.broadcast_to(value, array.shape[1:]).astype(array.dtype)
        return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)

    return jax.tree.map(put, tree, values)


def along(
    body: Callable[[Array, Any, Any], tuple[Any, Any]], carry: Any, inputs: Any, n: Any, reverse: bool = False
) -> tuple[Any, Any]:
    """`lax.scan` of `body(t, carry, inputs at t)` over only the first n of the padded points."""
    size, body = len(jax.tree.leaves(inputs)[0]), jax.jit(body)  # so that it is traced once
    shapes = body.eval_shape(jnp.int32(0), carry, row(inputs, 0))[1]
    blank = jax.tree.map(lambda x: jnp.zeros((size, *x.shape), x.dtype), shapes)

    def turn(index: Array, both: tuple[Any, Any]) -> tuple[Any, Any]:
        t = n - 1 - index if reverse else index
        carry, output = body(t, both[0], row(inputs, t))
        return carry, with_row(both[1], t, output)

    return lax.fori_loop(jnp.int32(0), n, turn, (carry, blank))


def where(flag: Array, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(flag, a, b), first, second)


# Probabilities and variates need only single precision, in which these functions are several times cheaper.


def exp(x: Array) -> Array:
    return jnp.exp(x.astype(jnp.float32)).astype(float)


def log(x: Any) -> Array:
    return jnp.log(x.astype(jnp.float32)).astype(float)


def normal(uniform: Array) -> Array:
    return once(2**0.5 * lax.erf_inv(((2 * uniform - 1) * (1 - 2.0**-24)).astype(jnp.float32)).astype(float))


def each(stream: Stream, count: int, axes: int = 2) -> Stream:
    """`count` streams for each of those in `stream`, along a new axis before its `axes`."""
    return stream.fork().at(jnp.arange(count).reshape(-1, *[1] * axes))


def gamma(stream: Stream, shape: Array) -> Array:
    """Gamma variates with `shape` at least 1, one for each seed (Marsaglia and Tsang 2000)."""
    d, tries = shape - 1 / 3, stream.fork()

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        turn, value = carry
        u, v = tries.uniforms_at(turn, 2)
        x = normal(u)
        cube = (1 + x * lax.rsqrt(9 * d)) ** 3
        good = (cube > 0) & (log(v) < x * x / 2 + d * (1 - cube + elementary.log(cube)))
        return turn + 1, jnp.where((value == 0) & good, d * cube, value)

    blank = jnp.zeros(jnp.broadcast_shapes(d.shape, stream.uniform().shape))
    return lax.while_loop(lambda carry: jnp.any((carry[1] == 0) & (d > 0)), attempt, (jnp.int32(0), blank))[1]


def small_gamma(stream: Stream, shape: Array) -> Array:
    """As `gamma`, for any positive `shape`."""
    return gamma(stream, shape + 1) * elementary.exp(elementary.log(stream.uniform()) / shape)


def choose(uniform: Array, weights: list[Array]) -> Array:
    """An index, with probabilities proportional to `weights`."""
    sums = [weights[0]]
    for weight in weights[1:]:
        sums.append(sums[-1] + weight)
    return sum((total < uniform * sums[-1]).astype(jnp.int32) for total in sums[:-1]) + jnp.zeros_like(
        uniform, jnp.int32
    )


def choose_variance(uniform: Array, variances: Array, count: Any, squares: Array) -> Array:
    """One of equally likely `variances`, given the sum of the squares of `count` normal draws with it."""
    exponents = jnp.stack([-0.5 * (count * elementary.log(each) + squares / each) for each in variances])
    chosen = choose(uniform, list(once(elementary.exp(exponents - exponents.max(axis=0)))))
    return once(sum(jnp.where(chosen == i, each, 0.0) for i, each in enumerate(variances)))


def reservoir(uniform: Array, log_total: Array, log_weight: Array) -> tuple[Array, Array]:
    """Whether a new candidate replaces the one held, and the new total. The last one to do so is a draw from
    them all, in proportion to their weights."""
    log_weight = once(log_weight)
    lead = jnp.where(log_weight > -jnp.inf, log_weight - log_total, -jnp.inf)
    lesser = exp(-jnp.abs(lead))
    taken = uniform * (1 + lesser) < jnp.where(lead > 0, 1.0, lesser)
    return once(taken), jnp.where(lead > 0, log_weight, log_total) + log(1 + lesser)
