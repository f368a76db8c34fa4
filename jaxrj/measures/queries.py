"""The points at which users ask for a prediction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.run import inputs
from jaxrj.run.frames import as_pandas


def points(x: Any, like: NDArray[Any]) -> NDArray[Any]:
    """`x` as numbers, with the covariates on a last axis. `like` is the x that was fitted."""
    d, timed = like.reshape(len(like), -1).shape[1], like.dtype.kind in "mM"
    shape = np.shape(x := as_pandas(x))
    if 0 in shape:
        return np.empty((0, d))
    flat = x if len(shape) == 1 else [x] if not shape else np.asarray(x).reshape(-1)
    if timed and isinstance(next(iter(flat)), str):
        flat = np.array([inputs.coordinate("x", str(text), like) for text in flat])
    values = inputs.coordinates(flat)
    if values.dtype.kind in "mM" and values.dtype.kind != like.dtype.kind:
        raise ValueError(f"x holds times, but the fitted x has values such as {like.flat[0]}. Pass those.")
    if timed and values.dtype.kind not in "mM":
        raise ValueError(f"x must hold times like the fitted ones, such as {str(like[0])!r}, not numbers.")
    if d > 1 and shape[-1:] != (d,):
        raise ValueError(f"x has shape {shape}, but the fit has {d} covariates. Pass (points, {d}).")
    is_table = d > 1 or shape[1:] == (1,)
    return inputs.as_numbers(values).reshape(shape if is_table else (*shape, 1))


def levels(q: Any) -> NDArray[Any]:
    """`q` as probabilities, in its own shape."""
    values = inputs.numbers("q", np.ravel(q), gaps=True) if np.size(q) else np.empty(0)
    for bad in values[~((values > 0) & (values < 1))]:
        raise ValueError(f"q must lie strictly between 0 and 1, not {bad:g}. For 95%, pass 0.95.")
    return values.reshape(np.shape(q))


def pairs(name: str, values: Any, x: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], tuple[int, ...]]:
    """`values` broadcast against checked points: both flattened, and the shape of the answer."""
    own = np.shape(values)
    array = (
        inputs.numbers(name, np.reshape(np.asarray(values), -1), gaps=True) if 0 not in own else np.empty(0)
    )
    try:
        shape = np.broadcast_shapes(own, x.shape[:-1])
    except ValueError:
        raise ValueError(
            f"{name} has shape {own}, which doesn't pair with points of shape {x.shape[:-1]}. "
            f"Pass one {name} for each x, or a column (m, 1) to cross them."
        ) from None
    flat = np.broadcast_to(x, (*shape, x.shape[-1])).reshape(-1, x.shape[-1])
    return np.broadcast_to(array.reshape(own), shape).reshape(-1), flat, shape
