"""Where the collapsed moves should propose changes. Any positive weights are valid; good ones mix fast."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import evaluate
from jaxrj.changepoints.target import Target

_NEAR = np.arange(-24, 25)
_BLUR_WIDTHS = (2, 16, 128)


def birth_gains(target: Target, free: NDArray[Any], changes: NDArray[Any]) -> NDArray[Any]:
    """For each position, the score that a change there adds to the other `changes`."""
    n = int(target.n)
    edges = np.concatenate([[0], changes, [n]])
    lengths = np.diff(edges)
    left, right = np.repeat(edges[:-1], lengths), np.repeat(edges[1:], lengths)
    left[changes] = edges[:-2]
    positions = np.arange(n)
    starts = np.concatenate([left, positions, edges[:-1], edges[:-2]])
    ends = np.concatenate([positions, right, edges[1:], edges[2:]])
    scores = evaluate.scores(target, free, starts, ends)
    first, second, single, joined = np.split(scores, [n, 2 * n, 2 * n + len(lengths)])
    whole = np.repeat(single, lengths)
    whole[changes] = joined
    return first + second - whole


def nearby(target: Target, free: NDArray[Any], segmentations: list[NDArray[Any]]) -> NDArray[Any]:
    """The mean over `segmentations` of where each change would be, close by, were the others to stay. Unlike
    a count of draws, this misses no place that the chains happen not to have visited."""
    n = int(target.n)
    edges = [np.concatenate([[0], changes, [n]]) for changes in segmentations]
    left, middle, right = (np.concatenate([e[i : len(e) - 2 + i] for e in edges])[:, None] for i in range(3))
    places = np.clip(middle + _NEAR, left, right)
    left, right = (np.broadcast_to(side, places.shape) for side in (left, right))
    scores = evaluate.scores(target, free, np.ravel([left, places]), np.ravel([places, right]))
    scores = np.fmax(scores.reshape(2, *places.shape).sum(axis=0), -1e300)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True) * len(segmentations)
    return np.bincount(places.ravel(), weights.ravel(), n + 1)[:n]


def blurred(weights: NDArray[Any]) -> NDArray[Any]:
    """With a little of each weight spread over its surroundings, on several scales."""
    n, reach = len(weights), max(_BLUR_WIDTHS)
    sums = np.cumsum(np.concatenate([np.zeros(reach + 1), weights, np.zeros(reach)]))
    for width in _BLUR_WIDTHS:
        weights = weights + (sums[reach + width + 1 :][:n] - sums[reach - width :][:n]) * (
            0.025 / (2 * width + 1)
        )
    return weights
