"""Where one more change would do well, and where changes are, for each series of a stack.

Results have a column for each position up to the greatest n. Those from a series' own n on mean nothing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.segmentations import Edges, packed
from jaxrj.changepoints.stack import Stack

_NEAR = np.arange(-24, 25)
_BLUR_WIDTHS = (2, 16, 128)


def _by_position(edges: Edges, values: NDArray[Any]) -> NDArray[Any]:
    """Each segment's value at all of its positions."""
    lengths = np.diff(edges)
    lengths[:, -1] += edges.max() + 1 - edges[:, -1]
    return values.ravel().repeat(lengths.ravel()).reshape(len(edges), -1)


def _split_scores(stack: Stack, left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    positions = np.minimum(np.arange(left.shape[1]), stack.n)
    return np.fmax(stack.scores(left, positions) + stack.scores(positions, right), -np.inf)


def birth_gains(stack: Stack, edges: Edges) -> NDArray[Any]:
    """The score that a change at each position adds to the other changes."""
    left, right = _by_position(edges, edges[:, :-1]), _by_position(edges, edges[:, 1:])
    whole = _by_position(edges, stack.scores(edges[:, :-1], edges[:, 1:]))
    np.put_along_axis(left, edges[:, 1:-1], edges[:, :-2], axis=1)
    np.put_along_axis(whole, edges[:, 1:-1], stack.scores(edges[:, :-2], edges[:, 2:]), axis=1)
    with np.errstate(invalid="ignore"):
        return np.fmax(_split_scores(stack, left, right) - whole, -np.inf)


def best_splits(stack: Stack, edges: Edges) -> NDArray[Any]:
    """The best place for one more change in each segment, or n if it has no room."""
    scores = _split_scores(stack, _by_position(edges, edges[:, :-1]), _by_position(edges, edges[:, 1:]))
    flat, width, real = scores.ravel(), scores.shape[1], edges[:, :-1] < stack.n
    firsts = (edges[:, :-1] + width * np.arange(len(edges))[:, None])[real]
    best = np.maximum.reduceat(flat, firsts)
    hits = np.flatnonzero(flat == best.repeat(np.diff(firsts, append=flat.size)))
    places = np.full(real.shape, width)
    places[real] = np.where(best > -np.inf, hits[np.searchsorted(hits, firsts)] % width, width)
    return np.minimum(places, stack.n)


def nearby(stack: Stack, edges: NDArray[Any], used: NDArray[Any]) -> NDArray[Any]:
    """The mean, over the first `used` of each series' segmentations `(series, segmentations, edges)`, of
    where each change would be, close by, were the others to stay. Unlike a count of draws, this misses no
    place that the chains happen not to have visited."""
    series, width = len(edges), stack.n.max() + 1
    real = (edges[..., 1:-1] < edges[..., -1:]) & (np.arange(edges.shape[1]) < used[:, None])[..., None]
    left, middle, right = (
        packed(part.reshape(series, -1), real.reshape(series, -1), stack.n).repeat(len(_NEAR), axis=1)
        for part in (edges[..., :-2], edges[..., 1:-1], edges[..., 2:])
    )
    places = np.clip(middle + np.resize(_NEAR, middle.shape[1]), left, right)
    scores = np.fmax(stack.scores(left, places) + stack.scores(places, right), -1e300).reshape(-1, len(_NEAR))
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    cells = places + width * np.arange(series)[:, None]
    sums = np.bincount(cells.ravel(), weights.ravel(), series * width).reshape(series, width)
    return sums * ((np.arange(width) < stack.n) / used[:, None])


def blurred(weights: NDArray[Any]) -> NDArray[Any]:
    """With a little of each weight spread over its surroundings along the last axis, on several scales."""
    n, reach = weights.shape[-1], max(_BLUR_WIDTHS)
    sums = np.zeros((*weights.shape[:-1], n + 2 * reach + 1))
    sums[..., reach + 1 : -reach] = weights
    sums = sums.cumsum(axis=-1)
    for width in _BLUR_WIDTHS:
        around = sums[..., reach + width + 1 :][..., :n] - sums[..., reach - width :][..., :n]
        weights = weights + around * (0.025 / (2 * width + 1))
    return weights
