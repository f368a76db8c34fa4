"""What `Gaussian` and `Linear` share: a regression in each segment, under normal AR(1) noise.

With correlation ρ, and the noise starting afresh in each segment, the likelihood needs only the product

    <u, v> = (1 - ρ)² Σ u v + ρ Σ Δu Δv + ρ (1 - ρ) (u v at the first point + u v at the last)

of 1, x and y with each other. Everything is in units of the level's prior, so that no offset or scale of
the data costs precision.
"""

import abc
import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.families import scales
from jaxrj.changepoints.families.base import Family, Series, segment_means
from jaxrj.changepoints.families.criticism import dither
from jaxrj.changepoints.families.tables import prefix_sums, range_sum
from jaxrj.jump.elementary import log, log_gamma, namespace
from jaxrj.jump.padded import take, widen
from jaxrj.jump.stream import Stream
from jaxrj.priors import Gamma, LogUniform, Normal, Prior, Uniform
from jaxrj.priors.continuous import parameter
from jaxrj.priors.settings import choice, number

OWN_SHAPE = 1.0  # a segment's own variance is InverseGamma(OWN_SHAPE, OWN_SHAPE · noise²)
# The level's prior is at least this many times the noise between neighbours. Levels that were expected to
# differ by no more than the noise's own slow swings would be found in any series.
_WIDTH = {False: 8.0, True: 30.0}
_FINEST = 3e-7  # times √n: noise any smaller, relative to the levels, is lost in sums of squares


class Product(NamedTuple):
    """The three sums in <u, v>. Without autocorrelation only the first is used."""

    plain: Any
    steps: Any = 0.0
    ends: Any = 0.0


class Regression(NamedTuple):
    explained: Any  # how much of <y, y> the segment's own parameters account for
    occam: Any  # the determinant of their posterior precision, over that of their prior


