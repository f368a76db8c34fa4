"""A family's evidence for a series, approximated at its best segmentation and shared parameters. Series that
can be stacked are searched together."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import segmentations, spacing
from jaxrj.changepoints.families import Columns, Family
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.location_weights import best_splits
from jaxrj.changepoints.segmentations import Edges
from jaxrj.changepoints.stack import Stack, alike
from jaxrj.changepoints.target import Target
from jaxrj.run.inputs import bucket

_GRID = 16  # points between the trial changes that every search starts with
_PASSES = 4
_RANKS = 64  # for each nat that a change earns, near 0


class Assessment(NamedTuple):
    family: Family  # with its defaults settled
    series: Series
    edges: NDArray[Any]  # 0, the changes, and n
    free: NDArray[Any]
    log_evidence: float

    def residuals(self) -> Any:
        return self.family.at(self.free).residuals(self.series, self.edges)


def log_prior(edges: Edges) -> NDArray[Any]:
    """Of each segmentation, under the default count and spacing."""
    k, lengths = segmentations.count(edges), np.diff(edges)
    ways = spacing.log_normaliser("spread", edges[:, -1], k, 1)
    return segmentations.total(np.log(lengths.clip(1)), lengths > 0) - ways - np.log((k + 1) * (k + 2))


@np.errstate(all="ignore")
def gains(stack: Stack, edges: Edges) -> NDArray[Any]:
    """The log evidence that each change adds to the others."""
    begins = np.concatenate([edges[:, :-1], edges[:, :-2]], axis=1)
    evidence, size = (
        stack.evidence(begins, np.concatenate([edges[:, 1:], edges[:, 2:]], axis=1)),
        edges.shape[1] - 2,
    )
    return evidence[:, :size] + evidence[:, 1 : size + 1] - evidence[:, size + 1 :]


@np.errstate(all="ignore")
def prune(stack: Stack, edges: Edges, most: NDArray[Any] | None = None) -> Edges:
    """Drop the changes that don't earn their cost under the default prior, and the weakest of any over the
    `most` that each series may have."""

    def ranks(edges: Edges) -> NDArray[Any]:
        inverse, room = 1 / (edges[:, 1:] - edges[:, :-1]), stack.n / segmentations.count(edges)[:, None]
        sliver = np.maximum((inverse[:, 1:] + inverse[:, :-1]) * (room / 4), 1.0)  # which the prior dislikes
        gain = gains(stack, edges) - np.log(room * sliver)
        return np.floor(np.copysign(np.fmin(_RANKS * np.log(1 + np.abs(gain)), 1e6), gain))

    def surplus(edges: Edges) -> NDArray[Any]:
        """Negative for as many of the weakest as there are changes too many."""
        rank, over = ranks(edges), (segmentations.count(edges) - most)[:, None]
        ordered = np.sort(np.where(edges[:, 1:-1] < stack.n, rank, np.inf), axis=1)
        return np.where(over > 0, rank - np.take_along_axis(ordered, (over - 1).clip(0), 1) - 1, 0.0)

    edges = segmentations.merge(edges, ranks)
    return (
        edges
        if most is None or (segmentations.count(edges) <= most).all()
        else segmentations.merge(edges, surplus)
    )


def improve(stack: Stack, edges: Edges) -> Edges:
    """Move every other change to its best place, then the rest; then try a new one in each segment."""
    edges = segmentations.kept(edges, np.arange(edges.shape[1] - 2) % 2 == 0)
    edges = segmentations.of(best_splits(stack, edges), stack.n)
    for _ in range(2):
        edges = segmentations.union(edges, best_splits(stack, edges))
    return prune(stack, edges)


def _log_places(stack: Stack, edges: Edges) -> NDArray[Any]:
    """What summing over each change's nearby places, and not just its best, adds to the log evidence."""
    offsets, real = np.arange(-_GRID, _GRID + 1), edges[:, 1:-1] < stack.n
    left, best, right = (
        part.repeat(len(offsets), axis=1) for part in (edges[:, :-2], edges[:, 1:-1], edges[:, 2:])
    )
    places = np.clip(best + np.resize(offsets, best.shape[1]), left, right)
    # A change keeps to its own side of the way to each neighbour, so that no segmentation counts twice.
    own = (2 * places > left + best) & (2 * places <= right + best)
    scores = np.where(own, stack.scores(left, places) + stack.scores(places, right), -np.inf)
    scores = scores.reshape(*real.shape, len(offsets))
    return segmentations.total(np.logaddexp.reduce(scores, axis=2) - scores[..., _GRID], real)


