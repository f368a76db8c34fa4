"""What a changepoint model returns."""

import functools
import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import criticism, pointwise, predictive, summary
from jaxrj.changepoints.changes import Changes, Events, find, minor
from jaxrj.changepoints.curves import Curves
from jaxrj.changepoints.structural.results import by_column
from jaxrj.priors.settings import integer, number
from jaxrj.run import inputs
from jaxrj.run.fit import Fit

if TYPE_CHECKING:
    import xarray

_MOST_ROWS = 30
_NEWEST = 3  # points
_PREDICTIVE_DRAWS, _PREDICTIVE_POINTS = 4000, 512  # the points are drawn so many at a time


class ChangepointFit(Fit):
    """A posterior over segmentations. Indices count missing values, as the user's array does.

    `notes["remarks"]` holds sentences for the summary, such as why the family was chosen.
    """

    kind = "changepoints"

    @property
    def change_probability(self) -> NDArray[Any]:
        """`(n,)`: the probability that y[t] starts a new segment."""
        return self.results["change_probability"]

    @property
    def family_name(self) -> str:
        family = self.model.family
        family = getattr(family, "each", [family])[0]
        # A user's own family loads as a dict in a program that doesn't define it.
        return family["class"].rpartition(".")[2] if isinstance(family, dict) else family.name

    @functools.cached_property
    def _curves(self) -> Curves:
        return Curves(
            self.states, inputs.as_numbers(self.observed["x"]), aspects=self.notes.get("aspects", ())
        )

    @functools.cached_property
    def _events(self) -> Events:
        return Events(self._curves)

    @property
    def column_names(self) -> list[str]:
        """Those of y if it has several, which are "0", "1", … for an array."""
        y, names = self.observed["y"], self.notes.get("y_label")
        return (
            []
            if y.ndim == 1
            else list(names)
            if isinstance(names, list | tuple)
            else list(map(str, range(y.shape[1])))
        )

    @functools.cached_property
    def _seen(self) -> NDArray[Any]:
        return ~np.isnan(self.observed["y"].reshape(len(self.observed["x"]), -1)).all(axis=1)

    def _like_y(self, name: str) -> NDArray[Any]:
        return self.results.get(name, np.zeros(self.observed["y"].shape)).reshape(self.observed["y"].shape)

    @functools.cached_property
    def _listed(self) -> tuple[Changes, Changes]:
        found = find(self._events, self.change_probability, self.observed["x"], self._seen, self.column_names)
        small = minor(found) & (self.family_name == "Structural")
        return Changes(itertools.compress(found, ~small)), Changes(itertools.compress(found, small))

    @property
    def changes(self) -> Changes:
        """In order, each change whose interval holds one with probability 0.5 or more, unless it is minor."""
        return self._listed[0]

    @property
    def minor_changes(self) -> Changes:
        """The general model's changes in level or noise that are under a tenth of the tenth largest."""
        return self._listed[1]

    def changes_larger_than(self, size: float) -> Changes:
        """As `changes`, counting only those where the level moves by at least `size`, up or down. Each
        probability is then that of so large a change."""
        events = Events(self._curves, 0.0 if size == 0 else number("size", size, 0))
        counts = np.bincount(events.position, minlength=self._curves.n)
        return find(events, counts, self.observed["x"], self._seen, self.column_names)

    def probability_between(self, start: Any, end: Any) -> float:
        """The probability that a new segment starts at some x from `start` to `end` inclusive. On dated
        series these are dates, or strings such as "2024-03-01"."""
        x = self.observed["x"]
        low, high = (inputs.coordinate(name, value, x) for name, value in (("start", start), ("end", end)))
        if high < low:
            raise ValueError(f"end, {end}, comes before start, {start}. Swap them.")
        return self._events.probability(int((x < low).sum()), int((x <= high).sum()) - 1)

    @functools.cached_property
    def signal(self) -> NDArray[Any]:
        """The posterior mean of the level and its trend at each point, in the shape of y."""
        if "signal" in self.results:
            return self._like_y("signal")
        return self._curves.mean().reshape(self.observed["y"].shape)

    def signal_interval(self, probability: float = 0.9) -> NDArray[Any]:
        """The lower and upper ends, `(2, n)`, of the level's central interval at each point."""
        ends = inputs.central(probability)
        if "level_draws" not in self.results:
            return self._curves.quantiles(ends).reshape(2, *self.observed["y"].shape)
        data = {
            name: self.observed[name][self._seen] for name in ("exposure", "trials") if name in self.observed
        }
        band = np.quantile(self.results["level_draws"].astype(float), ends, axis=0)
        band = by_column(self.model.family.responses, lambda response, z: response.level(z, data), band)
        return band.reshape(2, *self.observed["y"].shape)

    @property
    def periods(self) -> tuple[float, ...]:
        """The lengths of the cycles, in the units of x, or in days for dates."""
        return tuple(self.model.period or ())

    @property
    def season(self) -> NDArray[Any]:
        """What the cycles add to `signal` at each point, in the units and the shape of y."""
        return self._like_y("season")

    @property
    def covariate_effect(self) -> NDArray[Any]:
        """What the covariates add to `signal` and `season`. The signal is for covariates at their means, and
        for indicators at their lower values."""
        return self._like_y("covariate_effect")

    @property
    def coefficients(self) -> dict[str, NDArray[Any]]:
        """For each covariate's name, how far one unit of it moves y at each point."""
        each = zip(self.notes.get("covariates", ()), self.results.get("coefficients", ()), strict=True)
        return {name: values.reshape(self.observed["y"].shape) for name, values in each}

    @functools.cached_property
    def outlier_probability(self) -> NDArray[Any]:
        """`(n,)`: that a point's noise is far out. A conjugate family has no outliers among its parts, so
        there it is 0 or 1."""
        if "outlier_probability" in self.results:
            return self.results["outlier_probability"]
        y = self.observed["y"].reshape(len(self._seen), -1)
        size = self.observed.get("exposure", self.observed.get("trials", np.ones(len(y))))[:, None]
        return 1.0 * criticism.outliers(y - size * self.signal.reshape(y.shape)).any(axis=1)

    @property
    def newest_unusual(self) -> bool:
        """Whether one of the last three points is more probably than not an outlier or a segment's first."""
        newest = np.flatnonzero(self._seen)[-_NEWEST:]
        outlier = self.outlier_probability[newest].max()
        return bool(outlier + self._events.probability(newest[0], newest[-1]) > 0.5)

    def _predictive(self, x: Any, data: Any, seed: int, count: int, reduce: Any) -> NDArray[Any]:
        """`reduce` turns draws of y into an array whose second axis is the points."""
        points, rng = predictive.new_points(self, x, data), np.random.default_rng(integer("seed", seed))
        parts = np.array_split(
            points.index, -(-len(points.x) * self.observed["y"][0].size // _PREDICTIVE_POINTS)
        )
        found = [reduce(predictive.draw(rng, self, points.part(part), count)) for part in parts if len(part)]
        return np.concatenate(found, axis=1).reshape(-1, *np.shape(x), *self.observed["y"].shape[1:])

    def predictive_draws(self, x: Any, count: int, seed: int = 0, *, data: Any = None) -> NDArray[Any]:
        """`(count, points)`: draws of a new observation at each x, which may lie in the future. A model with
        covariates, exposure or trials needs their values at any new x, in `data`."""
        return self._predictive(x, data, seed, integer("count", count, 1), lambda draws: draws)

    def predict(self, x: Any, seed: int = 0, *, data: Any = None) -> NDArray[Any]:
        """One independent draw of a new observation at each x."""
        draws = self.predictive_draws(x, 64, seed, data=data)
        shape = np.shape(x) + (1,) * bool(self.column_names)
        chosen = np.random.default_rng(seed).integers(len(draws), size=(1, *shape))
        return np.take_along_axis(draws, chosen, axis=0)[0]

    def mean(self, x: Any, *, data: Any = None) -> NDArray[Any]:
        """Of a new observation at each x, from 4,000 draws."""
        return self._predictive(x, data, 0, _PREDICTIVE_DRAWS, lambda draws: draws.mean(axis=0)[None])[0]

    def quantile(self, q: Any, x: Any, *, data: Any = None) -> NDArray[Any]:
        """Of a new observation at each x, from 4,000 draws. A column of q, `(m, 1)`, gives `(m, points)`."""
        levels, which = np.unique([number("q", each, 0, 1) for each in np.ravel(q)], return_inverse=True)
        reduce = functools.partial(np.quantile, q=levels, axis=0)
        found = self._predictive(x if np.ndim(x) else [x], data, 0, _PREDICTIVE_DRAWS, reduce)
        return found[which.reshape(np.shape(q)), np.arange(found.shape[1]).reshape(np.shape(x))]

    def log_likelihood(self) -> NDArray[Any]:
        """Of each observation under up to 4,096 draws, `(chains, draws, *y.shape)`, with NaN in gaps."""
        return pointwise.log_likelihood(self)[0]

    def to_datatree(self, log_likelihood: bool = False) -> "xarray.DataTree":
        """The fit in ArviZ's layout. With `log_likelihood` it is ready for `loo` and `compare`, and is
        thinned to the draws that have one."""
        return (
            self._with_log_likelihood(*pointwise.log_likelihood(self))
            if log_likelihood
            else super().to_datatree()
        )

    def describe_changes(self, changes: Changes, most: int | None = None) -> list[str]:
        """A table of `changes`, or of the `most` largest."""
        return summary.table(self, changes, most)

    def describe(self, table: list[str], interface: str) -> list[str]:
        """All but the first line of a summary, around a `table` of changes."""
        return summary.lines(self, table, interface)

    def summary(self) -> str:
        missing = int((~self._seen).sum())
        gaps = f" ({missing:,} missing)" if missing else ""
        first = f"Changepoints in {len(self._seen):,} points{gaps}, {self.family_name} family."
        table = self.describe_changes(self.changes, _MOST_ROWS) + summary.left_out(self, "fit.minor_changes")
        return "\n".join([first, *self.describe(table, "python")])

    def verdict(self) -> str:
        if self.diagnostics.exact:
            return f"Exact, from recursions, with {self.scalars['k'].size:,} independent draws."
        return super().verdict()

    def plot(self, x_label: str | None = None, y_label: str | None = None) -> Any:
        """The data with the signal and its band, any cycles and covariates, the probability of a change,
        and P(k)."""
        from jaxrj.plots.changepoints import plot_changepoints

        return plot_changepoints(
            self, x_label or self.notes.get("x_label"), y_label or self.notes.get("y_label")
        )
