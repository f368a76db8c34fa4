"""The centring of `Volatility`, fitted to the marginal law of the returns so far.

It matches the running means of |y| and y², which take constant time and memory to keep.
"""

import itertools
import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

_RATIOS = np.geomspace(0.05, 20, 200)  # of shape to mean
_SIZES = 2 / math.pi * np.sqrt(_RATIOS) * special.k0e(_RATIOS)  # E|y| at a mean of 1
_PRIOR_COUNT = 30.0
_WILD = 30.0  # a return counts as at most this many times the mean size, lest one bad price mar the rest


def _add(sums: tuple[float, ...], size: float) -> tuple[float, ...]:
    if math.isnan(size):
        return sums
    size = min(size, _WILD * sums[1] / sums[0])
    return sums[0] + 1, sums[1] + size, sums[2] + size * size


class Centring(NamedTuple):
    names: tuple[str, ...]  # of the fields that the user left out
    sums: Any  # of 1, |y| and y²

    @classmethod
    def of(cls, names: tuple[str, ...], window: NDArray[Any]) -> Self:
        """It starts from imagined returns of the window's mean size and of a usual kurtosis, 6."""
        size = float(np.abs(window).mean())
        return cls(names, _PRIOR_COUNT * np.array([1, size, (size / np.interp(1, _RATIOS, _SIZES)) ** 2]))

    def follow(self, y: NDArray[Any]) -> tuple[Self, dict[str, NDArray[Any]]]:
        """The fitted values before each return, and after the last."""
        steps = itertools.accumulate(np.abs(y).tolist(), _add, initial=tuple(self.sums.tolist()))
        sums = np.array(list(steps)).T
        size, square = sums[1:] / sums[0]
        relative = np.clip(size / np.sqrt(square), _SIZES[0], _SIZES[-1])
        mean = (size / relative) ** 2  # the mean square, unless the kurtosis is out of bounds
        fitted = {"mean": mean, "shape": mean * np.interp(relative, _SIZES, _RATIOS)}
        return self._replace(sums=sums[:, -1]), {name: fitted[name] for name in self.names}
