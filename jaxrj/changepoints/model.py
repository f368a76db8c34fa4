"""`Changepoints`, the model that users write down."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jaxrj.changepoints import defaults
from jaxrj.changepoints.choice import for_each_column
from jaxrj.changepoints.description import ChangepointDescription
from jaxrj.changepoints.families import Family, Structural
from jaxrj.changepoints.observations import read
from jaxrj.changepoints.sampler.problem import ChangepointProblem
from jaxrj.changepoints.simulate import simulate_series
from jaxrj.changepoints.structural.plain_problem import PlainProblem
from jaxrj.changepoints.structural.problem import StructuralProblem
from jaxrj.priors.settings import replace, settings
from jaxrj.run.simulation import Truth


@settings
class Changepoints(ChangepointDescription):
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

    def check(self, y: Any, x: Any = None, data: Any = None) -> None:
        """Raise the ValueError that `bind` would, without its work."""
        series = read(self, y, x, data)[0]
        if isinstance(self.family, Family) and not self.period and "covariates" not in series.data:
            for_each_column(self.family, series).with_defaults(series)

    def bind_many(
        self, inputs: Sequence[tuple[Any, Any, Any]]
    ) -> list[ChangepointProblem | StructuralProblem]:
        given, problems = [read(self, *each) for each in inputs], []
        settled = defaults.settle(self, [(series, observed["x"]) for series, observed, _ in given])
        for (_, observed, notes), (model, series, more, edges) in zip(given, settled, strict=True):
            kind: Any = functools.partial(ChangepointProblem, edges=edges)
            if isinstance(model.family, Structural):
                kind = PlainProblem if model.family.plain and not series.data else StructuralProblem
            problems.append(kind(model, series, observed, notes | more))
        return problems

    def bind(self, y: Any, x: Any = None, data: Any = None) -> ChangepointProblem | StructuralProblem:
        return self.bind_many([(y, x, data)])[0]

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
