"""The family's functions on the host, where any number of segments needs no compilation."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.target import Target
from jaxrj.jump.stream import Stream

_BLOCK = 8192  # segments at a time, so that temporary arrays stay in the cache
_LENGTHS = 4.0 * 0.6 ** np.arange(24)
_OFFSETS = np.concatenate([[0.0], _LENGTHS, -_LENGTHS])


def _in_blocks(function: Callable[..., Any], *arrays: NDArray[Any]) -> Any:
    count = len(arrays[0])
    with np.errstate(all="ignore"):
        if count <= _BLOCK:
            return function(*arrays)
        parts = [function(*(a[first : first + _BLOCK] for a in arrays)) for first in range(0, count, _BLOCK)]
    return jax.tree.map(lambda *blocks: np.concatenate(blocks), *parts)


def scores(target: Target, free: NDArray[Any], start: NDArray[Any], end: NDArray[Any]) -> NDArray[Any]:
    """Each segment's share of the log posterior, at one position of the shared parameters."""
    return _in_blocks(target.at(free).score, start, end) if len(start) else np.zeros(0)


def draw_segments(
    rng: np.random.Generator, target: Target, free: NDArray[Any], start: NDArray[Any], end: NDArray[Any]
) -> dict[str, NDArray[Any]]:
    """Each segment's own parameters, given its data and its row of shared parameters."""

    def draw(seeds: NDArray[Any], free: NDArray[Any], start: Any, end: Any) -> Any:
        return target.family.at(free).draw_segment(Stream(seeds), target.summarise(start, end))

    return _in_blocks(draw, rng.bit_generator.random_raw(len(start)), free, start, end)


def parameter_density(target: Target, changes: NDArray[Any], free: NDArray[Any]) -> NDArray[Any]:
    """log p(y, shared parameters | segmentation), at each row of `free`."""
    edges = np.concatenate([[0], changes, [target.n]])

    def evidence(free: NDArray[Any], start: Any, end: Any) -> Any:
        return target.family.at(free).log_evidence(target.summarise(start, end))

    pairs = free.repeat(len(edges) - 1, axis=0), np.tile(edges[:-1], len(free)), np.tile(edges[1:], len(free))
    total = _in_blocks(evidence, *pairs).reshape(len(free), -1).sum(axis=1)
    with np.errstate(all="ignore"):
        total = total + target.family.at(free).log_common(target.tables) + target.family.log_prior(free)
    return np.where(np.isnan(total), -np.inf, total)


def locate(target: Target, free: NDArray[Any], changes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The shared parameters' mode given a segmentation, and each one's conditional spread."""
    free, spread = free.copy(), np.ones(len(free))
    for _ in range(8):
        before = free.copy()
        for axis, along in enumerate(np.eye(len(free))):
            values = parameter_density(target, changes, free + _OFFSETS[:, None] * along)
            # A normal density falls by (length / sd)² over the two sides together, wherever it is centred.
            with np.errstate(invalid="ignore"):
                fall = np.fmin(2 * values[0] - values[1:].reshape(2, -1).sum(axis=0), np.inf)
            nearest = np.abs(fall - 1).argmin()
            spread[axis] = _LENGTHS[nearest] / np.sqrt(np.clip(fall[nearest], 0.25, 4.0))
            free[axis] += _OFFSETS[values.argmax()]
        if (np.abs(free - before) <= spread).all():
            break
    return free, spread
