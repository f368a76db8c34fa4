"""The family's functions, called from the host on any number of segments with one compiled shape each."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxrj.changepoints.target import State, Target
from jaxrj.jump import walk
from jaxrj.jump.stream import Stream

_BLOCK = 4096


def _in_blocks(function: Callable[..., Any], *arrays: NDArray[Any]) -> Any:
    count = len(arrays[0])
    total = -(-max(count, 1) // _BLOCK) * _BLOCK
    arrays = tuple(np.concatenate([a, np.ones((total - count, *a.shape[1:]), a.dtype)]) for a in arrays)
    results = [function(*(a[first : first + _BLOCK] for a in arrays)) for first in range(0, total, _BLOCK)]
    return jax.tree.map(lambda *parts: np.concatenate([np.asarray(part) for part in parts])[:count], *results)


@jax.jit
def _scores(target: Target, free: Array, start: Array, end: Array) -> Array:
    return target.at(free).score(start, end)


def scores(target: Target, free: NDArray[Any], start: NDArray[Any], end: NDArray[Any]) -> NDArray[Any]:
    """Each segment's share of the log posterior, at one position of the shared parameters."""
    bare = target._replace(log_weight=None)  # its shape follows the capacity
    return _in_blocks(
        lambda *block: _scores(bare, free, *block), start.astype(np.int32), end.astype(np.int32)
    )


@jax.jit
def _draw(target: Target, seed: Array, free: Array, start: Array, end: Array) -> dict[str, Array]:
    def one(seed: Array, free: Array, start: Array, end: Array) -> dict[str, Array]:
        return target.family.at(free).draw_segment(Stream(seed), target.summarise(start, end))

    return jax.vmap(one)(seed, free, start, end)


def draw_segments(
    rng: np.random.Generator, target: Target, free: NDArray[Any], start: NDArray[Any], end: NDArray[Any]
) -> dict[str, NDArray[Any]]:
    """Each segment's own parameters, given its data and its row of shared parameters."""
    bare, seeds = target._replace(log_weight=None), rng.bit_generator.random_raw(len(start))
    return _in_blocks(
        lambda *block: _draw(bare, *block), seeds, free, start.astype(np.int32), end.astype(np.int32)
    )


@jax.jit
def _locate(target: Target, state: State) -> tuple[Array, Array]:
    return walk.locate(state.free, target.parameter_density(state))


def locate(target: Target, state: State) -> tuple[NDArray[Any], NDArray[Any]]:
    """The shared parameters' mode and spread, given a segmentation."""
    if not state.free.size:
        return state.free, state.free
    mode, spread = _locate(target._replace(log_weight=None), state)
    return np.asarray(mode), np.asarray(spread)
