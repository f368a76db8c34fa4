"""Tables that answer a question about any segment in constant time."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from jaxrj.jump.elementary import namespace
from jaxrj.jump.padded import aligned_zeros, take


def prefix_sums(values: NDArray[Any], size: int) -> NDArray[Any]:
    table = np.zeros((size + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, out=table[1 : len(values) + 1])
    return table


def range_sum(table: Array, start: Array, end: Array) -> Array:
    return take(table, end) - take(table, start)


def sparse_minima(values: NDArray[Any], size: int) -> NDArray[Any]:
    """Row j holds the minimum of the 2^j values from each position."""
    n = len(values)
    table = aligned_zeros((size.bit_length(), size), float)
    table[0, :n] = values
    for row in range(1, n.bit_length()):
        half, valid = 1 << (row - 1), n - (1 << row) + 1
        np.minimum(table[row - 1, :valid], table[row - 1, half : half + valid], out=table[row, :valid])
    return table


def _floor_log2(length: Any) -> Any:
    if isinstance(length, Array):
        return 31 - lax.clz(jnp.maximum(length, 1).astype(jnp.int32))
    return np.frexp(np.maximum(length, 1))[1] - 1


def range_minimum(table: Any, start: Any, end: Any) -> Any:
    row = _floor_log2(end - start)
    flat, offset = table.reshape(-1), row * table.shape[1]
    first, second = take(flat, offset + start), take(flat, offset + end - (1 << row))
    return namespace(first).minimum(first, second)


def resolution(values: NDArray[Any]) -> float:
    """A typical small gap between distinct values: the step that they were rounded to, if they were.
    0 for a constant."""
    gaps = np.diff(np.sort(values))
    gaps = gaps[gaps > 1e-13 * np.abs(values).max()]  # smaller ones are rounding error between ties
    return float(np.partition(gaps, len(gaps) // 4)[len(gaps) // 4]) if len(gaps) else 0.0
