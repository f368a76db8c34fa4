"""Successes out of trials, with a probability that steps."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.changepoints.families.base import Family, Series, segment_prior, segment_sums
from jaxrj.changepoints.families.criticism import scores_between
from jaxrj.changepoints.families.tables import prefix_sums, range_sum
from jaxrj.jump.elementary import log_gamma
from jaxrj.jump.stream import Stream
from jaxrj.priors import Beta
from jaxrj.priors.settings import number, settings


def _trials(series: Series) -> NDArray[Any]:
    if "trials" not in series.data:
        return np.ones(len(series.y))
    trials = series.data["trials"]
    series.require("trials", (trials >= 0) & (trials % 1 == 0), "trials must be whole numbers from 0 up.")
    return trials


def _log_beta(a: Any, b: Any) -> Any:
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


@settings
class Binomial(Family):
    """y ~ Binomial(trials, height), where `data={"trials": ...}` is 1 unless given.

    Args:
        probability: the `Beta` prior on each segment's probability, which is drawn as "heights".
        inflation: y's variance over the binomial's. Above 1 the fit is a quasi-likelihood, in which that
            many trials count as one, and `simulate` draws beta-binomial counts of that variance.
    """

    probability: Any = None
    inflation: Any = 1.0

    data_names = ("trials",)
    segment_priors = ("probability",)
    stacks = True

    def __post_init__(self) -> None:
        segment_prior("probability", self.probability, Beta)
        vars(self).update(inflation=number("inflation", self.inflation, 0))
        if self.inflation < 1:
            raise ValueError(f"inflation must be at least 1, not {self.inflation:g}.")

    def describe(self) -> str:
        return self.name + (f"(inflation={self.inflation:.3g})" if self.inflation > 1 else "")

    def with_defaults(self, series: Series | None) -> Self:
        if series is None:
            return self.filled(probability=Beta(1, 1))
        y, trials = series.y, _trials(series)
        remedy = "Binomial needs whole numbers from 0 to the trials, which are 1 unless data has 'trials'."
        series.require("y", (y >= 0) & (y <= trials) & (y % 1 == 0), remedy)
        mean = (y.sum() + 0.5) / (trials.sum() + 1)
        weight = 0.5 / min(mean, 1 - mean)  # half an observation of the rarer outcome
        return self.filled(probability=Beta(weight * mean, weight * (1 - mean)))

    def tables(self, series: Series, size: int) -> tuple[Any, ...]:
        y, failures = series.y / self.inflation, (_trials(series) - series.y) / self.inflation
        ways = special.gammaln(y + failures + 1) - special.gammaln(y + 1) - special.gammaln(failures + 1)
        return prefix_sums(y, size), prefix_sums(failures, size), ways.sum()

    def summarise(self, tables: tuple[Any, ...], start: Any, end: Any) -> tuple[Any, Any]:
        return range_sum(tables[0], start, end), range_sum(tables[1], start, end)

    def log_evidence(self, summary: tuple[Any, Any]) -> Any:
        a, b = self.probability.a, self.probability.b
        return _log_beta(a + summary[0], b + summary[1]) - _log_beta(a, b)

    def log_common(self, tables: tuple[Any, ...]) -> Any:
        return tables[2]

    def draw_segment(self, stream: Stream, summary: tuple[Any, Any]) -> dict[str, Any]:
        return {"heights": stream.beta(self.probability.a + summary[0], self.probability.b + summary[1])}

    def draw_prior(self, rng: np.random.Generator, segments: int) -> dict[str, NDArray[Any]]:
        return {"heights": self.probability.sample(rng, segments)}

    def draw_data(
        self, rng: np.random.Generator, own: dict[str, NDArray[Any]], series: Series
    ) -> NDArray[Any]:
        trials, chance = _trials(series), own["heights"]
        if self.inflation > 1:
            if (trials <= self.inflation).any():
                raise ValueError(
                    f"To simulate an inflation of {self.inflation:g}, pass more trials than that."
                )
            weight = (trials - self.inflation) / (self.inflation - 1)
            chance = rng.beta(weight * chance, weight * (1 - chance))
        return rng.binomial(trials.astype(np.int64), chance).astype(float)

    def log_density(self, own: dict[str, NDArray[Any]], series: Series) -> NDArray[Any]:
        from scipy import stats

        trials, chance = _trials(series), own["heights"].clip(1e-300, 1 - 1e-16)
        if self.inflation <= 1:
            return stats.binom.logpmf(series.y, trials, chance)
        weight = np.maximum(trials - self.inflation, 1e-9) / (self.inflation - 1)
        return stats.betabinom.logpmf(series.y, trials, weight * chance, weight * (1 - chance))

    def residuals(self, series: Series, edges: NDArray[Any]) -> NDArray[Any]:
        y, trials = series.y, _trials(series)
        chance = segment_sums(y, edges) / segment_sums(trials, edges).clip(1)

        def distribution(count: NDArray[Any]) -> NDArray[Any]:
            inside = special.betainc((trials - count).clip(1), count.clip(0) + 1, 1 - chance)
            return np.where(count < 0, 0.0, np.where(count < trials, inside, 1.0))

        return scores_between(distribution(y - 1), distribution(y)) / np.sqrt(self.inflation)
