"""Trying a user's likelihood before sampling: is it sound, has it a gradient, does it add a field up?"""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from jaxrj.custom.target import Data, Position, Score, Target
from jaxrj.jump import compiled
from jaxrj.jump.cost import operations
from jaxrj.run.protocol import NAN_REMEDY

_BATCH = 128


def _shapes(target: Target, *lead: int) -> Position:
    return Position(
        jax.ShapeDtypeStruct((*lead, target.k_max, target.item.size), float),
        jax.ShapeDtypeStruct(lead, np.int32),
        jax.ShapeDtypeStruct((*lead, target.shared.size), float),
    )


@functools.partial(compiled.jit, static_argnums=0)
def _call(target: Target, positions: Position, data: Data) -> Any:
    return jax.vmap(target.call, (0, None))(positions, data)


@functools.partial(compiled.jit, static_argnums=0)
def _gradient(target: Target, position: Position, data: Data) -> Any:
    return jax.grad(lambda at: target.call(at, data) * 1.0, allow_int=True)(position).items


def count_operations(target: Target, data: Data) -> float:
    """In one call of the likelihood."""
    return operations(_call.trace(target, _shapes(target, 1), data).jaxpr)


def check_traceable(target: Target, data: Data) -> None:
    try:
        result = _call.eval_shape(target, _shapes(target, 1), data)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"loglikelihood can't be traced by JAX: {type(error).__name__}: {reason}\n"
            "It is called as loglikelihood(items, active, shared, y, x) on traced arrays. Use jax.numpy for "
            "NumPy and SciPy, and jnp.where(active, ...) for `if`, `items[...][active]` and loops up to k."
        ) from error
    if not isinstance(result, jax.ShapeDtypeStruct):
        raise ValueError(f"loglikelihood must return one number, a scalar, not a {type(result).__name__}.")
    if result.shape[1:]:
        raise ValueError(
            f"loglikelihood must return a scalar, but its result has shape {result.shape[1:]}. "
            "Sum over the observations."
        )
    if result.dtype.kind in "bc":
        raise ValueError(f"loglikelihood must return a real number, not one of type {result.dtype}.")


def has_gradient(target: Target, data: Data) -> bool:
    """While-loops and callbacks, for instance, have none."""
    try:
        _gradient.eval_shape(target, _shapes(target), data)
    except (ValueError, TypeError, NotImplementedError):
        return False
    return True


@functools.partial(compiled.jit, static_argnums=0)
def _scores(target: Target, positions: Position, data: Data, padding: Array, least: Array) -> Any:
    return lax.map(lambda position: target.score(position, data, padding, least), positions, batch_size=8)


def scores(
    target: Target, positions: Position, data: Data, padding: Any = None, least: int = 0
) -> tuple[Score, NDArray[Any]]:
    """`Target.score` of any number of positions, on the host."""
    count, padding = len(positions.k), target.padding() if padding is None else padding
    batches = np.minimum(np.arange(-(-count // _BATCH) * _BATCH), count - 1).reshape(-1, _BATCH)
    parts = [
        _scores(target, jax.tree.map(lambda x, rows=rows: x[rows], positions), data, padding, np.int32(least))
        for rows in batches
    ]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *parts)


def narrowed(target: Target, positions: Position, data: Data) -> Target:
    """With shorter arrays to call the likelihood on, if it accepts them and gives the same values."""
    widths = tuple(width for part in (4, 2) if (width := -(-target.k_max // part)) >= 4)
    fewest = int(np.isfinite(data.log_count).argmax())
    narrow = dataclasses.replace(target, widths=tuple(width for width in widths if width >= fewest))
    for width in narrow.widths:
        trial = positions._replace(k=np.linspace(fewest, width, len(positions.k)).round().astype(np.int32))
        try:
            short, full = (scores(narrow, trial, data, least=least)[0] for least in (width, target.k_max))
        except Exception:  # it traced at full length, so it was written for that length alone
            return target
        if not np.allclose(short.loglikelihood, full.loglikelihood, rtol=1e-11, atol=1e-11):
            return target
    return narrow


def _agree(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    return np.isclose(first, second, rtol=1e-6, atol=1e-6)


def describe(target: Target, position: Position) -> str:
    items = target.item.named(target.item.constrain(position.items[: position.k]))
    values = items | target.shared.named(target.shared.constrain(position.shared))
    shown = (
        f"{name} = {np.array2string(np.asarray(x), precision=4, threshold=12)}" for name, x in values.items()
    )
    return ", ".join([f"k = {position.k}", *shown])


def check_values(target: Target, positions: Position, data: Data, gaps: str) -> Score:
    """Score draws from the prior, and refuse a likelihood that is NaN at one or reads the empty slots."""
    score, faulty = scores(target, positions, data)
    if faulty.any():
        fewest = np.flatnonzero(faulty)[positions.k[faulty].argmin()]
        where = describe(target, jax.tree.map(lambda x: x[fewest], positions))
        raise ValueError(f"loglikelihood returned NaN (or +inf) at {where}. {gaps or NAN_REMEDY}")
    if not np.isfinite(score.posterior).any():
        raise ValueError(
            f"loglikelihood is -inf or NaN at all {len(faulty)} draws from the prior, so no chain can start. "
            "Check it against the data, or narrow the priors to where it is finite."
        )
    repadded = scores(target, positions, data, 0.3 - target.padding())[0]
    if not _agree(score.loglikelihood, repadded.loglikelihood).all():
        raise ValueError(
            "loglikelihood depends on the values in inactive slots, which are only padding. Mask every use "
            "of an item, as in jnp.where(active, items[...], 0)."
        )
    return score


def find_mass(target: Target, positions: Position, data: Data) -> NDArray[Any]:
    """Which coordinate, if any, the likelihood adds up: two items with half of it each act as one."""
    is_mass = np.zeros(target.item.size, bool)
    room = np.flatnonzero((positions.k > 0) & (positions.k < target.k_max))
    if not len(room):
        return is_mass
    items, k, shared = (x[room] for x in positions)
    before = scores(target, Position(items, k, shared), data)[0].loglikelihood
    halves = target.item.unconstrain(target.item.constrain(items[:, 0]) / 2)

    def is_neutral(twin: NDArray[Any]) -> NDArray[Any]:
        doubled = np.concatenate([twin[:, None], twin[:, None], items[:, 1:-1]], axis=1)
        return _agree(before, scores(target, Position(doubled, k + 1, shared), data)[0].loglikelihood)

    # A state in which a plain copy changes nothing, as under a huge noise level, tells nothing.
    telling = np.isfinite(before) & ~is_neutral(items[:, 0])
    for halved in np.eye(len(is_mass), dtype=bool):
        twin = np.where(halved, halves, items[:, 0])
        compared = telling & np.isfinite(twin).all(axis=1)
        if compared.any() and is_neutral(twin)[compared].mean() > 0.9:
            return halved
    return is_mass
