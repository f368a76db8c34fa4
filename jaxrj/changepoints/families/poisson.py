"""Counts at a rate that steps."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.changepoints.families.base import Family, Series, segment_prior, segment_sums
from jaxrj.changepoints.families.criticism import scores_between
from jaxrj.changepoints.families.smooth import Smooth
from jaxrj.changepoints.families.tables import prefix_sums, range_sum
from jaxrj.jump.elementary import log, log_gamma, log_gamma_about
from jaxrj.jump.stream import Stream
from jaxrj.priors import Gamma, LogUniform, Prior
from jaxrj.priors.continuous import parameter
from jaxrj.priors.settings import choice, settings, static


def _exposure(series: Series) -> NDArray[Any]:
    if "exposure" not in series.data:
        return np.ones(len(series.y))
    exposure = series.data["exposure"]
    series.require("exposure", exposure > 0, "exposure must be positive. Where there is none, make y NaN.")
    return exposure


def _log_beta_about(a: Any, b: Any, odds: Any) -> Any:
    """log B(a, b) - a log(p) - b log(1 - p), where p has these odds."""
    share = (a + b) / (1 + odds)
    return log_gamma_about(a, share * odds) + log_gamma_about(b, share) - log_gamma_about(a + b, a + b)


@settings
class Poisson(Family):
    """y ~ Poisson(height · exposure), where `data={"exposure": ...}` is 1 unless given.

    Args:
        rate: the `Gamma` prior on each segment's rate, which is drawn as "heights".
        overdispersed: whether y is negative binomial, with variance mean · (1 + dispersion · height). The
            prior on rates is then the beta prime law that has `rate`'s mean and tends to it.
        dispersion: giving it implies `overdispersed`.
    """

    rate: Any = None
    overdispersed: bool = static(default=False)
    dispersion: Any = None

    data_names = ("exposure",)
    segment_priors = ("rate",)
    stacks = True

    def __post_init__(self) -> None:
        segment_prior("rate", self.rate, Gamma)
        choice("overdispersed", self.overdispersed, (True, False))
        vars(self).update(
            dispersion=parameter("dispersion", self.dispersion, 0),
            overdispersed=self.overdispersed or self.dispersion is not None,
        )

    def describe(self) -> str:
        return self.name + "(overdispersed=True)" * self.overdispersed

    def with_defaults(self, series: Series | None) -> Self:
        rate, dispersion = Gamma(2, 0.4), LogUniform(0.05, 0.5)
        if series is not None:
            y, exposure = series.y, _exposure(series)
            remedy = "Poisson needs counts: whole numbers from 0 up. For rates, pass counts and exposure."
            series.require("y", (y >= 0) & (y % 1 == 0), remedy)
            mean = (y.sum() + 0.5) / exposure.sum()
            rate = Gamma(1 / 3, 1 / (3 * mean))
            dispersion = LogUniform(min(0.01 / mean, 0.1 * exposure.mean()), 100 * exposure.mean())
        return self.filled(rate=rate, dispersion=dispersion if self.overdispersed else None)

    def guess(self, series: Series) -> dict[str, float]:
        rates, exposure = series.y / _exposure(series), _exposure(series).mean()
        excess = np.mean(np.diff(rates) ** 2) / 2 * exposure - rates.mean()
        return {"dispersion": max(excess, 0.1 * rates.mean()) / max(np.mean(rates[1:] * rates[:-1]), 1e-100)}

    def tables(self, series: Series, size: int) -> dict[str, Any]:
        y, exposure = series.y, _exposure(series)
        # The evidence is relative to the likelihood at the overall rate, or large counts would drown it.
        mean = (y.sum() + 0.5) / exposure.sum()
        tables: dict[str, Any] = {"events": prefix_sums(y, size), "mean": mean}
        if "exposure" in series.data:
            tables["exposure"] = prefix_sums(exposure, size)
        pairs, repeats = np.unique((y + 1j * exposure)[y > 0], return_counts=True)
        y, empty, exposure = pairs.real, exposure[y == 0].sum(), pairs.imag
        if not self.overdispersed:
            return tables | {
                "common": -repeats @ (log_gamma_about(y, mean * exposure) + np.log(y)) - mean * empty
            }

        def overall(dispersion: Any) -> Any:
            """At each of several, of which as many go at a time as keep the arrays small."""
            parts = np.array_split(
                np.reshape(dispersion, (-1, 1)), min(1 + len(y) // 64, np.size(dispersion))
            )
            each = [(_log_beta_about(y, exposure / d, d * mean) + np.log(y)) @ repeats for d in parts]
            return -np.concatenate(each).reshape(np.shape(dispersion)) - empty / dispersion * np.log1p(
                dispersion * mean
            )

        learnt = isinstance(self.dispersion, Prior)
        return tables | {
            "common": Smooth.of(overall, self.dispersion) if learnt else overall(self.dispersion)
        }

    def summarise(self, tables: dict[str, Any], start: Any, end: Any) -> tuple[Any, ...]:
        exposure = range_sum(tables["exposure"], start, end) if "exposure" in tables else end - start
        return range_sum(tables["events"], start, end), exposure, tables["mean"]

    def _failures(self, exposure: Any) -> Any:
        return (self.rate.rate + exposure) / self.dispersion + 1

    def log_evidence(self, summary: tuple[Any, ...]) -> Any:
        events, exposure, mean = summary
        a, b = self.rate.shape, self.rate.rate
        if not self.overdispersed:
            return log_gamma_about(a + events, (b + exposure) * mean) - (
                log_gamma(a) - a * log(b * mean) + b * mean
            )
        odds = self.dispersion * mean
        after = _log_beta_about(a + events, self._failures(exposure), odds)
        return after - _log_beta_about(a, self._failures(0.0), odds)

    def log_common(self, tables: dict[str, Any]) -> Any:
        common = tables["common"]
        return common.at(self.dispersion) if isinstance(common, Smooth) else common

    def draw_segment(self, stream: Stream, summary: tuple[Any, ...]) -> dict[str, Any]:
        events, exposure = summary[:2]
        successes = stream.gamma(self.rate.shape + events)
        if not self.overdispersed:
            return {"heights": successes / (self.rate.rate + exposure)}
        return {"heights": successes / (self.dispersion * stream.gamma(self._failures(exposure)))}

    def draw_prior(self, rng: np.random.Generator, segments: int) -> dict[str, NDArray[Any]]:
        nothing = np.zeros(segments)
        return self.draw_segment(Stream(rng.bit_generator.random_raw(segments)), (nothing, nothing))

    def draw_data(
        self, rng: np.random.Generator, own: dict[str, NDArray[Any]], series: Series
    ) -> NDArray[Any]:
        exposure = _exposure(series)
        if self.overdispersed:
            exposure = rng.gamma(exposure / self.dispersion, self.dispersion)
        return rng.poisson(own["heights"] * exposure).astype(float)

    def log_density(self, own: dict[str, NDArray[Any]], series: Series) -> NDArray[Any]:
        from scipy import stats

        exposure = np.maximum(_exposure(series), 1e-100)
        if not self.overdispersed:
            return stats.poisson.logpmf(series.y, own["heights"] * exposure)
        return stats.nbinom.logpmf(
            series.y, exposure / self.dispersion, 1 / (1 + self.dispersion * own["heights"])
        )

    def residuals(self, series: Series, edges: NDArray[Any]) -> NDArray[Any]:
        y, exposure = series.y, _exposure(series)
        rate = (segment_sums(y, edges) / segment_sums(exposure, edges)).clip(math.ulp(1.0) / exposure.sum())

        def distribution(count: NDArray[Any]) -> NDArray[Any]:
            if self.overdispersed:
                return special.betainc(
                    exposure / self.dispersion, count + 1, 1 / (1 + self.dispersion * rate)
                )
            return special.gammaincc(count + 1, rate * exposure)

        return scores_between(np.where(y > 0, distribution((y - 1).clip(0)), 0.0), distribution(y))
