"""Several series' targets as one, on the host, where any number of segments needs no compilation.

Arrays have a row for each series. Tables are laid end to end, and every number of a family becomes a column,
so the family's own functions score all the series in one call.
"""

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import segmentations
from jaxrj.changepoints.segmentations import Edges
from jaxrj.changepoints.target import Target

_BLOCK = 8192  # segments at a time, so that temporary arrays stay in the cache
_LENGTHS = 4.0 * 0.6 ** np.arange(24)
_OFFSETS = np.concatenate([[0.0], _LENGTHS, -_LENGTHS])


def in_blocks(function: Callable[..., Any], *arrays: NDArray[Any]) -> Any:
    """`function` of a few of their last axis at a time."""
    length = arrays[0].shape[-1]
    width = max(_BLOCK * length // max(arrays[0].size, 1), 128)
    with np.errstate(all="ignore"):
        if length <= width:
            return function(*arrays)
        parts = [function(*(a[..., at : at + width] for a in arrays)) for at in range(0, length, width)]
    return jax.tree.map(lambda *blocks: np.concatenate(blocks, arrays[0].ndim - 1), *parts)


def alike(targets: Sequence[Target], kinds: Iterable[Hashable] = ()) -> list[list[int]]:
    """The indices of those that can be stacked, and that agree in `kinds` if it is given."""
    groups, others = collections.defaultdict(list), iter(kinds)
    for index, target in enumerate(targets):
        stacks = len(targets) > 1 and vars(type(target.family)).get("stacks")
        key = (jax.tree.structure(target), len(target.log_length)) if stacks else index
        groups[key, next(others, None)].append(index)
    return list(groups.values())


class Stack(NamedTuple):
    target: Target
    n: NDArray[Any]  # a column
    offset: Any  # where each series' tables start

    @classmethod
    def of(cls, targets: Sequence[Target]) -> "Stack":
        """They are `alike`, and have one prior on locations."""
        n, stride = np.array([[target.n] for target in targets], int), len(targets[0].log_length)
        if len(targets) == 1:
            return cls(targets[0], n, 0)

        def joined(*leaves: Any) -> NDArray[Any]:
            each = np.array(leaves)
            if each.ndim == 1 or each.shape[-1] not in (stride - 1, stride):
                return each[:, None]
            table = np.zeros((*each.shape[1:-1], len(each), stride), each.dtype)
            table[..., : each.shape[-1]] = np.moveaxis(each, 0, -2)
            return table.reshape(*each.shape[1:-1], -1)

        family, tables = jax.tree.map(joined, *(target[:2] for target in targets))
        return cls(targets[0]._replace(family=family, tables=tables), n, stride * np.arange(len(n))[:, None])

    def at(self, free: NDArray[Any]) -> "Stack":
        """With each series' shared parameters fixed at its row of `free`."""
        return self._replace(target=self.target.at(free[:, None]))

    def scores(self, start: NDArray[Any], end: NDArray[Any]) -> NDArray[Any]:
        """Each segment's share of the log posterior, or -inf if it is too short."""
        return in_blocks(lambda a, b: self.target.score(a + self.offset, b + self.offset), start, end)

    def evidence(self, start: NDArray[Any], end: NDArray[Any]) -> NDArray[Any]:
        """Each segment's log evidence, which means nothing if it is empty."""
        family, summarise = self.target.family, self.target.summarise
        return in_blocks(
            lambda a, b: family.log_evidence(summarise(a + self.offset, b + self.offset)), start, end
        )

    def parameter_density(self, edges: Edges) -> Callable[[NDArray[Any]], NDArray[Any]]:
        """log p(y, shared parameters | segmentation), at positions `(..., series, parameters)`."""
        target, real = self.target, edges[:, :-1] < self.n
        with np.errstate(all="ignore"):
            summary = target.summarise(edges[:, :-1] + self.offset, edges[:, 1:] + self.offset)

        @np.errstate(all="ignore")
        def density(free: NDArray[Any]) -> NDArray[Any]:
            family = target.family.at(free := free[..., None, :])
            total = segmentations.total(family.log_evidence(summary), real)[..., None]
            total = total + family.log_common(target.tables) + target.family.log_prior(free)
            return np.fmax(total[..., 0], -np.inf)

        return density

    def locate(self, free: NDArray[Any], edges: Edges) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The shared parameters' mode given a segmentation, each one's conditional spread, and the log
        density there."""
        density, series = self.parameter_density(edges), np.arange(len(free))
        free, spread, moving = free.copy(), np.ones(free.shape), np.ones(len(free), bool)
        top = np.zeros(len(free)) if free.size else density(free)
        for _ in range(8):
            before = free.copy()
            for axis, along in enumerate(np.eye(free.shape[1])):
                values = density(free + _OFFSETS[:, None, None] * along)
                # A normal density falls by (length / sd)² over the two sides together, wherever it is
                # centred.
                with np.errstate(invalid="ignore"):
                    fall = np.fmin(2 * values[0] - values[1:].reshape(2, -1, len(free)).sum(axis=0), np.inf)
                nearest, best = np.abs(fall - 1).argmin(axis=0), values.argmax(axis=0)
                width = _LENGTHS[nearest] / np.sqrt(fall[nearest, series].clip(0.25, 4.0))
                np.copyto(spread[:, axis], width, where=moving)
                np.copyto(top, values[best, series], where=moving)
                free[:, axis] += moving * _OFFSETS[best]
            if not (moving := (np.abs(free - before) > spread).any(axis=1)).any():
                break
        return free, spread, top
