"""Cheap approximate posteriors, for chains to start around."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import segmentations
from jaxrj.changepoints.search import prune
from jaxrj.changepoints.segmentations import Edges
from jaxrj.changepoints.stack import Stack


class Approximation(NamedTuple):
    """For each series of a stack: a good segmentation, and the shared parameters given it."""

    edges: Edges
    free: NDArray[Any]
    spread: NDArray[Any]


def approximate(stack: Stack, free: NDArray[Any], most: NDArray[Any]) -> Approximation:
    """From a guess at the parameters, which is tried again while it proves to be far out."""
    finest = segmentations.regular(stack.n, int(stack.target.min_length))
    found, moving = Approximation(finest[:, [0, -1]], free, free), np.ones((len(free), 1), bool)
    for _ in range(3):
        edges = prune(stack.at(found.free), finest, most)
        mode, spread, _ = stack.locate(found.free, edges)
        moved = (np.abs(mode - found.free) > np.maximum(3 * spread, 0.3)).any(axis=1, keepdims=True)
        pairs = segmentations.aligned(edges, found.edges), (mode, found.free), (spread, found.spread)
        found = Approximation(*(np.where(moving, *pair) for pair in pairs))
        if not (moving := moving & moved).any():
            break
    return found


def dispersed(seeds: NDArray[Any], edges: Edges, counts: NDArray[Any], shortest: int) -> NDArray[Any]:
    """`(series, starts, edges)`: for each of `seeds`, `(series, starts)`, a variant of its series'
    segmentation. Their k lie well to either side of its own, within each series' row of `counts`."""
    k, starts = segmentations.count(edges)[:, None], seeds.shape[1]
    offsets = np.roll(np.linspace(-1, 1, starts + 1)[1:], starts // 2) * (3 + np.sqrt(k))
    wanted = np.clip(np.rint(k + offsets).astype(int), counts[:, :1], counts[:, 1:])
    each = segmentations.resized(seeds.ravel(), edges.repeat(starts, axis=0), wanted.ravel(), shortest)
    return each.reshape(*seeds.shape, -1)
