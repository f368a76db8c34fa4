"""The parts and versions of a series that families are compared on."""

import numpy as np

from jaxrj.changepoints.families import scales
from jaxrj.changepoints.families.base import Series

_WINDOWS, _WINDOW = 8, 1024
_LONG = 12 * _WINDOW


def excerpt(series: Series) -> Series:
    """Of a long series: evenly spread windows and the surroundings of its sharpest spikes, with the gaps in x
    closed."""
    if (n := len(series.y)) <= _LONG:
        return series
    parts = [np.arange(first, first + _WINDOW) for first in np.linspace(0, n - _WINDOW, _WINDOWS).astype(int)]
    for column in series.columns():
        rise, fall = np.diff(column.y[:-1]), -np.diff(column.y[1:])
        for at in (np.minimum(rise, fall).argmax(), np.maximum(rise, fall).argmin()):
            parts.append(np.arange(at - 32, at + 32).clip(0, n - 1))
    chosen = np.unique(np.concatenate(parts))
    return series.part(chosen)._replace(x=np.cumsum(series.x[chosen] - series.x[(chosen - 1).clip(0)]))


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
