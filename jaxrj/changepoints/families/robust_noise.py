"""The noise of `Robust`: the law of a point, given its segment's height and the point before it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

_REACH = 4.0  # a point this many standard deviations from its height is half forgotten by the next
LENGTHS = ("scale", "tail_above", "tail_below", "outlier_scale")
_ROOT_TAU = math.sqrt(2 * math.pi)


class Noise(NamedTuple):
    """The fields are those of `Robust`. `roughness` below multiplies every length but the outliers'."""

    scale: float
    tail_above: float
    tail_below: float
    correlation: float
    outliers: float
    outlier_scale: float
    persistence: float

    @property
    def spread(self) -> float:
        """About the standard deviation of the core."""
        return math.hypot(self.scale, self.tail_above, self.tail_below)

    @property
    def sd(self) -> float:
        """About the standard deviation of ordinary points around their height."""
        return self.spread / math.sqrt(1 - self.correlation**2)

    def _core(self) -> tuple[list[float], list[float]]:
        """Where the lower and upper tails take over, in scales, and the masses of those and the middle."""
        knees = [self.scale / max(tail, 1e-3 * self.scale) for tail in (self.tail_below, self.tail_above)]
        middle = _ROOT_TAU * (sum(math.erf(knee / math.sqrt(2)) for knee in knees) / 2)
        return knees, [*(math.exp(-knee * knee / 2) / knee for knee in knees), middle]

    def memory(self, before: Any, roughness: Any) -> tuple[Any, Any]:
        """What a point inherits from one `before` above the height: a share of that if it was ordinary, or
        else the chance of repeating it."""
        reach = _REACH * self.sd * roughness
        ordinary = 1 / (1 + np.square(np.square(np.square(np.minimum(np.abs(before) / reach, 1e3)))))
        return self.correlation * ordinary * before, self.persistence * (1 - ordinary)

    def times(self, factor: float) -> "Noise":
        """In other units."""
        return self._replace(**{name: getattr(self, name) * factor for name in LENGTHS})

    def widened(self, drift: float) -> "Noise":
        return self._replace(scale=math.hypot(self.scale, drift))

    def _outlier_width(self, roughness: Any) -> Any:
        return np.maximum(self.outlier_scale, self.spread * roughness)

    def density(self, residual: Any, before: Any, roughness: Any = 1.0) -> Any:
        """Of y[t] - height, given y[t - 1] - height."""
        (low, high), masses = self._core()
        inherited, repeats = self.memory(before, roughness)
        scale, width, step = self.scale * roughness, self._outlier_width(roughness), self.spread * roughness
        z = (residual - inherited) / scale
        clipped = np.clip(z, -low, high)
        # Exponentials stop short of underflow, which is slow.
        core = np.exp(np.maximum(clipped * (clipped / 2 - z), -600)) / (scale * sum(masses))
        outlier = width / math.pi / (width**2 + residual**2)
        repeat = np.exp(np.maximum(-np.square((residual - before) / step) / 4, -600)) / step
        fresh = (1 - self.outliers) * core + self.outliers * outlier
        return (1 - repeats) * fresh + repeats * repeat / math.sqrt(4 * math.pi)

    def draw(self, rng: np.random.Generator, heights: NDArray[Any], roughness: NDArray[Any]) -> NDArray[Any]:
        """A series, given each point's height. The first point follows one that lay on its height."""
        n = len(heights)
        (low, high), masses = self._core()
        beyond = rng.exponential(size=n)
        middle = special.ndtri(rng.uniform(special.ndtr(-low), special.ndtr(high), n))
        part = rng.choice(3, n, p=np.divide(masses, sum(masses)))
        core = self.scale * roughness * np.choose(part, [-low - beyond / low, high + beyond / high, middle])
        outlier = self._outlier_width(roughness) * rng.standard_cauchy(n)
        step = math.sqrt(2) * self.spread * roughness * rng.standard_normal(n)
        is_outlier, chance = rng.random(n) < self.outliers, rng.random(n)
        y = heights + np.where(is_outlier, outlier, core)
        for t in range(1, n if self.correlation or self.persistence else 0):
            inherited, repeats = self.memory(y[t - 1] - heights[t], roughness[t])
            y[t] = y[t - 1] + step[t] if chance[t] < repeats else y[t] + inherited * ~is_outlier[t]
        return y
