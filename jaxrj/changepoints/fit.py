"""What a changepoint model returns."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import pointwise, predictive, summary
from jaxrj.changepoints.changes import Changes
from jaxrj.changepoints.estimates import Estimates
from jaxrj.priors.settings import integer, number

if TYPE_CHECKING:
    import xarray

_MOST_ROWS = 30
_PREDICTIVE_DRAWS, _PREDICTIVE_POINTS = 4000, 512  # the points are drawn so many at a time


class ChangepointFit(Estimates):
    """A posterior over segmentations. Indices count missing values, as the user's array does.

    `notes["remarks"]` holds sentences for the summary, such as why the family was chosen.
    """

    kind = "changepoints"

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
