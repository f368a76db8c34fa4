"""Functions of one device's own data, under a caller's `shard_map`.

There, an array's type says whether it varies between devices, and a loop that starts from a constant and ends
with data doesn't type-check. A function with no collective doesn't care. So its arguments lose that part of
their type, and its results get it back; neither changes a value.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir


def _untyped(x: Any) -> Any:
    return x.update(manual_axis_type=type(x.manual_axis_type)())


_forget = Primitive("forget_varying_axes")
_forget.def_abstract_eval(_untyped)
mlir.register_lowering(_forget, lambda _, x: [x])
batching.defvectorized(_forget)


def _varying(x: Array) -> frozenset[Any]:
    return jax.typeof(x).manual_axis_type.varying


def per_device[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """For use inside `jax.jit`."""

    @functools.wraps(function)
    def wrapped(*arguments: P.args, **named: P.kwargs) -> T:
        axes = tuple(frozenset().union(*map(_varying, jax.tree.leaves((arguments, named)))))
        if not axes:
            return function(*arguments, **named)
        arguments, named = jax.tree.map(_forget.bind, (arguments, named))
        return jax.lax.pcast(function(*arguments, **named), axes, to="varying")

    return wrapped
