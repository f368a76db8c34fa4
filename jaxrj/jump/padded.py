"""A list of variable length, held as the first entries of an array of fixed capacity.

Edits are selections between shifted copies, which vectorise where a scatter or a sort would not.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from numpy.typing import NDArray


def _slots(array: Array) -> Array:
    return lax.broadcasted_iota(jnp.int32, array.shape, 0)


def insert(array: Array, index: ArrayLike, value: ArrayLike) -> Array:
    """Put `value` at `index` and move later entries up. The last entry falls off."""
    moved = jnp.concatenate([array[:1], array[:-1]])
    return jnp.where(_slots(array) < index, array, put(moved, index, value))


def remove(array: Array, index: ArrayLike, fill: ArrayLike) -> Array:
    """Drop the entry at `index`, move later entries down, and pad with `fill`."""
    moved = jnp.concatenate([array[1:], jnp.full_like(array[:1], fill)])
    return jnp.where(_slots(array) < index, array, moved)


def put(array: Array, index: ArrayLike, value: ArrayLike) -> Array:
    """Overwrite the entry at `index`."""
    return jnp.where(_slots(array) == index, jnp.broadcast_to(value, array.shape).astype(array.dtype), array)


@jax.jit
def _take(array: Array, index: ArrayLike) -> Array:
    return array.at[index].get(mode="clip", wrap_negative_indices=False)


def take(array: Any, index: Any) -> Any:
    """The entry at `index`, or at the nearer end when it is out of range. NumPy arrays stay on the host."""
    if isinstance(array, np.ndarray) and not isinstance(index, jax.Array):
        return array.take(index, axis=0, mode="clip")
    return _take(array, index)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """For a large table, which JAX on a CPU uses with no copy if it starts at a multiple of 64 bytes."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def widen(array: NDArray[Any], capacity: int, fill: Any, axis: int = -1) -> NDArray[Any]:
    """Pad one axis to `capacity`, on the host."""
    shape = list(array.shape)
    shape[axis] = capacity - shape[axis]
    return np.concatenate([array, np.full(shape, fill, array.dtype)], axis) if shape[axis] else array


@jax.custom_batching.custom_vmap
def in_any_chain(flag: Array) -> Array:
    """`flag` itself, or under `vmap` whether it holds in any chain. Of a number, the largest."""
    return flag


@in_any_chain.def_vmap
def _(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return in_any_chain(jnp.max(flag, axis=0) if batched[0] else flag), False


def loop[T](unfinished: Callable[[Array, T], Array], body: Callable[[Array, T], T], carry: T) -> T:
    """Run `body(index, carry)` until no chain is `unfinished(index, carry)`.

    The cost follows the longest list among the chains, whatever the capacity. Unlike a vmapped
    `while_loop`, this doesn't mask the whole carry at every turn: `body` must leave finished chains alone.
    """
    return lax.while_loop(
        lambda turn: in_any_chain(unfinished(*turn)),
        lambda turn: (turn[0] + 1, body(*turn)),
        (jnp.int32(0), carry),
    )[1]
