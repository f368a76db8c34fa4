"""A model's `y` and `x`: any pytrees of arrays, which reach the likelihood as they were given."""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.results.record import Arrays
from jaxrj.run import inputs
from jaxrj.run.frames import as_pandas


def _is_array(node: Any) -> bool:
    """Lists are pytrees, but a list of numbers, or of such lists, is meant as an array."""
    if not isinstance(node, list | tuple) or all(entry is None for entry in node):
        return False
    return all(x is None or np.isscalar(x) or (isinstance(x, list) and _is_array(x)) for x in node)


def _array(name: str, leaf: Any) -> NDArray[Any]:
    leaf = as_pandas(leaf)
    is_plain = isinstance(leaf, np.ndarray | np.generic | jax.Array | int | float | complex)
    if is_plain and not np.ma.isMaskedArray(leaf) and np.asarray(leaf).dtype.kind in "biufc":
        return np.array(leaf)
    if name.startswith("x") and (dates := inputs.dates(leaf) if np.ndim(leaf) == 1 else None) is not None:
        return dates
    try:
        array = np.array(leaf)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths. Pass a dict of arrays instead.") from None
    if array.dtype.kind in "biufc" and not np.ma.isMaskedArray(leaf):
        return array
    return inputs.numbers(name, leaf, gaps=True)


def _label(name: str, path: Any) -> str:
    return ".".join([name, *(jax.tree_util.keystr((key,), simple=True) for key in path)]).replace("/", "_")


def arrays(name: str, tree: Any) -> Any:
    """The same tree with NumPy leaves, whose types are kept. Dates stay dates."""
    return jax.tree.map_with_path(
        lambda path, leaf: _array(_label(name, path), leaf), tree, is_leaf=_is_array
    )


def for_likelihood(tree: Any) -> Any:
    """With dates counted in days."""
    return jax.tree.map(lambda leaf: inputs.as_numbers(leaf) if leaf.dtype.kind in "mM" else leaf, tree)


def flat(name: str, tree: Any) -> Arrays:
    """The leaves, under names such as "y" or "y.counts"."""
    return {_label(name, path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def describe_gaps(observed: Arrays) -> str:
    """A sentence on the first NaN in the data, if there is one."""
    for name, array in observed.items():
        if array.dtype.kind == "f" and np.isnan(array).any():
            where = ", ".join(map(str, np.argwhere(np.isnan(np.atleast_1d(array)))[0]))
            return (
                f"{name}[{where}] is NaN, and missing values reach the likelihood as they are. Drop them, or "
                "leave them out of its sum with jnp.where(jnp.isnan(y), 0, ...)."
            )
    return ""
