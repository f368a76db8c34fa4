"""Columns of labels, which may show that a file holds several series.

Groups, labels and times are compared as codes: for each row, an integer from 0.
"""

import numpy as np

from jaxrj.files.cells import Column, factorize
from jaxrj.files.dates import MONTHS, WEEKDAYS
from jaxrj.files.table import is_datum

_SMOOTHER = 0.7  # labels set series apart if they leave less than this share of the roughness


def _joint(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A code for each pair that occurs."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _distinct(codes: np.ndarray) -> int:
    return int(codes.max()) + 1


def _repeats(codes: np.ndarray) -> int:
    return len(codes) - _distinct(codes)


def _roughness(y: np.ndarray, label: np.ndarray) -> float:
    """The mean size of a step from one row to the next with the same label."""
    order = np.argsort(label, kind="stable")
    steps = abs(np.diff(y[order], axis=0))[np.diff(label[order]) == 0]
    return np.nansum(steps) / max(np.isfinite(steps).sum(), 1)


def _take_turns(sequence: np.ndarray, period: int) -> bool:
    """Whether labels mostly change from row to row, and come round again."""
    changing = np.diff(sequence) != 0
    recurring = sequence[period:] == sequence[:-period]
    return changing.mean() > 0.8 and recurring.mean() > 0.7


def _follows_calendar(label: np.ndarray, group: np.ndarray, x: np.ndarray, is_text: bool) -> bool:
    """Whether the weekday, the month or, for numbers, the hour settles the label."""
    if x.dtype.kind != "M":
        return False
    cycles = {"D": 7, "M": 12} if is_text else {"D": 7, "M": 12, "h": 24}
    for unit, length in cycles.items():
        phase = _joint(group, x.astype(f"M8[{unit}]").astype(int) % length)
        if phase.max() < len(x) / 2 and _distinct(_joint(phase, label)) == _distinct(phase):
            return True
    return False


def _interleaves(
    column: Column, label: np.ndarray, group: np.ndarray, x: np.ndarray, y: np.ndarray, by_level: bool
) -> bool:
    """Whether labels take turns or, if `by_level`, alternate and differ in level. Numbers must do both."""
    is_text = not column.share(is_datum)
    if _follows_calendar(label, group, x, is_text):
        return False
    sequence = label[np.argsort(group, kind="stable")]
    take_turns = _take_turns(sequence, period=_distinct(label) // _distinct(group))
    alternate = np.count_nonzero(np.diff(sequence)) >= 2 * _distinct(label)
    lie_apart = alternate and _roughness(y, label) < _SMOOTHER * _roughness(y, group)
    if not is_text:
        return take_turns and lie_apart
    return column.head[0].lower() not in {*MONTHS, *WEEKDAYS} and (take_turns or (lie_apart and by_level))


def series_label(others: list[Column], group: np.ndarray, x: np.ndarray, y: np.ndarray, timed: bool) -> str:
    """A column whose labels explain repeats, take turns or, unless `timed` or daily, differ in level."""
    time = _joint(group, np.unique(x, return_inverse=True)[1])
    repeats = _repeats(time)
    many_repeats = repeats >= len(y) / 10
    by_level = repeats > 0 or not (timed or x.dtype == "M8[D]")
    scores, several = {}, False
    for column in others:
        if not column.head or (len(set(column.head)) >= 200 and not many_repeats):
            continue
        label = _joint(group, factorize(column.cells.tolist())[1])
        if not _distinct(group) < _distinct(label) <= len(y) / 2:
            continue
        explains_repeats = many_repeats and repeats >= 10 * _repeats(_joint(time, label))
        splits = explains_repeats or _interleaves(column, label, group, x, y, by_level)
        scores[column.name] = _roughness(y, label) * (_SMOOTHER if splits else 1)
        several = several or splits
    return min(scores, key=scores.__getitem__) if several else ""
