"""`DensityFit`: the posterior of a density regression, and its predictions."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from jaxrj.measures import answers, queries
from jaxrj.measures.description import covariates
from jaxrj.measures.kept_draws import KeptDraws
from jaxrj.measures.predictive import Kind, sd_of
from jaxrj.measures.prior.jumps import Jumps
from jaxrj.priors.settings import integer, replace
from jaxrj.results import text
from jaxrj.results.fit import Fit
from jaxrj.run import inputs

if TYPE_CHECKING:
    import xarray

_MOST_PAIRED = 20_000  # observations in a co-clustering matrix


def _band(probability: float) -> Callable[[NDArray[Any]], NDArray[Any]]:
    ends = inputs.central(probability)
    return lambda draws: np.quantile(draws, ends, axis=0, method="inverted_cdf")


class DensityFit(Fit):
    """The posterior of a `DensityRegression`.

    Predictions are at pairs (y[i], x[i]), which broadcast; with several covariates, x is `(points, d)`. They
    average over the kept draws. A band, `(2, points)`, holds the central `probability` of their values.
    """

    kind = "density"

    @property
    def part_names(self) -> list[str]:
        """Of the kernel, the marginal and the component."""
        parts = self.model.parts
        return [p["class"].rpartition(".")[2] if isinstance(p, dict) else type(p).__name__ for p in parts]

    @property
    def _unknown_parts(self) -> list[str]:
        """A user's own class loads as a dict in a program that doesn't define it."""
        return [
            name for name, p in zip(self.part_names, self.model.parts, strict=True) if isinstance(p, dict)
        ]

    @functools.cached_property
    def _predictive(self) -> KeptDraws:
        if unknown := self._unknown_parts:
            raise ValueError(
                f"This fit predicts with your own {unknown[0]}. Define that class before loading it."
            )
        points, states = covariates(self.observed["x"]), self.states
        atoms = np.concatenate([states["places"], states["log_jumps"][..., None], states["atoms"]], axis=-1)
        values = {name: self.scalars[name][:, self.kept] for name in self.model.learnt()}
        model = self.model.given({name: a.reshape(-1, 1, *a.shape[2:]) for name, a in values.items()})
        box, flat = (points.min(axis=0), points.max(axis=0)), atoms.reshape(-1, *atoms.shape[2:])
        return KeptDraws(model, Jumps.from_arrays(self.results), box, flat, self.notes["seed"])

    def thinned(self, draws: int) -> Self:
        """The fit with about this many kept draws in all, and at least one a chain: rougher, and quicker."""
        chains, kept = self.states["log_jumps"].shape[:2]
        stride = math.ceil(chains * kept / integer("draws", draws, 1))
        states = {name: array[:, ::-stride][:, ::-1] for name, array in self.states.items()}
        return (
            self if stride == 1 else dataclasses.replace(self, states=states, kept=self.kept[::-stride][::-1])
        )

    def _at(self, y: Any, x: Any, answer: Callable[[Any, Any], NDArray[Any]]) -> NDArray[Any]:
        values, points, shape = queries.pairs("y", y, queries.points(x, self.observed["x"]))
        missing = np.isnan(values)
        found = answer(np.where(missing, self._centre, values), points)
        return np.where(missing, np.nan, found).reshape((*found.shape[:-1], *shape))

    def _of_draws(self, kind: Kind, y: Any, x: Any, reduce: Callable[..., NDArray[Any]]) -> NDArray[Any]:
        return self._at(y, x, functools.partial(self._predictive.reduced, kind, reduce))

    @property
    def _centre(self) -> float:
        return float(np.nanmean(self.observed["y"]))

    def _by_chain(self, draws: NDArray[Any]) -> NDArray[Any]:
        return draws.reshape(self.states["log_jumps"].shape[:2] + draws.shape[1:])

    def log_density(self, y: Any, x: Any, average: bool = True) -> NDArray[Any]:
        """The log of `density`, accurate far into the tails."""
        if not average:
            return self._of_draws("density", y, x, self._by_chain)
        return self._at(y, x, self._predictive.log_density)

    def density(self, y: Any, x: Any, average: bool = True) -> NDArray[Any]:
        """The predictive density; without `average`, that of each draw, `(chains, len(kept), pairs)`."""
        return np.exp(self.log_density(y, x, average))

    def density_grid(self, ys: Any, xs: Any) -> NDArray[Any]:
        """The density of every y at every x, `(len(ys), len(xs))`."""
        return self.density(np.reshape(ys, (-1, 1)), xs)

    def density_interval(self, y: Any, x: Any, probability: float = 0.9) -> NDArray[Any]:
        return np.exp(self._of_draws("density", y, x, _band(probability)))

    def cdf(self, y: Any, x: Any, average: bool = True) -> NDArray[Any]:
        """P(Y ≤ y) at x."""
        if not average:
            return np.clip(self._of_draws("cdf", y, x, self._by_chain), 0, 1)
        return self._at(y, x, self._predictive.cdf)

    def cdf_interval(self, y: Any, x: Any, probability: float = 0.9) -> NDArray[Any]:
        return self._of_draws("cdf", y, x, _band(probability))

    def quantile(self, q: Any, x: Any) -> NDArray[Any]:
        """The inverse of `cdf`. A column of q, `(m, 1)`, gives `(m, points)`."""
        levels, points, shape = queries.pairs("q", queries.levels(q), queries.points(x, self.observed["x"]))
        y = self.observed["y"]
        found, scale = np.nanquantile(y, levels), float(np.nanstd(y)) or abs(self._centre) or 1.0
        for fit, tolerance in ((self.thinned(256), 1e-2), (self, 1e-6)):
            found = fit._predictive.quantile(levels, points, found, scale, tolerance)
        return found.reshape(shape)

    def mean(self, x: Any, average: bool = True) -> NDArray[Any]:
        if not average:
            return self._of_draws("moments", 0.0, x, lambda first, _: self._by_chain(first))
        return self._at(0.0, x, lambda _, points: self._predictive.mean(points))

    def mean_interval(self, x: Any, probability: float = 0.9) -> NDArray[Any]:
        return self._of_draws("moments", 0.0, x, lambda first, _: _band(probability)(first))

    def sd(self, x: Any) -> NDArray[Any]:
        """Of a new observation: for returns, the volatility."""
        return self._at(self._centre, x, self._predictive.sd)

    def sd_interval(self, x: Any, probability: float = 0.9) -> NDArray[Any]:
        return self._of_draws("moments", self._centre, x, lambda *terms: _band(probability)(sd_of(*terms)))

    def predict(self, x: Any, seed: int = 0) -> NDArray[Any]:
        """One independent draw from the predictive at each x."""
        points, rng = queries.points(x, self.observed["x"]), np.random.default_rng(integer("seed", seed))
        drawn = answers.draw_observations(self._predictive, rng, points.reshape(-1, points.shape[-1]))
        return drawn.reshape(points.shape[:-1])

    def coclustering(self) -> NDArray[Any]:
        """`(n, n)`: the probability that two observations share an atom. Large n takes fewer draws."""
        y, slots = self.observed["y"], self.states["log_jumps"].shape[2]
        if len(y) > _MOST_PAIRED:
            raise ValueError(
                f"A matrix for {len(y):,} observations is too large. Fit {_MOST_PAIRED:,} or fewer."
            )
        fit = self.thinned(max(256, int(min(5e7, 1e11 / len(y)) / (len(y) * slots))))
        return answers.coclustering(fit._predictive, y, covariates(self.observed["x"]))

    def log_likelihood(self) -> NDArray[Any]:
        """Of each observation under each kept draw, `(chains, len(kept), n)`; NaN where y is missing."""
        return self.log_density(self.observed["y"], self.observed["x"], average=False)

    def fixed_model(self) -> Any:
        """The model with its defaults settled and each learnt parameter fixed at its posterior median."""
        medians = {name: np.median(self.scalars[name], axis=(0, 1)).tolist() for name in self.model.learnt()}
        parts = {
            role: replace(part, **{name: _plain(medians[name]) for name in part.learnt()})
            for role, part in vars(self.model).items()
        }
        return replace(self.model, **parts)

    def to_datatree(self, log_likelihood: bool = False) -> "xarray.DataTree":
        """The fit in ArviZ's layout. With `log_likelihood` it is ready for `loo` and `compare`, and is
        thinned to the draws that have one."""
        if not log_likelihood:
            return super().to_datatree()
        fit = self.thinned(min(4096, max(2**25 // len(self.observed["y"]), 256)))
        posterior = {name: values[:, fit.kept] for name, values in fit.scalars.items()}
        return fit._with_log_likelihood(fit.log_likelihood(), posterior, fit.kept)

    def describe_parameters(self) -> list[str]:
        columns: dict[str, NDArray[Any]] = {}
        for name, values in self.scalars.items():
            each = enumerate(np.moveaxis(values, -1, 0))
            columns |= {name: values} if values.ndim == 2 else {f"{name}[{i}]": column for i, column in each}
        return Fit.describe_parameters(dataclasses.replace(self, scalars=columns))

    def _describe_predictions(self) -> list[str]:
        y, x = self.observed["y"], self.observed["x"].reshape(len(self.observed["y"]), -1)
        order = np.argsort(x[:, 0], kind="stable")
        at = np.unique(x[order[np.linspace(0, len(y) - 1, 5).round().astype(int)]], axis=0)
        levels = self.thinned(1024).quantile([[0.05], [0.5], [0.95]], at)
        levels[np.abs(levels) < 1e-5 * (levels[2] - levels[0])] = 0.0  # within the solver's tolerance
        place, level = text.coordinate_format(x), text.level_format(float(np.min(levels[2] - levels[0])))
        place = "{:.6g}".format if x.dtype.kind == "f" and np.ptp(x) > 1e-3 * np.abs(x).max() else place
        rows = [
            [" ".join(map(place, p)), *map(level, column)] for p, column in zip(at, levels.T, strict=True)
        ]
        return ["Quantiles of y:", *text.table(["x", "5%", "median", "95%"], rows)]

    def summary(self) -> str:
        missing = int(np.isnan(self.observed["y"]).sum())
        kernel, marginal, component = self.part_names
        title = f"Density regression of {len(self.observed['y']) - missing:,} observations"
        title += f" ({missing:,} missing)" * bool(missing)
        title += f": {kernel} kernel, {marginal} marginal, {component} components."
        lines = [title, self.verdict(), self.describe_count("occupied atoms"), *self.describe_parameters()]
        lines += [] if self._unknown_parts else self._describe_predictions()
        return "\n".join(lines + self.describe_caveats())

    def plot(self, **options: Any) -> Any:
        from jaxrj.plots.density import plot_density

        return plot_density(self, **options)


def _plain(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
