"""A family's evidence for a series, approximated at its best segmentation and shared parameters."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import evaluate, location_weights, spacing
from jaxrj.changepoints.families import Columns, Family
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.target import Target

_GRID = 16  # points between the trial changes that every search starts with
_PASSES = 4
NO_CHANGES = np.zeros(0, int)


class Assessment(NamedTuple):
    family: Family  # with its defaults settled
    series: Series
    changes: NDArray[Any]
    free: NDArray[Any]
    log_evidence: float

    @property
    def edges(self) -> NDArray[Any]:
        return np.concatenate([[0], self.changes, [len(self.series.y)]])

    def residuals(self) -> Any:
        return self.family.at(self.free).residuals(self.series, self.edges)


def _bare(family: Family, series: Series) -> Target:
    """Scores are evidence alone. The comparison ignores the user's prior on changes: what the noise is like
    doesn't depend on how many changes they care to see."""
    n = len(series.y)
    return Target(family, family.tables(series, n), n, 1, np.zeros(n + 1), None)


def log_prior(changes: NDArray[Any], n: int) -> float:
    """Of a segmentation, under the default count and spacing."""
    k = len(changes)
    ways = spacing.log_normaliser("spread", n, np.array(k), 1)
    return float(np.log(np.diff(changes, prepend=0, append=n)).sum() - ways - math.log((k + 1) * (k + 2)))


class Search:
    def __init__(self, family: Family, series: Series) -> None:
        self.family, self.series, self.n = family.with_defaults(series), series, len(series.y)
        self.target = _bare(self.family, series)
        self.parts = [self.target]  # given the changes, columns are separate problems
        if isinstance(self.family, Columns):
            self.parts = [_bare(each, series.column(j)) for j, each in enumerate(self.family.each)]

    def assess(self, changes: NDArray[Any], free: NDArray[Any]) -> Assessment:
        """With the shared parameters integrated out by Laplace's method, from a start at `free`."""
        total, modes = log_prior(changes, self.n), []
        for part, start in zip(self.parts, np.split(free, len(self.parts)), strict=True):
            mode, spread = evaluate.locate(part, start, changes)
            total += evaluate.parameter_density(part, changes, mode[None])[0]
            total += np.log(math.sqrt(2 * math.pi) * spread).sum()
            modes.append(mode)
        return Assessment(self.family, self.series, changes, np.concatenate(modes), total)

    def log_places(self, found: Assessment) -> float:
        """What summing over each change's nearby places, and not just its best, adds to the log evidence."""
        edges, offsets = found.edges[:, None], np.arange(-_GRID, _GRID + 1)
        left, right, places = np.broadcast_arrays(edges[:-2], edges[2:], edges[1:-1] + offsets)
        # A change keeps to its own side of the way to each neighbour, so that no segmentation counts twice.
        own = (2 * places > left + edges[1:-1]) & (2 * places <= right + edges[1:-1]) & (places < right)
        scores = np.full(places.shape, -np.inf)
        scores[own] = sum(
            evaluate.scores(self.target, found.free, start[own], end[own])
            for start, end in ((left, places), (places, right))
        )
        return float((np.logaddexp.reduce(scores, axis=1) - scores[:, _GRID]).sum())

    def prune(self, changes: NDArray[Any], free: NDArray[Any]) -> NDArray[Any]:
        """Drop the changes that don't earn their prior cost, the weakest of neighbours first."""
        family, edges = self.family.at(free), np.concatenate([[0], changes, [self.n]])
        while k := len(edges) - 2:
            begins, ends = np.concatenate([edges[:-1], edges[:-2]]), np.concatenate([edges[1:], edges[2:]])
            scores = family.log_evidence(family.summarise(self.target.tables, begins, ends))
            gain = scores[:k] + scores[1 : k + 1] - scores[k + 1 :] + 1e-6 * (np.arange(k) % 2)
            inverse = 1 / np.diff(edges)  # the spread prior charges more for a sliver
            gain -= np.log(self.n / k * np.maximum((inverse[1:] + inverse[:-1]) * self.n / (4 * k), 1.0))
            around = np.concatenate([[np.inf], gain, [np.inf]])
            drop = (gain < 0) & (gain <= around[:-2]) & (gain < around[2:])
            if not drop.any():
                break
            edges = edges[np.concatenate([[True], ~drop, [True]])]
        return edges[1:-1]

    def splits(self, changes: NDArray[Any], free: NDArray[Any]) -> NDArray[Any]:
        """The best place for one more change in each segment that has room."""
        gains = location_weights.birth_gains(self.target, free, changes)
        firsts = np.append(0, changes)
        gains[firsts] = -np.inf
        best = np.repeat(np.fmax.reduceat(gains, firsts), np.diff(firsts, append=self.n))
        places = np.flatnonzero((gains == best) & (best > -np.inf))
        return places[np.diff(np.searchsorted(changes, places), prepend=-1) > 0]

    def improve(self, changes: NDArray[Any], free: NDArray[Any]) -> NDArray[Any]:
        """Move every other change to its best place, then the rest; then try a new one in each segment."""
        if len(changes):
            moved = self.splits(changes[::2], free)
            changes = np.union1d(moved, self.splits(moved, free))
        return self.prune(np.union1d(changes, self.splits(changes, free)), free)

    def run(self, initial: NDArray[Any] | None = None, rival: float = -np.inf) -> Assessment:
        """Climb from another family's changes, or from the finest segmentation. The search ends early once
        it is far behind a `rival` log evidence."""
        with np.errstate(all="ignore"):
            free = self.family.first_position(self.series)
            if initial is None:
                initial = self.prune(np.arange(1, self.n), free)
            best = latest = self.assess(initial, free)
            trial = np.union1d(initial, np.arange(_GRID, self.n, _GRID))
            for _ in range(_PASSES):
                changes = self.improve(self.prune(trial, latest.free), latest.free)
                if np.array_equal(changes, latest.changes):
                    break
                trial, before = changes, latest.log_evidence
                latest = self.assess(changes, latest.free)
                best = max(best, latest, key=merit)
                if not abs(latest.log_evidence - before) > max(1.0, (rival - best.log_evidence) / 4):
                    break
            if not len(best.changes) or best.log_evidence < rival - self.n / 4:
                return best
            # False changes shrink the noise, which then seems to confirm them. Those that stand under the
            # parameters of no change at all are a way out.
            none = self.assess(NO_CHANGES, best.free)
            if 0 < len(sure := self.prune(best.changes, none.free)) < len(best.changes):
                best = max(best, self.assess(sure, best.free), key=merit)
            return max(none, best._replace(log_evidence=best.log_evidence + self.log_places(best)), key=merit)


def merit(assessment: Assessment) -> float:
    return assessment.log_evidence
