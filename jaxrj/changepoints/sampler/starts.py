"""Cheap approximate segmentations, for chains to start around."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import evaluate
from jaxrj.changepoints.target import Target


def merge_upwards(target: Target, free: NDArray[Any], most: int) -> list[tuple[NDArray[Any], float]]:
    """Nested segmentations from fine to coarse, as (changes, total score), the last with at most `most`.

    From the finest allowed, changes that earn less than a rising bar are removed, each only when it earns
    less than both its neighbours. Unlike splitting from the top, this finds short bumps.
    """
    n, shortest = int(target.n), int(target.min_length)
    edges = np.append(np.arange(0, n - shortest + 1, shortest), n)
    single = evaluate.scores(target, free, edges[:-1], edges[1:])
    joined = evaluate.scores(target, free, edges[:-2], edges[2:])
    levels: list[tuple[NDArray[Any], float]] = []
    bar = 1.0
    # The bars are on evidence alone: the spread prior's pull would leave only evenly spaced changes.
    log_length = np.asarray(target.log_length)
    while True:
        lengths = np.diff(edges)
        gain = single[:-1] + single[1:] - joined
        gain -= log_length[lengths[:-1]] + log_length[lengths[1:]] - log_length[lengths[:-1] + lengths[1:]]
        while not (gain < bar).any():
            if not levels or len(levels[-1][0]) > len(gain):
                levels.append((edges[1:-1], float(single.sum())))
            if not len(gain) or (bar > 4 * math.log(n) and len(gain) <= most):
                return levels
            bar *= 1.5
        # Every other change wins a tie, so that a constant series halves at each turn.
        around, even = np.concatenate([[np.inf], gain, [np.inf]]), np.arange(len(gain)) % 2 == 0
        lowest = np.minimum(around[:-2], around[2:])
        drop = (gain < bar) & ((gain < lowest + 1e-9) & even | (gain < lowest - 1e-9))
        drop[gain.argmin()] |= not drop.any()
        single[:-1][drop] = joined[drop]
        stale = (np.append(drop[1:], False) | np.append(False, drop[:-1]))[~drop]
        single, joined = single[np.append(True, ~drop)], joined[~drop]
        edges = edges[np.concatenate([[True], ~drop, [True]])]
        joined[stale] = evaluate.scores(target, free, edges[:-2][stale], edges[2:][stale])


def resize(rng: np.random.Generator, changes: NDArray[Any], k: int, n: int, shortest: int) -> NDArray[Any]:
    """Drop changes at random, or add them at random, until there are k."""
    if k <= len(changes):
        return np.sort(rng.choice(changes, k, replace=False))
    added = np.sort(np.append(changes, rng.integers(1, n, k - len(changes))))
    # Less the room that the segments before it need, each change's place must simply not decrease.
    needed = shortest * np.arange(1, k + 1)
    return np.maximum.accumulate(np.clip(added - needed, 0, n - (k + 1) * shortest)) + needed
