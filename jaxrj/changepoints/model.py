"""`Changepoints`, the model that users write down."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import spacing
from jaxrj.changepoints.families import Exponential, Family
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.problem import ChangepointProblem
from jaxrj.changepoints.simulate import simulate_series
from jaxrj.priors import Beta, CountPrior, Geometric, UniformCount
from jaxrj.priors.settings import choice, integer, replace, settings
from jaxrj.run import inputs
from jaxrj.run.simulation import Truth


@settings
class Changepoints:
    """A series cut into segments by an unknown number of changes. A change at t makes y[t] a segment's first.

    Args:
        family: what happens inside a segment.
        count: the prior on the number of changes, k. The default is P(k) = 1 / ((k + 1)(k + 2)).
        k_max: truncates that prior. By default only the series' length limits k.
        spacing: the prior on locations given k. "spread" makes very short segments rare; "uniform" doesn't.
        min_length: the fewest observed points in a segment.
        moves: "collapsed", or "green" for the paper's much slower moves, which need `Exponential`.
    """

    family: Any = None
    count: Any = None
    k_max: int | None = None
    spacing: str = "spread"
    min_length: int = 1
    moves: str = "collapsed"

    def __post_init__(self) -> None:
        if self.family is not None and not isinstance(self.family, Family):
            raise ValueError(f"family must be a family, such as families.Exponential(), not {self.family!r}.")
        if self.count is not None and not isinstance(self.count, CountPrior):
            raise ValueError(
                f"count must be a prior on counts, such as priors.Poisson(3), not {self.count!r}."
            )
        choice("spacing", self.spacing, ("spread", "uniform"))
        choice("moves", self.moves, ("collapsed", "green"))
        vars(self).update(
            count=self.count or Geometric(Beta(1, 1)),
            k_max=None if self.k_max is None else integer("k_max", self.k_max),
            min_length=integer("min_length", self.min_length, 1),
        )
        self.count.log_weight(np.arange(1), self.k_max)
        if self.moves == "green" and not isinstance(self.family, Exponential | None):
            raise ValueError('moves="green" is for families.Exponential alone. Leave moves out.')

    def count_range(self, n: int) -> tuple[int, int]:
        """The fewest and the most changes that the prior allows among n observed points."""
        if n < self.min_length:
            raise ValueError(f"min_length is {self.min_length}, but y has {n} observed points. Lower it.")
        fewest = self.count.low if isinstance(self.count, UniformCount) else 0
        most = min(n // self.min_length - 1, n if self.k_max is None else self.k_max)
        if fewest > most:
            raise ValueError(
                f"count asks for at least {fewest} changes, but k_max, min_length and the {n} observed "
                f"points allow at most {most}. Lower its low."
            )
        return fewest, most

    def log_weight_at(self, n: int, k: NDArray[Any]) -> NDArray[Any]:
        """The log prior of a segmentation with k changes, less its segments' own terms."""
        allowed = k <= self.count_range(n)[1]
        weight = np.full(len(k), -np.inf)
        normaliser = spacing.log_normaliser(self.spacing, n, k[allowed], self.min_length)
        weight[allowed] = self.count.log_weight(k[allowed], self.k_max) - normaliser
        return weight

    def log_weight(self, n: int, length: int) -> NDArray[Any]:
        return self.log_weight_at(n, np.arange(length))

    def bind(self, y: Any, x: Any = None, data: Any = None) -> ChangepointProblem:
        values = inputs.observations(y)
        if values.ndim == 2 and values.shape[1] > 1:
            raise ValueError(f"y has {values.shape[1]} columns. Pass one.")
        values = values.reshape(-1)
        where = inputs.coordinates(x, y, len(values))
        inputs.require_ordered(where)
        family = self.family or Exponential()
        extra = inputs.further(data, family.data_names, len(values))
        index = np.flatnonzero(inputs.observed(values))
        self.count_range(len(index))
        series = Series(
            values[index], inputs.as_numbers(where)[index], {k: v[index] for k, v in extra.items()}, index
        )
        settled = replace(self, family=family.with_defaults(series))
        return ChangepointProblem(settled, series, {"y": values, "x": where} | extra)

    def simulate_many(
        self, rng: np.random.Generator, x: Any, count: int, given: dict[str, Any], data: Any
    ) -> Truth:
        if self.family is None:
            raise ValueError(
                "With no data to choose from, family must be named: Changepoints(families.Exponential())."
            )
        return simulate_series(
            replace(self, family=self.family.with_defaults(None)), rng, x, count, given, data
        )
