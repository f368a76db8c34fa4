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

    def memory(self, before: Any, roughness: Any) -> tuple[Any, Any, Any]:
        """What a point takes from one that lay `before` above the height. From an ordinary point it inherits
        a share of that. After an outlier it may follow, or else starts afresh, with its core stretched."""
        far = np.square(np.minimum(np.abs(before) / (_REACH * self.sd * roughness), 1e3))
        outlying = 1 - 1 / (1 + np.square(np.square(far)))
        stretch = roughness * (1 + outlying * (self.sd / self.spread - 1))
        return self.correlation * (1 - outlying) * before, self.persistence * outlying, stretch

    def times(self, factor: float) -> "Noise":
        """In other units."""
        return self._replace(**{name: getattr(self, name) * factor for name in LENGTHS})

    def widened(self, drift: float) -> "Noise":
        return self._replace(scale=math.hypot(self.scale, drift))

    def _outlier_width(self, roughness: Any) -> Any:
        return np.maximum(self.outlier_scale, self.spread * roughness)

    def _step(self, roughness: Any) -> Any:
        """The standard deviation of a point that follows an outlier: that of a difference between two."""
        return math.sqrt(2) * self.spread * roughness

    def density(self, residual: Any, before: Any, roughness: Any = 1.0) -> Any:
        """Of y[t] - height, given y[t - 1] - height."""
        (low, high), masses = self._core()
        inherited, follows, stretch = self.memory(before, roughness)
        scale, width, step = self.scale * stretch, self._outlier_width(roughness), self._step(roughness)
        z = (residual - inherited) / scale
        clipped = np.clip(z, -low, high)
        core = _exp(clipped * (clipped / 2 - z)) * ((1 - self.outliers) / sum(masses)) / scale
        fresh = core + self.outliers / math.pi * width / (width**2 + residual**2)
        stays, decays = (
            share / (_ROOT_TAU * step) * _exp(np.square(residual - kept * before) * (-0.5 / step**2))
            for share, kept in ((1 - self.correlation, 1.0), (self.correlation, self.correlation))
        )
        return (1 - follows) * fresh + follows * (stays + decays)

    def draw(self, rng: np.random.Generator, heights: NDArray[Any], roughness: NDArray[Any]) -> NDArray[Any]:
        """A series, given each point's height. The first point follows one that lay on its height."""
        n = len(heights)
        (low, high), masses = self._core()
        beyond = rng.exponential(size=n)
        middle = special.ndtri(rng.uniform(special.ndtr(-low), special.ndtr(high), n))
        part = rng.choice(3, n, p=np.divide(masses, sum(masses)))
        core = self.scale * np.choose(part, [-low - beyond / low, high + beyond / high, middle])
        outlier = self._outlier_width(roughness) * rng.standard_cauchy(n)
        step = self._step(roughness) * rng.standard_normal(n)
        kept = np.where(rng.random(n) < self.correlation, self.correlation, 1.0)
        is_outlier, chance = rng.random(n) < self.outliers, rng.random(n)
        y = heights + np.where(is_outlier, outlier, roughness * core)
        for t in range(1, n if self.correlation or self.persistence else 0):
            before = y[t - 1] - heights[t]
            inherited, follows, stretch = self.memory(before, roughness[t])
            if chance[t] < follows:
                y[t] = heights[t] + kept[t] * before + step[t]
            elif not is_outlier[t]:
                y[t] = heights[t] + inherited + stretch * core[t]
        return y


def _exp(x: Any) -> Any:
    """Stopping short of underflow, which is slow."""
    return np.exp(np.maximum(x, -600.0))
