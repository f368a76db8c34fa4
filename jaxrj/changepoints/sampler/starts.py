"""Cheap approximate posteriors, for chains to start around."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import segmentations
from jaxrj.changepoints.search import gains, prune
from jaxrj.changepoints.segmentations import Edges
from jaxrj.changepoints.stack import Stack

_CERTAIN = 64.0  # the log Bayes factor of a change that no draw would ever lack


class Approximation(NamedTuple):
    """For each series of a stack: a good segmentation, and the shared parameters given it."""

    edges: Edges
    free: NDArray[Any]
    spread: NDArray[Any]


def approximate(stack: Stack, finest: Edges, free: NDArray[Any], most: NDArray[Any]) -> Approximation:
    """By pruning `finest`, under a guess at the parameters, which is tried again while it proves to be far
    out."""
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


def dispersed(seeds: NDArray[Any], stack: Stack, found: Approximation, counts: NDArray[Any]) -> NDArray[Any]:
    """`(series, starts, edges)`: for each of `seeds`, `(series, starts)`, a variant of its series'
    segmentation. Their k lie well to either side of its own, within each series' row of `counts`. A start
    that would have to lose a change that is beyond doubt gains some instead."""
    edges, starts = found.edges, seeds.shape[1]
    k, firm = segmentations.count(edges)[:, None], gains(stack.at(found.free), edges) > _CERTAIN
    firm &= edges[:, 1:-1] < stack.n
    offsets = np.roll(np.linspace(-1, 1, starts + 1)[1:], starts // 2) * (3 + np.sqrt(k))
    fewest = np.maximum(firm.sum(axis=1, keepdims=True), counts[:, :1])
    above = np.abs(np.rint(np.maximum(k, fewest) + offsets).astype(int) - fewest)
    wanted = np.minimum(fewest + above, counts[:, 1:])
    edges, firm = edges.repeat(starts, axis=0), firm.repeat(starts, axis=0)
    each = segmentations.resized(seeds.ravel(), edges, wanted.ravel(), int(stack.target.min_length), firm)
    return each.reshape(*seeds.shape, -1)
