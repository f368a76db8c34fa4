"""Segmentations of several series at once, on the host.

Each is a row of *edges*: 0, its changes in order, and then its series' length n as often as fills the row. No
function here lets one row affect another, so a series gets the same answer whatever others go with it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.jump.stream import Stream

type Edges = NDArray[Any]


def packed(values: NDArray[Any], keep: NDArray[Any], fill: Any) -> NDArray[Any]:
    """Each row's kept values, moved to its front and followed by `fill`."""
    if len(values) == 1:
        return values[keep][None]
    counts = keep.sum(axis=1, keepdims=True)
    rows = np.full((len(values), counts.max()), fill, values.dtype)
    rows[np.arange(counts.max()) < counts] = values[keep]
    return rows


def of(changes: NDArray[Any], n: NDArray[Any]) -> Edges:
    """From rows of changes in any order, with repeats and places from n up ignored. `n` is a column."""
    edges = np.sort(np.concatenate([0 * n, np.minimum(changes, n), n], axis=1), axis=1)
    return kept(edges, edges[:, 1:-1] > edges[:, :-2])


def kept(edges: Edges, keep: NDArray[Any]) -> Edges:
    """With only the changes that `keep` marks."""
    changes, n = edges[:, 1:-1], edges[:, -1:]
    return np.concatenate([edges[:, :1], packed(changes, keep & (changes < n), n), n], axis=1)


def union(edges: Edges, changes: NDArray[Any]) -> Edges:
    return of(np.concatenate([edges[:, 1:-1], changes], axis=1), edges[:, -1:])


def regular(n: NDArray[Any], length: int) -> Edges:
    """With segments of this length, but for the last, which may be up to twice as long."""
    changes = np.arange(length, n.max() - length + 1, length)
    return np.concatenate([0 * n, np.where(changes <= n - length, changes, n), n], axis=1)


def count(edges: Edges) -> NDArray[Any]:
    """Each row's k."""
    return (edges[:, 1:] < edges[:, -1:]).sum(axis=1)


def aligned(*each: Edges) -> list[Edges]:
    """With rows of one length."""
    columns = np.arange(max(edges.shape[1] for edges in each))
    return [edges.take(columns, axis=1, mode="clip") for edges in each]


def total(values: NDArray[Any], real: NDArray[Any]) -> NDArray[Any]:
    """Along the last axis, in order, so that not even rounding depends on the padding."""
    return np.where(real, values, 0.0).cumsum(axis=-1)[..., -1] if real.size else np.zeros(len(real))


def merge(edges: Edges, ranks: Callable[[Edges], NDArray[Any]]) -> Edges:
    """Greedy segmentation from the bottom up, which unlike splitting from the top finds short bumps.

    Changes whose `ranks` are negative are dropped, each only when it ranks below both its neighbours. Ranks
    are whole numbers, and ties go to every other change, so that a smooth stretch halves at each turn.
    """
    while size := edges.shape[1] - 2:
        rank = np.full((len(edges), size + 2), np.inf)
        np.add(ranks(edges), np.arange(size) % 2 / 2, out=rank[:, 1:-1], where=edges[:, 1:-1] < edges[:, -1:])
        drop = rank[:, 1:-1] < np.minimum(np.minimum(rank[:, :-2], rank[:, 2:]), 0.0)
        if not drop.any():
            break
        edges = kept(edges, ~drop)
    return edges


def resized(seeds: NDArray[Any], edges: Edges, k: NDArray[Any], shortest: int, firm: Any = False) -> Edges:
    """Each row with changes dropped at random, the `firm` ones last, or added at random, until it has k. Each
    has its own seed."""
    changes, n, k = edges[:, 1:-1], edges[:, -1:], k[:, None]
    wanted = k - count(edges)[:, None]
    uniform = Stream(seeds[:, None]).uniforms_at(np.arange(max(changes.shape[1], wanted.max())), 2)
    order = np.where(changes < n, uniform[0][:, : changes.shape[1]] - firm, 1.0)
    rank = order.argsort(axis=1).argsort(axis=1)
    added = np.where(np.arange(uniform[1].shape[1]) < wanted, 1 + (uniform[1] * (n - 1)).astype(int), n)
    changes = np.sort(np.concatenate([np.where(rank < k, changes, n), added], axis=1), axis=1)[:, : k.max()]
    # Less the room that the segments before it need, each change's place must simply not decrease.
    needed = shortest * np.arange(1, k.max() + 1)
    changes = np.maximum.accumulate(np.clip(changes - needed, 0, n - (k + 1) * shortest), axis=1) + needed
    return np.concatenate([0 * n, np.where(needed <= shortest * k, changes, n), n], axis=1)


def resize(rng: np.random.Generator, changes: NDArray[Any], k: int, n: int, shortest: int) -> NDArray[Any]:
    """`resized` for the changes of one series."""
    edges = np.concatenate([[0], changes, [n]]).astype(int)
    return resized(rng.bit_generator.random_raw(1), edges[None], np.array([k]), shortest)[0, 1:-1]
