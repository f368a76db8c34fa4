"""The centring of `Volatility`, fitted to the marginal law of the returns so far.

It matches the running means of |y| and y², which take constant time and memory to keep.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

_RATIOS = np.geomspace(0.05, 20, 200)  # of shape to mean
_SIZES = 2 / math.pi * np.sqrt(_RATIOS) * special.k0e(_RATIOS)  # E|y| at a mean of 1
_PRIOR_COUNT = 30.0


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
        terms = np.nan_to_num([1 + 0 * y, np.abs(y), y * y])
        sums = np.cumsum(np.column_stack([self.sums, terms]), axis=1)
        size, square = sums[1:] / sums[0]
        relative = np.clip(size / np.sqrt(square), _SIZES[0], _SIZES[-1])
        mean = (size / relative) ** 2  # the mean square, unless one wild return dominates it
        fitted = {"mean": mean, "shape": mean * np.interp(relative, _SIZES, _RATIOS)}
        return self._replace(sums=sums[:, -1]), {name: fitted[name] for name in self.names}
