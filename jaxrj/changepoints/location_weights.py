"""Where one more change would do well, and where changes are, for each series of a stack.

Results have a column for each position up to the greatest n. Those from a series' own n on mean nothing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.segmentations import Edges
from jaxrj.changepoints.stack import Stack

_WIDEST = 300.0  # powers of e on either side of a change's present place
_BLUR_WIDTHS = (2, 16, 128)


def _by_position(edges: Edges, values: NDArray[Any]) -> NDArray[Any]:
    """Each segment's value at all of its positions."""
    lengths = np.diff(edges)
    lengths[..., -1] += edges.max() + 1 - edges[..., -1]
    return values.ravel().repeat(lengths.ravel()).reshape(*edges.shape[:-1], -1)


def _sides(stack: Stack, edges: Edges, left: Edges, right: Edges) -> tuple[NDArray[Any], NDArray[Any]]:
    """The scores up to each position from its segment's entry in `left`, and on from it to that in
    `right`."""
    left, right = _by_position(edges, left), _by_position(edges, right)
    positions = np.broadcast_to(np.minimum(np.arange(left.shape[-1]), stack.n), left.shape)
    return stack.scores(left, positions), stack.scores(positions, right)


@np.errstate(all="ignore")
def conditionals(stack: Stack, edges: Edges) -> tuple[NDArray[Any], NDArray[Any]]:
    """For segmentations `(..., series, edges)`: the score that a change at each position adds to the others;
    and the sum over changes of where each would be, were the others to stay. Unlike a count of draws, that
    misses no place that the chains happen not to have visited."""
    begins, ends = edges[..., :-1], edges[..., 1:]
    earlier, later = (edges.take(np.arange(begins.shape[-1]) + step, -1, mode="clip") for step in (-1, 2))
    before, after = _sides(stack, edges, begins, ends)
    from_earlier, to_later = _sides(stack, edges, earlier, later)
    # Each change is known by the segment that it starts, and `present` is the score on both sides of it.
    single = stack.scores(begins, ends)
    present = np.where((begins > 0) & (begins < stack.n), single + np.roll(single, 1, -1), np.inf)
    gains = before + after - _by_position(edges, single)
    np.put_along_axis(gains, begins, present - stack.scores(earlier, ends), -1)
    gains[..., 0] = -np.inf

    # A position can be taken by the change that starts its segment, or by the one that ends it.
    first = _by_position(edges, np.arange(begins.size))
    second = (first + 1) % begins.size
    forward = np.exp(np.fmax(from_earlier + after - present.take(first), -_WIDEST).clip(max=_WIDEST))
    back = np.exp(np.fmax(before + to_later - present.take(second), -_WIDEST).clip(max=_WIDEST))
    totals = np.bincount(first.ravel(), forward.ravel(), begins.size)
    totals += np.bincount(second.ravel(), back.ravel(), begins.size)
    scale = np.where(present.ravel() < np.inf, 1 / totals, 0.0)
    return np.fmax(gains, -np.inf), forward * scale.take(first) + back * scale.take(second)


def best_splits(stack: Stack, edges: Edges) -> NDArray[Any]:
    """The best place for one more change in each segment, or n if it has no room."""
    scores = np.fmax(np.add(*_sides(stack, edges, edges[:, :-1], edges[:, 1:])), -np.inf)
    flat, width, real = scores.ravel(), scores.shape[1], edges[:, :-1] < stack.n
    firsts = (edges[:, :-1] + width * np.arange(len(edges))[:, None])[real]
    best = np.maximum.reduceat(flat, firsts)
    hits = np.flatnonzero(flat == best.repeat(np.diff(firsts, append=flat.size)))
    places = np.full(real.shape, width)
    places[real] = np.where(best > -np.inf, hits[np.searchsorted(hits, firsts)] % width, width)
    return np.minimum(places, stack.n)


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
