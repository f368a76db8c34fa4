"""Rough sizes of a series, that default priors are scaled to."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.families.tables import resolution


def rounding_step(y: NDArray[Any]) -> float:
    """The step that the values were rounded to, or 0 if ties are too rare to matter."""
    distinct = np.count_nonzero(np.diff(np.sort(y))) + 1
    return resolution(y) if distinct <= 0.9 * len(y) else 0.0


def spread(y: NDArray[Any]) -> float:
    """How far levels may lie from the mean. A constant has only its own size to go by."""
    width = float(np.ptp(y))
    return width * max(0.5, 2 * float(np.std((y - y[0]) / width))) if width else abs(float(y[0])) or 1.0


def noise_sd(y: NDArray[Any]) -> float:
    """From second differences, which changes and trends barely touch. It is 0 if most values are tied."""
    return float(np.median(np.abs(np.diff(y, min(2, len(y) - 1))))) / (0.6745 * math.sqrt(6))


def block_sums(values: NDArray[Any], length: int) -> NDArray[Any]:
    """The sums of consecutive blocks of about `length` values."""
    firsts = np.linspace(0, len(values), max(len(values) // length, 1), endpoint=False).astype(int)
    return np.add.reduceat(values, firsts)
