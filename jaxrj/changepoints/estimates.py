"""What draws of segmentations say of the changes, the signal and the outliers."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import criticism
from jaxrj.changepoints.changes import Changes, Events, find, minor
from jaxrj.changepoints.curves import Curves
from jaxrj.changepoints.structural.results import by_column
from jaxrj.priors.settings import number
from jaxrj.results.fit import Fit
from jaxrj.run import inputs

_NEWEST = 3  # points


class Estimates(Fit):
    """The part of a `ChangepointFit` that its summary and its predictions are made from."""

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
