"""The series as the comparison sees it: of bounded length, with rounding undone and spikes marked."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from jaxrj.changepoints.families import scales
from jaxrj.changepoints.families.base import Series

_WINDOWS, _WINDOW = 8, 1024
LONG = 12 * _WINDOW
_SPIKE = 6.0  # noise standard deviations from the median of five neighbours
_HUGE = 25.0
_NEIGHBOURS = 8  # on each side, that set the local size of the noise


def _heights(y: NDArray[Any]) -> NDArray[Any]:
    if len(y) < 8 or not np.ptp(y):
        return np.zeros(len(y))
    jumps = np.abs(np.diff(y)) / (0.6745 * math.sqrt(2))
    usual = max(np.median(jumps), 1e-9 * np.ptp(y))
    height = y - np.sort(sliding_window_view(np.pad(y, 2, mode="reflect"), 5), axis=1)[:, 2]
    if (tall := np.flatnonzero(np.abs(height) > _SPIKE * usual)).size:
        around = sliding_window_view(np.pad(jumps, _NEIGHBOURS, mode="reflect"), 2 * _NEIGHBOURS)
        usual = np.full(len(y), max(usual, scales.rounding_step(y)))
        usual[tall] = np.maximum(usual[tall], np.median(around[tall], axis=1))
    return height / usual


def spike_heights(series: Series) -> NDArray[Any]:
    """How far each spike of one or two points stands out, signed, and 0 elsewhere."""
    heights = np.array([_heights(y) for y in series.y.reshape(len(series.y), -1).T])
    tallest = np.take_along_axis(heights, np.abs(heights).argmax(axis=0)[None], axis=0)[0]
    return np.where(np.abs(tallest) > _SPIKE, tallest, 0.0)


def spike_log_density(series: Series, spikes: NDArray[Any]) -> float:
    """Of the spikes, if they come at an unknown rate and fall anywhere in the series' range."""
    count, n = int(spikes.sum()), len(spikes)
    if not count:
        return 0.0
    places = math.lgamma(count + 1) + math.lgamma(n - count + 1) - math.lgamma(n + 1) - math.log(count + 1)
    widths = np.ptp(series.y, axis=0)
    return places - count * float(np.log(widths, where=widths > 0, out=np.zeros_like(widths)).sum())


def slivers(series: Series, edges: NDArray[Any], longest: int) -> NDArray[Any]:
    """The indices in segments of up to `longest` points after which the series goes straight back."""
    y, lengths = series.y.reshape(len(series.y), -1), np.diff(edges)
    levels = np.add.reduceat(y, edges[:-1]) / lengths[:, None]
    up, down = levels[1:-1] - levels[:-2], levels[1:-1] - levels[2:]
    returns = (2 * np.abs(up - down) < np.abs(up + down)).any(axis=1)
    lone = returns & (lengths[1:-1] <= longest) & (np.minimum(lengths[:-2], lengths[2:]) > 2)
    return series.index[np.repeat(np.pad(lone, 1), lengths)] if len(lone) else series.index[:0]


def excerpt(series: Series, heights: NDArray[Any]) -> tuple[Series, NDArray[Any]]:
    """What to compare families on, and its spikes' heights. Of a long series that is evenly spread windows
    and the surroundings of any hugest spikes, with the gaps in x closed."""
    n = len(heights)
    if n <= LONG:
        return series, heights
    firsts = np.linspace(0, n - _WINDOW, _WINDOWS).astype(int)
    parts = [np.arange(first, first + _WINDOW) for first in firsts]
    huge = [at for at in (heights.argmin(), heights.argmax()) if abs(heights[at]) > _HUGE]
    chosen = np.unique(np.concatenate(parts + [np.arange(at - 32, at + 32).clip(0, n - 1) for at in huge]))
    x = np.cumsum(series.x[chosen] - series.x[(chosen - 1).clip(0)])
    return series.part(chosen)._replace(x=x), heights[chosen]


def varying(series: Series) -> Series:
    """Without constant columns, which any family fits as closely as it is allowed to."""
    if series.y.ndim == 1 or not (moves := np.ptp(series.y, axis=0) > 0).any():
        return series
    return series.column(int(moves.argmax())) if moves.sum() == 1 else series._replace(y=series.y[:, moves])


def overview(series: Series) -> Series:
    """The means of blocks of a long series, which show what is too slow for an excerpt."""
    length = max(len(series.y) // (_WINDOWS * _WINDOW), 4)
    count = len(series.y) // length
    y, x = (a[: count * length].reshape(count, length, *a.shape[1:]).mean(axis=1) for a in series[:2])
    return Series(y, x, {}, np.arange(count))


def unrounded(series: Series) -> tuple[Series, float]:
    """Each rounded value moved at random within its interval, so that no density is rewarded for ties; and
    the log volume that turns the density of the whole into a probability, to compare with that of counts."""
    steps = np.array([scales.rounding_step(y) for y in series.y.reshape(len(series.y), -1).T])
    jitter = (np.random.default_rng(0).random(series.y.shape) - 0.5) * steps
    return series._replace(y=series.y + jitter), len(series.y) * float(np.log(steps[steps > 0]).sum())
