"""Whole loops as single CPU kernels.

XLA's CPU runtime schedules each operation of a loop body as a task, and hands tasks between threads. On
arrays of a few dozen chains that costs several times the arithmetic. A call marked as small is instead
compiled to one function, loops included. The mark is a hint: other backends ignore it.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.backend import get_default_device
from jaxlib import xla_client

# The mark isn't part of XLA's stable interface, so it is used only with the versions that it was tested on.
_TESTED = jax.__version_info__[:2] == (0, 12)
_NO_LIBRARY = {"xla_cpu_experimental_ynn_fusion_type": ""}
# Inside a marked call XLA can emit neither its own marked loops nor calls to its kernel library.
_MARKED = {"xla_disable_hlo_passes": "small-while-loop-hoisting"}
_ROLLED = {"xla_backend_optimization_level": 2}
_ONE_CLIENT = threading.Lock()


def on_cpu() -> bool:
    """The one question that every difference between a CPU's code and an accelerator's turns on."""
    return get_default_device().platform == "cpu"


def _marks() -> bool:
    return _TESTED and on_cpu()


def serial_device() -> Any:
    """A CPU device whose programs each run on the thread that calls them, or None where that gains nothing.

    XLA ignores the mark on a call whose operations it could spread over its pool of threads. Blocks of chains
    have threads of their own, so they run on a second client with no pool, and JAX's own is left as it is.
    """
    with _ONE_CLIENT:  # arrays of two clients can't meet
        return _serial_device() if _marks() else None


@functools.cache
def _serial_device() -> Any:
    before, os.environ["PJRT_NPROC"] = os.environ.get("PJRT_NPROC"), "1"
    try:
        client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=1)
        return client.devices()[0]
    finally:
        os.environ.pop("PJRT_NPROC") if before is None else os.environ.update(PJRT_NPROC=before)


def jit(
    function: Callable[..., Any], *, one_kernel: bool = False, unrolls: bool = True, **options: Any
) -> Any:
    """`jax.jit` for an outermost function, with `one_kernel` if it calls `as_one_kernel`. Without `unrolls` a
    CPU keeps its short loops, which suits a program that has hundreds of them.
    """
    chosen: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512} if _TESTED else {}  # where a CPU has it
    if one_kernel and _marks():
        chosen |= _NO_LIBRARY | _MARKED | ({} if unrolls else _ROLLED)
    return jax.jit(function, compiler_options=chosen, **options)


def as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` may hold no sort, library routine or callback, or XLA falls back to its slower tasks."""

    def marked(*arguments: Any) -> Any:
        if not _marks():
            return function(*arguments)
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        operands = [*program.consts, *jax.tree.leaves(arguments)]

        @jax.jit
        def kernel(given: list[Array | None]) -> tuple[Array, list[Array]]:
            values = [
                jnp.zeros(x.shape, x.dtype) if y is None else y for x, y in zip(operands, given, strict=True)
            ]
            constants = len(program.consts)
            # XLA can't emit a kernel with an operand that it never reads, so each is read once.
            touched = jnp.stack([x.ravel()[0].astype(float) for x in given if x is not None])
            return touched, jax.core.eval_jaxpr(program.jaxpr, values[:constants], *values[constants:])

        touched, results = kernel([x if x.size else None for x in operands])
        touched = set_xla_metadata(touched, xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(jax.tree.structure(shapes), lax.optimization_barrier((touched, results))[1])

    return marked


def once(tree: Any) -> Any:
    """The same values, computed once. XLA repeats cheap operations for each use of their result, which in
    small-matrix algebra comes to ten times the work; but it keeps a quotient. Only the code generator
    sees that this divisor is 1, and it drops the division."""

    def kept(x: Array) -> Array:
        number = x.astype(float)
        return (number / ((lax.bitcast_convert_type(number, jnp.int64) | 1) & 1).astype(float)).astype(
            x.dtype
        )

    return jax.tree.map(kept, tree)


def _write_rows(arrays: Array, indices: Array, values: Array) -> Array:
    def one(row: Array, arrays: Array) -> Array:
        place = row.astype(indices.dtype), indices[row]
        return lax.dynamic_update_slice(arrays, values[row][None, None], place, allow_negative_indices=False)

    return lax.fori_loop(0, len(arrays), one, arrays)


def _scatter_rows(arrays: Array, indices: Array, values: Array) -> Array:
    return arrays.at[jnp.arange(len(arrays)), indices].set(
        values, unique_indices=True, indices_are_sorted=True
    )


@jax.custom_batching.custom_vmap
def _write(arrays: Array, indices: Array, values: Array) -> Array:
    return (_write_rows if on_cpu() else _scatter_rows)(arrays, indices, values)


@_write.def_vmap
def _(size: int, batched: list[bool], *arguments: Array) -> tuple[Array, bool]:
    full = [
        x if has else jnp.broadcast_to(x, (size, *x.shape)) for x, has in zip(arguments, batched, strict=True)
    ]
    return _write(*(x.reshape(-1, *x.shape[2:]) for x in full)).reshape(full[0].shape), True


def write(array: Array, index: Array, value: Array) -> Array:
    """`array.at[index].set(value)` for a vector and an index in range, in place and in constant time, in a
    form that `as_one_kernel` accepts under `vmap`."""
    return _write(array[None], index[None], value[None])[0]


def repeat(count: Array, most: int, body: Callable[[Array, Array], Array], value: Array) -> Array:
    """`fori_loop(0, count, ...)` for a short count that all chains share. A CPU compiles the body once and
    skips what isn't needed; an accelerator does better with one fused, masked kernel."""
    if on_cpu():
        return lax.fori_loop(jnp.int32(0), count, body, value)
    for index in range(most):
        value = jnp.where(index < count, body(jnp.int32(index), value), value)
    return value
