"""What a changepoint model returns."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.changes import Changes, Events, find
from jaxrj.changepoints.curves import Curves
from jaxrj.priors.settings import number
from jaxrj.run import inputs, text
from jaxrj.run.fit import Fit

_MOST_ROWS = 30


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
        return Curves(self.states, inputs.as_numbers(self.observed["x"]))

    @functools.cached_property
    def _events(self) -> Events:
        return Events(self._curves)

    @property
    def _columns(self) -> bool:
        return self.observed["y"].ndim == 2

    @functools.cached_property
    def changes(self) -> Changes:
        """In order, each change whose interval holds one with probability 0.5 or more."""
        return find(self._events, self.change_probability, self.observed["x"], self._columns)

    def changes_larger_than(self, size: float) -> Changes:
        """As `changes`, counting only those where the level moves by at least `size`, up or down. Each
        probability is then that of so large a change."""
        events = Events(self._curves, 0.0 if size == 0 else number("size", size, 0))
        counts = np.bincount(events.position, minlength=self._curves.n)
        return find(events, counts, self.observed["x"], self._columns)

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
        """The posterior mean of the level at each point, in the shape of y."""
        return self._curves.mean().reshape(self.observed["y"].shape)

    def signal_interval(self, probability: float = 0.9) -> NDArray[Any]:
        """The lower and upper ends, `(2, n)`, of the level's central interval at each point."""
        return self._curves.quantiles(inputs.central(probability)).reshape(2, *self.observed["y"].shape)

    def describe_changes(self, changes: Changes, most: int | None = None) -> list[str]:
        """A table of `changes`, or of the `most` largest."""
        if not changes:
            return ["No change is more probable than not."]
        sizes = np.abs([np.atleast_1d(change.size) for change in changes])
        typical = np.median(sizes, axis=0)
        ranks = np.argsort(-(sizes / np.where(typical > 0, typical, 1.0)).max(axis=1), kind="stable")
        shown, x = [changes[i] for i in np.sort(ranks[:most])], self.observed["x"]
        place, level, slope = text.coordinate_format(x), text.level_format(typical), text.level_format(0.0)
        rows = [
            [
                str(change.index),
                place(change.x),
                f"{change.probability:.2f}",
                "exactly"
                if change.low == change.high
                else f"{place(change.x_low)} to {place(change.x_high)}",
                level(change.before),
                level(change.after),
                *(map(slope, (change.slope_before, change.slope_after)) if changes.have_slopes else ()),
            ]
            for change in shown
        ]
        skip = int(x.dtype.kind in "iu" and np.array_equal(x, np.arange(len(x))))
        header = ["index", "at", "probability", "within", "before", "after"]
        header += ["slope before", "slope after"] * changes.have_slopes
        lines = text.table(header[skip:], [row[skip:] for row in rows])
        more = [f"These are the {len(shown)} largest of the {len(changes)} in fit.changes."]
        return lines + more * (len(shown) < len(changes))

    def summary(self) -> str:
        y = self.observed["y"]
        missing = int((~inputs.observed(y)).sum())
        gaps = f" ({missing:,} missing)" if missing else ""
        return "\n".join(
            [
                f"Changepoints in {len(y):,} points{gaps}, {self.family_name} family.",
                *self.notes.get("remarks", ()),
                self.describe_count("changes"),
                *self.describe_changes(self.changes, _MOST_ROWS),
                *self.describe_parameters(),
                self.verdict(),
            ]
        )

    def verdict(self) -> str:
        if self.diagnostics.exact:
            return f"Exact, from recursions, with {self.scalars['k'].size:,} independent draws."
        return super().verdict()

    def plot(self, x_label: str | None = None, y_label: str | None = None) -> Any:
        """The data with the signal and its band, the probability of a change, and P(k)."""
        from jaxrj.plots.changepoints import plot_changepoints

        return plot_changepoints(
            self, x_label or self.notes.get("x_label"), y_label or self.notes.get("y_label")
        )
