"""Whether ranks are uniform, judged by the worst point of their distribution function (Säilynoja, Bürkner and
Vehtari 2022). Unlike a χ² test this needs no bins, and it sees a small shift of all the ranks."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

_SIMULATIONS = 20_000


class Uniformity:
    """For `count` independent ranks from 0 to `levels` - 1."""

    def __init__(self, count: int, levels: int) -> None:
        self.count, self.expected = count, np.arange(1, levels) / levels
        below = np.arange(count + 1)[:, None]
        lower, upper = (
            stats.binom.cdf(below, count, self.expected),
            stats.binom.sf(below - 1, count, self.expected),
        )
        self._tails = 2 * np.minimum(lower, upper)

    def _worst(self, histograms: NDArray[Any]) -> NDArray[Any]:
        return self._tails[histograms.cumsum(axis=-1)[..., :-1], np.arange(len(self.expected))].min(axis=-1)

    @functools.cached_property
    def _by_chance(self) -> NDArray[Any]:
        even = np.full(len(self.expected) + 1, self.expected[0])
        return np.sort(self._worst(np.random.default_rng(0).multinomial(self.count, even, _SIMULATIONS)))

    def histogram(self, ranks: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(ranks, minlength=len(self.expected) + 1)

    def p_value(self, ranks: NDArray[Any]) -> float:
        """By simulation, or by Bonferroni's bound where that is smaller."""
        worst = self._worst(self.histogram(ranks))
        simulated = (1 + np.searchsorted(self._by_chance, worst, "right")) / (1 + _SIMULATIONS)
        return float(min(simulated, worst * len(self.expected)))

    def band(self, level: float) -> NDArray[Any]:
        """The lowest and highest distribution functions, `(2, levels - 1)`, that pass at `level`."""
        passes = self._tails >= self._by_chance[int(level * _SIMULATIONS)]
        return np.stack([passes.argmax(axis=0), self.count - passes[::-1].argmax(axis=0)]) / self.count