class _Found(NamedTuple):
    """For each series of a stack."""

    edges: Edges
    free: NDArray[Any]
    log_evidence: NDArray[Any]

    def unless(self, other: "_Found", allowed: NDArray[Any]) -> "_Found":
        """With the `other`'s rows where they are better, and `allowed`."""
        better = allowed & (other.log_evidence > self.log_evidence)
        edges = np.where(better[:, None], *segmentations.aligned(other.edges, self.edges))
        free = np.where(better[:, None], other.free, self.free)
        return _Found(edges, free, np.where(better, other.log_evidence, self.log_evidence))


def _assess(parts: list[Stack], edges: Edges, free: NDArray[Any]) -> _Found:
    """With the shared parameters integrated out by Laplace's method, from a start at `free`. Given the
    changes, the `parts` are separate problems."""
    total, modes = log_prior(edges), []
    for part, start in zip(parts, np.split(free, len(parts), axis=1), strict=True):
        mode, spread, top = part.locate(start, edges)
        total = total + top + np.log(math.sqrt(2 * math.pi) * spread).sum(axis=1)
        modes.append(mode)
    return _Found(edges, np.concatenate(modes, axis=1), total)


@np.errstate(all="ignore")
def _climb(stack: Stack, parts: list[Stack], start: _Found, rival: NDArray[Any]) -> _Found:
    best = latest = start
    trial = segmentations.union(start.edges, segmentations.regular(stack.n, _GRID))
    going = np.ones(len(rival), bool)
    for _ in range(_PASSES):
        fixed = stack.at(latest.free)
        trial = improve(fixed, prune(fixed, trial))
        if not (going := going & np.not_equal(*segmentations.aligned(trial, latest.edges)).any(axis=1)).any():
            break
        before, latest = latest.log_evidence, _assess(parts, trial, latest.free)
        best = best.unless(latest, going)
        going &= np.abs(latest.log_evidence - before) > np.fmax(1.0, (rival - best.log_evidence) / 4)
        if not going.any():
            break
    k = segmentations.count(best.edges)
    if not (open_ := (k > 0) & (best.log_evidence >= rival - stack.n[:, 0] / 4)).any():
        return best
    # False changes shrink the noise, which then seems to confirm them. Those that stand under the parameters
    # of no change at all are a way out.
    none = _assess(parts, best.edges[:, [0, -1]], best.free)
    sure = prune(stack.at(none.free), best.edges)
    if (fewer := open_ & (segmentations.count(sure) > 0) & (segmentations.count(sure) < k)).any():
        best = best.unless(_assess(parts, sure, best.free), fewer)
    places = np.where(open_, _log_places(stack.at(best.free), best.edges), 0.0)
    return best._replace(log_evidence=best.log_evidence + places).unless(none, open_)


def _bare(family: Family, series: Series, size: int) -> Target:
    """Scores are evidence alone. The comparison ignores the user's prior on changes: what the noise is like
    doesn't depend on how many changes they care to see."""
    return Target(family, family.tables(series, size), len(series.y), 1, np.zeros(size + 1), None)


class Task(NamedTuple):
    """A search from another family's `edges`, or from the finest segmentation. It ends early once it is far
    behind a `rival` log evidence."""

    family: Family
    series: Series
    edges: NDArray[Any] | None = None
    rival: float = -np.inf


def search(tasks: Sequence[Task], climb: bool = True) -> list[Assessment]:
    """Without `climb`, each only assesses the segmentation that it starts from."""
    tasks = [task._replace(family=task.family.with_defaults(task.series)) for task in tasks]
    targets = [_bare(task.family, task.series, bucket(len(task.series.y), 2)) for task in tasks]
    found: dict[int, Assessment] = {}
    for group in alike(targets, (task.edges is None for task in tasks)):
        own, stack = [tasks[index] for index in group], Stack.of([targets[index] for index in group])
        parts, (family, series, *_) = [stack], own[0]
        if isinstance(family, Columns):
            parts = [
                Stack.of([_bare(*each, len(series.y))])
                for each in zip(family.each, series.columns(), strict=True)
            ]
        free = np.array([task.family.first_position(task.series) for task in own])
        if given := [task.edges[None] for task in own if task.edges is not None]:
            edges = np.concatenate(segmentations.aligned(*given))
        else:
            edges = prune(stack.at(free), segmentations.regular(stack.n, 1))
        best = _assess(parts, edges, free)
        if climb:
            best = _climb(stack, parts, best, np.array([task.rival for task in own]))
        for index, task, k, *row in zip(group, own, segmentations.count(best.edges), *best, strict=True):
            found[index] = Assessment(task.family, task.series, row[0][: k + 2], *row[1:])
    return [found[index] for index in range(len(tasks))]