class NormalNoise(Family):
    noise: Any
    correlation: Any
    level: Any
    resolution: Any
    autocorrelated: bool

    @property
    @abc.abstractmethod
    def own_noise(self) -> bool:
        """Whether each segment has a variance of its own."""

    @abc.abstractmethod
    def regress(self, summary: dict[str, Any]) -> Regression: ...

    @abc.abstractmethod
    def draw_line(self, stream: Stream, summary: dict[str, Any], sd: Any) -> dict[str, Any]:
        """The regression's coefficients in the data's units, given the noise's `sd` in the tables'."""

    def check_noise(self) -> None:
        choice("autocorrelated", self.autocorrelated, (True, False))
        vars(self).update(
            noise=parameter("noise", self.noise, 0),
            correlation=parameter("correlation", self.correlation, -1, 1),
            autocorrelated=self.autocorrelated or self.correlation is not None,
            resolution=self.resolution and number("resolution", self.resolution, 0),
        )

    def with_defaults(self, series: Series | None) -> Self:
        correlation = Uniform(-1, 1) if self.autocorrelated else None
        if series is None:
            return self.filled(noise=Gamma(8, 8), level=Normal(0, 3), correlation=correlation, resolution=0.0)
        y, spread = series.y, scales.spread(series.y)
        step = scales.rounding_step(y) if self.resolution is None else self.resolution
        rough = scales.noise_sd(y)
        lowest = max(rough / 30, min(step, spread) / 30, _FINEST * math.sqrt(len(y)) * spread)
        level = Normal(y[0] + np.mean(y - y[0]), max(spread, _WIDTH[self.autocorrelated] * rough))
        noise = LogUniform(lowest, 2 * spread)
        return self.filled(noise=noise, level=level, correlation=correlation, resolution=step)

    def guess(self, series: Series) -> dict[str, float]:
        noise = max(scales.noise_sd(series.y), self.resolution / math.sqrt(12))
        return {"noise": noise, "correlation": 0.3}

    def tables(self, series: Series, size: int) -> dict[str, Any]:
        if isinstance(self.level, Normal):
            centre, unit = self.level.mean, self.level.sd
        else:
            centre, unit = float(np.median(series.y)), scales.spread(series.y)
        y = (series.y - centre) / unit
        # Rounded values stand for intervals: averaging the log density over them adds this to each square.
        squares = y * y + (self.resolution / unit) ** 2 / 12
        tables = {"centre": centre, "unit": unit, "count": float(len(y)), "sum": prefix_sums(y, size)}
        if not (self.autocorrelated or self.own_noise):
            return tables | {"all_squares": squares.sum()}
        tables["squares"] = prefix_sums(squares, size)
        if self.autocorrelated:
            steps = np.diff(y) ** 2 + (self.resolution / unit) ** 2 / 6
            tables |= {"y": widen(y, size, 0.0), "steps": prefix_sums(steps, size)}
        return tables

    def summarise(self, tables: dict[str, Any], start: Any, end: Any) -> dict[str, Any]:
        count, total = (end - start).astype(float), range_sum(tables["sum"], start, end)
        squares = range_sum(tables["squares"], start, end) if "squares" in tables else 0.0
        summary = {"centre": tables["centre"], "unit": tables["unit"], "11": Product(count, ends=2.0)}
        if not self.autocorrelated:
            return summary | {"1y": Product(total), "yy": Product(squares)}
        first, last = take(tables["y"], start), take(tables["y"], end - 1)
        steps = range_sum(tables["steps"], start, end - 1)
        return summary | {
            "1y": Product(total, ends=first + last),
            "yy": Product(squares, steps, first * first + last * last),
            "first": first,
            "last": last,
        }

    def product(self, sums: Product) -> Any:
        if not self.autocorrelated:
            return sums.plain
        rho = self.correlation
        return (1 - rho) * ((1 - rho) * sums.plain + rho * sums.ends) + rho * sums.steps

    def variance(self, summary: dict[str, Any]) -> Any:
        return (self.noise / summary["unit"]) ** 2

    def _left_over(self, summary: dict[str, Any], explained: Any) -> Any:
        """Half the residual sum of squares, in units of noise²."""
        residual = self.product(summary["yy"]) - explained
        if self.own_noise:
            residual = namespace(residual).maximum(residual, 0.0)
        return residual * (0.5 / self.variance(summary))

    def log_evidence(self, summary: dict[str, Any]) -> Any:
        explained, occam = self.regress(summary)
        left = self._left_over(summary, explained)
        if self.autocorrelated:
            occam = occam / (1 - self.correlation**2)
        if not self.own_noise:
            return -left - 0.5 * log(occam)
        shape = OWN_SHAPE + summary["11"].plain / 2
        constant = OWN_SHAPE * math.log(OWN_SHAPE) - math.lgamma(OWN_SHAPE)
        return constant + log_gamma(shape) - shape * log(OWN_SHAPE + left) - 0.5 * log(occam)

    def log_common(self, tables: dict[str, Any]) -> Any:
        constant = -tables["count"] * log(math.sqrt(2 * math.pi) * self.noise)
        return constant - 0.5 * tables.get("all_squares", 0.0) / self.variance(tables)

    def draw_segment(self, stream: Stream, summary: dict[str, Any]) -> dict[str, Any]:
        if not self.own_noise:
            return self.draw_line(stream, summary, self.noise / summary["unit"])
        left = self._left_over(summary, self.regress(summary).explained)
        sd = self.noise * ((OWN_SHAPE + left) / stream.gamma(OWN_SHAPE + summary["11"].plain / 2)) ** 0.5
        return self.draw_line(stream, summary, sd / summary["unit"]) | {"sds": sd}

    def draw_sds(self, rng: np.random.Generator, segments: int) -> tuple[Any, dict[str, NDArray[Any]]]:
        """From the prior: each segment's noise over `noise`, and its own parameters so far."""
        if not self.own_noise:
            return 1.0, {}
        ratio = np.sqrt(OWN_SHAPE / rng.standard_gamma(OWN_SHAPE, segments))
        return ratio, {"sds": self.noise * ratio}

    def draw_data(
        self, rng: np.random.Generator, own: dict[str, NDArray[Any]], series: Series
    ) -> NDArray[Any]:
        noise, first = rng.standard_normal(len(series.x)), own["first"]
        if self.autocorrelated:
            age = np.arange(len(noise)) - first
            noise[age == 0] /= math.sqrt(1 - self.correlation**2)
            for power in range(int(age.max()).bit_length()):  # the recursion, by doubling
                lag = 1 << power
                noise[lag:] += self.correlation**lag * noise[:-lag] * (age[lag:] >= lag)
        y = own["heights"] + own.get("slopes", 0.0) * (series.x - series.x[first])
        y = y + own.get("sds", self.noise) * noise
        return self.resolution * np.round(y / self.resolution) if self.resolution else y

    def log_density(self, own: dict[str, NDArray[Any]], series: Series) -> NDArray[Any]:
        first, sd = own["first"], own.get("sds", self.noise)
        noise = series.y - own["heights"] - own.get("slopes", 0.0) * (series.x - series.x[first])
        rho, starts = self.correlation if self.autocorrelated else 0.0, first == np.arange(len(noise))
        squares = np.where(starts, (1 - rho**2) * noise**2, (noise - rho * np.roll(noise, 1)) ** 2)
        squares += np.where(starts, 1 - rho**2, 1 + rho**2) * self.resolution**2 / 12
        return 0.5 * (starts * np.log1p(-(rho**2)) - np.log(2 * np.pi) - squares / sd**2) - np.log(sd)

    def departures(self, series: Series, edges: NDArray[Any]) -> NDArray[Any]:
        """y less its least-squares fit in each segment."""
        y = series.y - series.y[0]
        return y - segment_means(y, edges)

    def residuals(self, series: Series, edges: NDArray[Any]) -> NDArray[Any]:
        noise = self.departures(series, edges) / self.noise
        noise[np.abs(noise) < 1e-6] = 0.0  # rounding error, in a series with no noise
        if self.autocorrelated:
            firsts = noise[edges[:-1]] * math.sqrt(1 - self.correlation**2)
            noise[1:] -= self.correlation * noise[:-1]
            noise[edges[:-1]] = firsts
        noise += self.resolution / self.noise * (dither(series.y) - 0.5)
        return noise / np.sqrt(segment_means(noise**2, edges).clip(1e-300)) if self.own_noise else noise

    def options(self) -> list[str]:
        return ["autocorrelated=True"] * self.autocorrelated

    def describe(self) -> str:
        return self.name + (f"({', '.join(self.options())})" if self.options() else "")

    def learnt(self) -> dict[str, Prior]:
        return {name: prior for name, prior in super().learnt().items() if name != "level"}
