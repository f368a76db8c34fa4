"""`Changepoints`, the model that users write down."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import defaults, spacing
from jaxrj.changepoints.choice import for_each_column
from jaxrj.changepoints.families import Exponential, Family, Structural
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.problem import ChangepointProblem
from jaxrj.changepoints.simulate import simulate_series
from jaxrj.changepoints.structural.plain_problem import PlainProblem
from jaxrj.changepoints.structural.problem import StructuralProblem
from jaxrj.priors import Beta, Geometric, UniformCount
from jaxrj.priors.counts import count_prior
from jaxrj.priors.settings import choice, integer, number, replace, settings
from jaxrj.run import inputs
from jaxrj.run.frames import as_pandas
from jaxrj.run.simulation import Truth

_LONGEST = 2**23


def _names(y: Any, values: NDArray[Any], data: Any) -> dict[str, Any]:
    """A fit's notes on what its series, columns and covariates are called."""
    notes: dict[str, Any] = {"covariates": inputs.covariate_names(data)}
    if hasattr(y := as_pandas(y, in_time=True), "columns"):
        notes["y_label"] = list(map(str, y.columns)) if values.ndim == 2 else str(y.columns[0])
    elif getattr(y, "name", None) is not None:
        notes["y_label"] = str(y.name)
    return notes


@settings
class Changepoints:
    """A series cut into segments by an unknown number of changes. A change at t makes y[t] a segment's first.

    Args:
        family: what happens inside a segment. By default it is chosen from the data.
        count: the prior on the number of changes, k. The default is P(k) = 1 / ((k + 1)(k + 2)).
        k_max: truncates that prior. By default only the series' length limits k.
        spacing: the prior on locations given k. "spread" makes very short segments rare; "uniform" doesn't.
        min_length: the fewest observed points in a segment.
        moves: "collapsed", or "green" for the paper's much slower moves, which need `Exponential`.
        period: the length of a cycle in the units of x (days, for dates), a list of them, or `()` for none.
            By default cycles are found from the data, unless a family other than `Structural` is named.
        breaking: the names of the covariates whose coefficients may change. By default any may.
    """

    family: Any = None
    count: Any = None
    k_max: int | None = None
    spacing: str = "spread"
    min_length: int = 1
    moves: str = "collapsed"
    period: Any = None
    breaking: Any = None

    def __post_init__(self) -> None:
        if self.family is not None and not isinstance(self.family, Family | Structural):
            raise ValueError(f"family must be a family, such as families.Gaussian(), not {self.family!r}.")
        count = count_prior(self.count, Geometric(Beta(1, 1)))
        choice("spacing", self.spacing, ("spread", "uniform"))
        choice("moves", self.moves, ("collapsed", "green"))
        vars(self).update(
            count=count,
            k_max=None if self.k_max is None else integer("k_max", self.k_max),
            min_length=integer("min_length", self.min_length, 1),
        )
        count.log_weight(np.arange(1), self.k_max)
        if self.period is not None:
            periods = self.period if np.ndim(self.period) else [self.period]
            vars(self).update(period=tuple(sorted({number("period", each, 0) for each in periods})))
        if self.breaking is not None:
            names = self.breaking if np.ndim(self.breaking) else [self.breaking]
            vars(self).update(breaking=tuple(map(str, names)))
        if self.moves == "green" and not isinstance(self.family, Exponential | None):
            raise ValueError('moves="green" is for families.Exponential alone. Leave moves out.')
        if self.moves == "green":
            vars(self).update(family=self.family or Exponential())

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

    def _read(self, y: Any, x: Any, data: Any) -> tuple[Series, dict[str, NDArray[Any]], dict[str, Any]]:
        """The rows that hold a value, the user's arrays whole, and the names that came with them."""
        values = inputs.observations(y)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim == 2 and self.moves == "green":
            raise ValueError(
                f'y has {values.shape[1]} columns, but moves="green" takes one. Leave moves out.'
            )
        where = inputs.coordinates(x, y, len(values))
        inputs.require_ordered(where)
        names = (*self.family.data_names, "covariates") if self.family else Structural.data_names
        extra = inputs.further(data, tuple(dict.fromkeys(names)), len(values))
        notes = _names(y, values, data)
        gaps = np.isnan(values.reshape(len(values), -1))
        conjugate = isinstance(self.family, Family) and not self.period and "covariates" not in extra
        series = Series(values, inputs.as_numbers(where), extra, np.arange(len(values)))
        series = series.part(~(gaps.any(axis=1) if conjugate else gaps.all(axis=1)))
        if (n := len(series.y)) > _LONGEST:
            raise ValueError(
                f"y has {n:,} observed points, and the most is {_LONGEST:,}. Average neighbours, or split it."
            )
        if n < 2 or (gaps.sum(axis=0) > len(gaps) - 2).any():
            raise ValueError("y needs at least two observed rows, and two values in each column.")
        self.count_range(n)
        if not conjugate:
            defaults.check(self, series, notes["covariates"])
        return series, {"y": values, "x": where} | extra, notes

    def check(self, y: Any, x: Any = None, data: Any = None) -> None:
        """Raise the ValueError that `bind` would, without its work."""
        series = self._read(y, x, data)[0]
        if isinstance(self.family, Family) and not self.period and "covariates" not in series.data:
            for_each_column(self.family, series).with_defaults(series)

    def bind(
        self, y: Any, x: Any = None, data: Any = None, *, conjugate: bool = False
    ) -> ChangepointProblem | StructuralProblem:
        """With `conjugate`, a default that would be the general model is the closest conjugate family."""
        series, observed, notes = self._read(y, x, data)
        model, series, more = defaults.settle(self, series, observed["x"].dtype.kind in "mM", conjugate)
        kind: Any = ChangepointProblem
        if isinstance(model.family, Structural):
            kind = PlainProblem if model.family.plain and not series.data else StructuralProblem
        return kind(model, series, observed, notes | more)

    def for_simulation(self, x: Any = None) -> Self:
        """The model with its defaults at unit scale: the prior that `simulate` draws from."""
        if self.family is None:
            raise ValueError(
                "With no data to choose from, family must be named: Changepoints(families.Gaussian())."
            )
        if isinstance(self.family, Structural) or self.period:
            return defaults.at_unit_scale(self)
        return replace(self, family=self.family.with_defaults(None))

    def simulate_many(
        self, rng: np.random.Generator, x: Any, count: int, given: dict[str, Any], data: Any
    ) -> Truth:
        return simulate_series(self.for_simulation(), rng, x, count, given, data)
