"""Positive values whose noise is in proportion to their level."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj import priors
from jaxrj.changepoints.families import scales
from jaxrj.changepoints.families.base import Family, Series, segment_means, segment_prior
from jaxrj.changepoints.families.criticism import normal_scores
from jaxrj.changepoints.families.tables import prefix_sums, range_sum
from jaxrj.jump.elementary import log, log_gamma, namespace
from jaxrj.jump.stream import Stream
from jaxrj.priors.continuous import parameter
from jaxrj.priors.settings import settings


class Tables(NamedTuple):
    """Of y in units of the prior's scale."""

    sums: Any
    least: Any
    count: Any
    log_total: Any


@settings
class Gamma(Family):
    """y = height · Gamma(shape, shape): multiplicative noise, or with `shape=1` times between events.

    Args:
        shape: the noise's standard deviation is height / √shape.
        rate: the `priors.Gamma` prior on each segment's rate, 1 / height.
    """

    shape: Any = None
    rate: Any = None

    segment_priors = ("rate",)
    stacks = True

    def __post_init__(self) -> None:
        segment_prior("rate", self.rate, priors.Gamma)
        vars(self).update(shape=parameter("shape", self.shape, 0))

    def with_defaults(self, series: Series | None) -> Self:
        if series is None:
            return self.filled(shape=priors.Gamma(8, 2), rate=priors.Gamma(2, 2))
        y = series.y
        series.require("y", y > 0, "Gamma needs positive values. Use NaN for a missing one.")
        # The prior's log has about the spread of the local levels' logs, and is never narrow.
        levels = scales.block_sums(y, 8) / scales.block_sums(np.ones(len(y)), 8)
        weight = 1 / max(1.0, 2 * float(np.log(levels).std()))
        rate = priors.Gamma(weight, weight / np.mean(1 / levels))
        # Noise finer than the data's resolution, or than sums of logs can hold, would reward ties.
        finest = max(scales.rounding_step(y) / np.median(y) / np.sqrt(12), 1e-6 * np.sqrt(len(y)))
        return self.filled(shape=priors.LogUniform(0.05, max(finest**-2, 10.0)), rate=rate)

    def guess(self, series: Series) -> dict[str, float]:
        return {"shape": 0.5 + max(scales.noise_sd(np.log(series.y)), 1e-6) ** -2}

    def tables(self, series: Series, size: int) -> Tables:
        y = series.y / self.rate.rate
        return Tables(prefix_sums(y, size), y.min(), float(len(y)), np.log(y).sum())

    def summarise(self, tables: Tables, start: Any, end: Any) -> tuple[Any, Any]:
        count, total = (end - start).astype(float), range_sum(tables.sums, start, end)
        return count, namespace(total).maximum(total, count * tables.least)

    def log_evidence(self, summary: tuple[Any, Any]) -> Any:
        count, total = summary
        shape = self.rate.shape + count * self.shape
        return log_gamma(shape) - shape * log(1 + self.shape * total) - log_gamma(self.rate.shape)

    def log_common(self, tables: Tables) -> Any:
        each = self.shape * log(self.shape) - log_gamma(self.shape) - log(self.rate.rate)
        return tables.count * each + (self.shape - 1) * tables.log_total

    def draw_segment(self, stream: Stream, summary: tuple[Any, Any]) -> dict[str, Any]:
        count, total = summary
        rate = stream.gamma(self.rate.shape + count * self.shape) + 1e-100
        return {"heights": self.rate.rate * (1 + self.shape * total) / rate}

    def draw_prior(self, rng: np.random.Generator, segments: int) -> dict[str, NDArray[Any]]:
        return {"heights": 1 / self.rate.sample(rng, segments)}

    def draw_data(
        self, rng: np.random.Generator, own: dict[str, NDArray[Any]], series: Series
    ) -> NDArray[Any]:
        return rng.gamma(self.shape, own["heights"] / self.shape).clip(1e-300)

    def log_density(self, own: dict[str, NDArray[Any]], series: Series) -> NDArray[Any]:
        from scipy import stats

        return stats.gamma.logpdf(series.y, self.shape, scale=own["heights"] / self.shape)

    def residuals(self, series: Series, edges: NDArray[Any]) -> NDArray[Any]:
        ratio = series.y / segment_means(series.y, edges)
        return normal_scores(special.gammainc(self.shape, self.shape * ratio))
