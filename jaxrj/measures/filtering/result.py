"""`Filtered`: what the particle filter found, and the state from which it goes on."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from jaxrj.measures import queries
from jaxrj.measures.filtering.advance import Progress, advance, at
from jaxrj.measures.filtering.centring import Centring
from jaxrj.measures.filtering.cloud import Cloud, Outcome, Row
from jaxrj.measures.filtering.forecast import Forecast, one_step_moments
from jaxrj.measures.model import DensityRegression
from jaxrj.priors.settings import decode, encode, replace
from jaxrj.results import storage, text
from jaxrj.results.caveats import Qualified, noted
from jaxrj.results.record import Arrays
from jaxrj.run import inputs
from jaxrj.run.frames import as_pandas, has_index

if TYPE_CHECKING:
    import xarray

_FEW = 10  # effective particles


def read(y: Any, x: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """A series and its times, checked, each `(n,)`."""
    values = inputs.numbers("y", as_pandas(y, in_time=True), gaps=True)
    where = inputs.coordinates(x, y, len(values))
    for name, array in (("y", values), ("x", where)):
        if array.size > len(array):
            raise ValueError(f"{name} has {array.shape[1]} columns. The filter follows one series in time.")
    return values.reshape(-1), where.reshape(-1)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Filtered(Qualified):
    """Arrays `(n,)` are in the order that the observations were given. Forecasts are at pairs (y[i], x[i]),
    which broadcast, for any x from the last time on."""

    kind: ClassVar[str] = "filter"

    model: DensityRegression  # with its defaults settled
    seed: int
    particles: int
    progress: Progress
    centring: Centring | None = None
    log_evidence: float = 0.0
    last: Any = None  # the latest x, as an array of one entry
    spacing: Any = None  # the same, of the step in x if it has always been the same
    pieces: Any = None  # (earlier pieces, the latest one's arrays), so that `update` copies nothing
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)

    def update(self, y: Any, x: Any = None) -> Self:
        """The result continued on new observations, as if they had been there from the start. This one is
        left as it is. `x` defaults to a Series' index, or else continues an evenly spaced past."""
        indexed, y, x = has_index(y), as_pandas(y, in_time=True), as_pandas(x)
        y, x = [y] if np.ndim(y) == 0 else y, [x] if x is not None and np.ndim(x) == 0 else x
        if x is None and not indexed:
            if self.spacing is None:
                raise ValueError(
                    "x is needed, as the times so far aren't evenly spaced. Pass one for each y."
                )
            x = self.last + self.spacing * np.arange(1, len(y) + 1)
        elif x is not None and self.last.dtype.kind in "mM" and isinstance(next(iter(x), None), str):
            x = np.array([inputs.coordinate("x", str(time), self.last) for time in x])
        values, where = read(y, x)
        self._ahead(where, "Pass x for the new observations, or filter the whole series again.")
        return self.extended(values, where)

    def extended(self, y: NDArray[Any], x: NDArray[Any]) -> Self:
        """`update` for checked arrays."""
        order = np.argsort(x, kind="stable")
        times, known = inputs.as_numbers(x), x[order] if self.last is None else np.append(self.last, x[order])
        gaps = np.append(np.inf, np.diff(inputs.as_numbers(known)))[-len(x) :].clip(max=1e300)
        centring, fitted = self.centring.follow(y[order]) if self.centring else (None, {})
        rows = Row(y[order], times[order], gaps, {name: values[:-1] for name, values in fitted.items()})
        progress, record = advance(self.model, self.seed, self.particles, self.progress, rows)
        back, component = np.argsort(order), self.model.component
        outcome = Outcome(*record[back].T[: len(Outcome._fields)])
        means = dict(zip(self.model.learnt(), record[back].T[len(outcome) :], strict=True))
        then = replace(component.given(means), **{name: values[back] for name, values in fitted.items()})
        now = replace(component, **{name: float(values[-1]) for name, values in fitted.items()})
        piece = {"y": y, "x": x, "log_predictive": outcome.log_predictive, "effective": outcome.effective}
        piece |= one_step_moments(then, outcome, times)
        return dataclasses.replace(
            self,
            model=replace(self.model, component=now),
            centring=centring,
            progress=progress,
            log_evidence=self.log_evidence + float(outcome.log_predictive.sum()),
            last=known[-1:],
            spacing=self._spacing(np.diff(known)),
            pieces=(self.pieces, piece | means),
            notes=dict(self.notes),
        )

    def _spacing(self, steps: NDArray[Any]) -> NDArray[Any] | None:
        if self.progress.steps > 1:
            if self.spacing is None:
                return None
            steps = np.append(self.spacing, steps)
        if not len(steps):
            return None if steps.dtype.kind == "m" else np.ones(1, steps.dtype)
        sizes = inputs.as_numbers(steps)
        return steps[:1] if np.allclose(sizes, sizes[0], rtol=1e-6, atol=0) else None

    @functools.cached_property
    def _history(self) -> Arrays:
        pieces, link = [], self.pieces
        while link:
            link, piece = link
            pieces.append(piece)
        return {name: np.concatenate([piece[name] for piece in reversed(pieces)]) for name in pieces[0]}

    @property
    def observed(self) -> Arrays:
        return {name: self._history[name] for name in ("y", "x")}

    @property
    def log_predictive(self) -> NDArray[Any]:
        """The log density of each observation given those before it; 0 where y is missing."""
        return self._history["log_predictive"]

    @property
    def predictive_mean(self) -> NDArray[Any]:
        """Of each observation given those before it."""
        return self._history["predictive_mean"]

    @property
    def predictive_sd(self) -> NDArray[Any]:
        """Of each observation given those before it: for returns, the volatility forecast."""
        return self._history["predictive_sd"]

    @property
    def effective_particles(self) -> NDArray[Any]:
        """After each observation. Where it is small, that observation's log density is rough."""
        return self._history["effective"]

    @property
    def parameter_means(self) -> Arrays:
        """Each learnt parameter's mean before each observation."""
        return {name: self._history[name] for name in self.model.learnt()}

    def parameter_quantiles(self, q: Any = (0.05, 0.5, 0.95)) -> Arrays:
        """Of each learnt parameter, given all the observations."""
        cloud = self.progress.cloud
        weights, fixed = np.exp(cloud.log_weight), at(self.model, cloud.free)
        return {
            name: np.quantile(vars(values)[name], q, weights=weights, method="inverted_cdf")
            for part, values in zip(self.model.parts, fixed.parts, strict=True)
            for name in part.learnt()
        }

    def fixed_model(self) -> DensityRegression:
        """The model with every learnt parameter fixed at its median."""
        return self.model.given({name: float(value) for name, value in self.parameter_quantiles(0.5).items()})

    def _ahead(self, x: Any, remedy: str) -> NDArray[Any]:
        points = queries.points(x, self.last)
        if (bad := points.ravel() < inputs.as_numbers(self.last)).any():
            raise ValueError(
                f"x[{bad.argmax()}] comes before the filter's last time, {self.last[0]}. {remedy}"
            )
        return points

    def _at(
        self, name: str, values: Any, x: Any, answer: Callable[[Forecast, Any, Any], Any]
    ) -> NDArray[Any]:
        remedy = "The filter only forecasts: for the past, see predictive_sd, or use jaxrj.sample."
        values, points, shape = queries.pairs(name, values, self._ahead(x, remedy))
        cloud, found = self.progress.cloud, np.full(len(values), np.nan)
        fixed, now = at(self.model, cloud.free), inputs.as_numbers(self.last)[0]
        for time in np.unique(points[~np.isnan(values)]):
            asked = (points[:, 0] == time) & ~np.isnan(values)
            found[asked] = answer(Forecast(fixed, cloud, time, time - now), values[asked], points[asked])
        return found.reshape(shape)

    def log_density(self, y: Any, x: Any) -> NDArray[Any]:
        return self._at("y", y, x, Forecast.log_density)

    def density(self, y: Any, x: Any) -> NDArray[Any]:
        return np.exp(self.log_density(y, x))

    def cdf(self, y: Any, x: Any) -> NDArray[Any]:
        """P(Y ≤ y) at x."""
        return self._at("y", y, x, Forecast.cdf)

    def quantile(self, q: Any, x: Any) -> NDArray[Any]:
        """The inverse of `cdf`. A column of q, `(m, 1)`, gives `(m, points)`."""

        def solve(forecast: Forecast, levels: NDArray[Any], points: NDArray[Any]) -> NDArray[Any]:
            return forecast.quantile(levels, points, forecast.mean(points), forecast.scale, 1e-12)

        return self._at("q", queries.levels(q), x, solve)

    def mean(self, x: Any) -> NDArray[Any]:
        return self._at("y", 0.0, x, lambda forecast, _, points: forecast.mean(points))

    def sd(self, x: Any) -> NDArray[Any]:
        """Of a new observation: for returns, the volatility."""
        return self._at("y", 0.0, x, lambda forecast, _, points: forecast.sd(forecast.mean(points), points))

    def _findings(self) -> list[dict[str, str]]:
        few = int((self.effective_particles < _FEW).sum())
        finding = (
            f"Fewer than {_FEW} effective particles were left by {few:,} of the observations, "
            "so the log evidence is rough."
        )
        return [noted("few particles", finding, "Use more particles.", "Leave out --filter.")] * bool(few)

    def summary(self, interface: str = "python") -> str:
        y, x, effective = self.observed["y"], self.observed["x"], self.effective_particles
        seen, place = int(inputs.observed(y).sum()), text.coordinate_format(x)
        parts = " and ".join(type(part).__name__ for part in self.model.parts[1:])
        count = len(self.progress.cloud.dust)
        lines = [
            f"Particle filter, {parts}: {seen:,} observations up to {place(self.last[0])}.",
            f"Log evidence: {self.log_evidence:,.2f}, or {self.log_evidence / seen:.4f} an observation.",
            *(
                "{}: {} (90% in {} to {})".format(
                    name, *map(text.level_format(high - low), (median, low, high))
                )
                for name, (low, median, high) in self.parameter_quantiles().items()
            ),
            f"Effective particles, of {count:,}: usually {np.median(effective):,.0f}, and at the least "
            f"{effective.min():,.0f}, at {place(x[effective.argmin()])}.",
        ]
        return "\n".join(lines + self.describe_caveats(interface))

    def __repr__(self) -> str:
        return self.summary()

    def plot(self, **options: Any) -> Any:
        """A matplotlib figure. It takes `x_label` and `y_label`."""
        from jaxrj.plots.filtered import plot_filtered

        return plot_filtered(self, **options)

    def to_datatree(self) -> "xarray.DataTree":
        cloud, steps, effective = self.progress
        state = {name: np.asarray(value) for name, value in cloud._asdict().items()} | {"last": self.last}
        state |= {} if self.spacing is None else {"spacing": self.spacing}
        groups = {
            "history": storage.group(self._history, ("observation",)),
            "particles": storage.group(state),
        }
        details = {
            name: vars(self)[name]
            for name in ("model", "seed", "particles", "centring", "log_evidence", "notes")
        }
        return storage.tree(self.kind, groups, json.dumps(encode(details | {"progress": [steps, effective]})))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write netCDF. What `jaxrj.load` makes of it can be updated, with the same results as this."""
        storage.write(self.to_datatree(), path)

    @classmethod
    def from_datatree(cls, tree: "xarray.DataTree") -> Self:
        details, state = decode(json.loads(tree.attrs["jaxrj_details"])), storage.arrays(tree["particles"])
        cloud = Cloud._make(state[name] for name in Cloud._fields)
        cloud = cloud._replace(statistics=tuple(cloud.statistics), atoms=tuple(cloud.atoms))
        steps, effective = details.pop("progress")
        centring = details.pop("centring")
        return cls(
            centring=centring and Centring(centring[0], np.array(centring[1])),
            progress=Progress(cloud, np.int64(steps), np.float64(effective)),
            last=state["last"],
            spacing=state.get("spacing"),
            pieces=(None, storage.arrays(tree["history"])),
            **details,
        )
