"""A smooth function of one positive parameter that is costly to evaluate, tabulated over its prior."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxrj.jump.elementary import log, namespace
from jaxrj.jump.padded import take
from jaxrj.priors import Prior

_CELLS, _POINTS = 72, 8
_WIDEST = 30.0  # powers of e below the prior's top
_OFFSETS = np.arange(_POINTS) - (_POINTS - 1) / 2


class Smooth(NamedTuple):
    """In each cell of a grid in log(parameter), the polynomial through the eight nearest grid points."""

    low: Any
    width: Any
    coefficients: Any  # (..., _POINTS, _CELLS), highest power first. A stack of series has further axes

    @classmethod
    def of(cls, function: Callable[[Any], Any], prior: Prior) -> "Smooth":
        low, high = np.log(prior.quantile(np.array([1e-12, 1 - 1e-12])))
        low = max(low, high - _WIDEST)
        width = (high - low) / _CELLS
        grid = low + width * (np.arange(_CELLS + _POINTS - 1) + 0.5 + _OFFSETS[0])
        values = function(np.exp(grid))
        windows = np.lib.stride_tricks.sliding_window_view(values, _POINTS)
        return cls(low, width, np.linalg.solve(np.vander(_OFFSETS), windows.T))

    def at(self, value: Any) -> Any:
        """The function, or -inf outside the grid, where the prior has next to no mass."""
        place = (log(value) - self.low) / self.width
        xp = namespace(place)
        cell = xp.clip(place, 0, _CELLS - 1).astype(np.int32)
        total = 0.0
        first = _CELLS * np.arange(np.size(self.low), dtype=np.int32).reshape(np.shape(self.low))
        for power in range(_POINTS):
            total = total * (place - cell - 0.5) + take(
                self.coefficients[..., power, :].ravel(), first + cell
            )
        return xp.where((place > -0.5) & (place < _CELLS + 0.5), total, -np.inf)
