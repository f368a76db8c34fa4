"""From many drawn segmentations to one list of changes, each reported once."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.curves import Curves

if TYPE_CHECKING:
    import pandas

_KEPT = 0.95  # the share of a change's probability that its interval keeps
_MANY, _MINOR = 10, 0.1  # a change is minor if it is under a tenth of the tenth largest


@dataclasses.dataclass(frozen=True)
class Change:
    """`probability` is that of at least one change from `low` to `high` inclusive, and `index` is the most
    probable place there. `before` and `after` are the mean levels on either side, given that there is a
    change, and `size` is their difference, with its 90% interval. Several columns give arrays of levels.

    `what` names what more probably changed than not, and `parts` has each such aspect's values before and
    after. `relative_size` is `size` as a share of `before`."""

    index: int
    x: Any
    probability: float
    low: int
    high: int
    x_low: Any
    x_high: Any
    before: Any
    after: Any
    size: Any
    size_low: Any
    size_high: Any
    relative_size: Any
    what: tuple[str, ...]
    parts: dict[str, tuple[Any, Any]]
    slope_before: Any = None  # per unit of x, where the family has slopes
    slope_after: Any = None


class Changes(list[Change]):
    """A list of changes, in order."""

    @property
    def have_slopes(self) -> bool:
        return bool(self) and self[0].slope_before is not None

    def to_pandas(self) -> "pandas.DataFrame":
        """One row a change."""
        import pandas

        names = [field.name for field in dataclasses.fields(Change) if field.name != "parts"]
        return pandas.DataFrame(map(vars, self), columns=names if self.have_slopes else names[:-2])

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(index=False)


class Events:
    """The changes of all draws in order of position, each with its neighbours in its own draw."""

    def __init__(self, curves: Curves, min_size: float = 0.0) -> None:
        self.curves = curves
        segment = np.flatnonzero(curves.start)
        if min_size:
            segment = segment[np.abs(np.subtract(*self.sides(segment, segment))).max(axis=1) >= min_size]
        position, draw = curves.start[segment], np.cumsum(curves.start == 0, dtype=np.int32)[segment]
        previous, following = np.full_like(position, -1), np.full_like(position, curves.n)
        np.copyto(previous[1:], position[:-1], where=draw[1:] == draw[:-1])
        np.copyto(following[:-1], position[1:], where=draw[1:] == draw[:-1])
        keys = np.sort(position.astype(np.int64) << 32 | np.arange(len(position)))  # quicker than argsort
        order, self.position = keys & (2**32 - 1), keys >> 32
        self.segment, self.previous, self.following = (
            each.take(order) for each in (segment, previous, following)
        )

    def sides(self, first: NDArray[Any], last: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The level just before the segments `first`, and at the start of the segments `last`."""
        return self.curves.before(first)[:, 0], self.curves.after(last)[:, 0]

    def within(self, low: int, high: int) -> slice:
        return slice(*self.position.searchsorted([low, high + 1]))

    def probability(self, low: int, high: int) -> float:
        """Of at least one change from `low` to `high`."""
        return np.count_nonzero(self.previous[self.within(low, high)] < low) / self.curves.draws

    def _reach(self, low: int, high: int) -> int:
        """Among more changes than this, those of the draws that have none in the interval are a minority."""
        return 2 * round(self.curves.draws * (1 - self.probability(low, high))) + 1

    def _grow(self, low: int, high: int, free: NDArray[Any]) -> tuple[int, int]:
        """Widen an interval while most of the changes gained are the only ones of their draws in it: they
        are then the same change in another place. Changes independent of it are mostly not."""
        for _ in range(2):
            inside = self.within(low, high)
            right = slice(inside.stop, inside.stop + self._reach(low, high))
            high = _furthest(high, self.position[right], self.previous[right] < low, free)
            left = slice(max(inside.start - self._reach(low, high), 0), inside.start)
            low = _furthest(low, self.position[left][::-1], self.following[left][::-1] > high, free)
        return low, high

    def _trim(self, low: int, high: int) -> tuple[int, int]:
        inside = self.within(low, high)
        positions = self.position[inside][self.previous[inside] < low]
        count = max(int(np.ceil(_KEPT * len(positions))), -(-self.curves.draws // 2))
        first = int((positions[count - 1 :] - positions[: len(positions) - count + 1]).argmin())
        return int(positions[first]), int(positions[first + count - 1])

    def intervals(self) -> list[tuple[int, int]]:
        """Disjoint intervals that each hold a change with probability ½ or more. The sharpest go first."""
        half = -(-self.curves.draws // 2)
        firsts = np.flatnonzero(np.diff(self.position[: max(len(self.position) - half + 1, 0)], prepend=-1))
        lows, highs = self.position[firsts], self.position[firsts + half - 1]
        free, tried, found = np.ones(self.curves.n, bool), np.zeros(self.curves.n, bool), []
        order = np.lexsort((firsts - np.searchsorted(self.position, highs, "right"), highs - lows))
        for low, high in zip(lows[order].tolist(), highs[order].tolist(), strict=True):
            if not (free[low] and free[high]) or (tried[low] and tried[high]) or not free[low:high].all():
                continue
            low, high = self._grow(low, high, free)
            if self.probability(low, high) < 0.5:
                tried[low : high + 1] = True
                continue
            free[low : high + 1] = False
            found.append(self._trim(low, high))
        return sorted(found)


def _furthest(edge: int, positions: NDArray[Any], alone: NDArray[Any], free: NDArray[Any]) -> int:
    """The free position, going outwards from `edge`, at which lone changes most outnumber others."""
    allowed = np.logical_and.accumulate(free[positions])
    allowed[:-1] &= positions[1:] != positions[:-1]  # a position's changes go together
    gain = np.cumsum(2 * alone.view(np.int8) - 1, dtype=np.int32) * allowed
    return int(positions[gain.argmax()]) if gain.max(initial=0) > 0 else edge


def _joined(events: Events, intervals: list[tuple[int, int]], seen: NDArray[Any]) -> list[tuple[int, int]]:
    """A step with one observed point halfway up is two changes in a draw, and one to a reader."""

    def size(low: int, high: int) -> NDArray[Any]:
        segments = events.segment[events.within(low, high)]
        return np.subtract(*events.sides(segments, segments)).mean(axis=0)

    joined = intervals[:1]
    for low, high in intervals[1:]:
        if seen[joined[-1][1] : low].sum() <= 1 and size(*joined[-1]) @ size(low, high) > 0:
            low = joined.pop()[0]
        joined.append((low, high))
    return joined


def _touched(events: Events, low: int, high: int, moves: NDArray[Any]) -> NDArray[Any]:
    """`(aspects, columns)`: the probability that the change touches each. Where every change redraws them
    all, it is above ½ for those that clearly move, given their `moves` in each draw."""
    if events.curves.touched is None:
        size = np.abs(moves.mean(axis=0))
        return size / (size + np.sqrt(4 + 2 * np.log(size.size)) * moves.std(axis=0) + 1e-300)
    segments = np.sort(events.segment[events.within(low, high)])
    firsts = np.flatnonzero(np.diff(segments, prepend=-2) > 1)
    chance = np.maximum.reduceat(events.curves.touched[segments], firsts).mean(axis=0)
    # The prior has most changes touch the level, so it counts only as far as its direction is known.
    chance[0] = np.minimum(chance[0], np.abs(np.sign(moves[:, 0]).mean(axis=0)))
    return chance


def find(
    events: Events, probability: NDArray[Any], x: NDArray[Any], seen: NDArray[Any], columns: Sequence[str]
) -> Changes:
    """`probability` is that of a change at each index, and `columns` has their names if y has several."""
    changes, curves = Changes(), events.curves

    def plain(values: NDArray[Any]) -> Any:
        return values if columns else float(values[0])

    for low, high in _joined(events, events.intervals(), seen):
        inside = events.within(low, high)
        segments = events.segment[inside]
        first, last = segments[events.previous[inside] < low], segments[events.following[inside] > high]
        before, after = curves.before(np.sort(first)), curves.after(np.sort(last))
        moves, sides = after - before, np.stack([before.mean(axis=0), after.mean(axis=0)], axis=1)
        touched = _touched(events, low, high, moves)
        touched = touched >= min(0.5, touched.max())
        parts: dict[str, tuple[Any, Any]] = {}
        for aspect in np.flatnonzero(touched.any(axis=1)):
            parts.setdefault(curves.aspects[aspect], (plain(sides[aspect, 0]), plain(sides[aspect, 1])))
        size, index = moves[:, 0], low + int(probability[low : high + 1].argmax())
        with np.errstate(divide="ignore", invalid="ignore"):
            levels = (
                *sides[0],
                size.mean(axis=0),
                *np.quantile(np.sort(size, axis=0), [0.05, 0.95], 0),
                size.mean(axis=0) / np.abs(sides[0, 0]),
            )
        what = (*parts, *(name for name, moved in zip(columns, touched.any(axis=0), strict=False) if moved))
        slopes = map(plain, sides[curves.aspects.index("slope")]) if curves.slope is not None else ()
        at, x_low, x_high = (x[i] if x.dtype.kind in "mM" else x[i].item() for i in (index, low, high))
        place = index, at, len(first) / curves.draws, low, high, x_low, x_high
        fields: list[Any] = [*place, *map(plain, levels), what, parts, *slopes]
        changes.append(Change(*fields))
    return changes


def minor(changes: Changes) -> NDArray[Any]:
    """Which changes in the level or the noise are dwarfed by many others, in every column."""
    if len(changes) <= _MANY:
        return np.zeros(len(changes), bool)
    moves = [(change.size, np.subtract(*change.parts.get("noise", (0.0, 0.0)))) for change in changes]
    sizes = np.array([np.hypot(*move) for move in moves]).reshape(len(changes), -1)
    comparable = [change.parts.keys() <= {"level", "noise"} for change in changes]
    return (sizes < _MINOR * np.sort(sizes, axis=0)[-_MANY]).all(axis=1) & comparable
