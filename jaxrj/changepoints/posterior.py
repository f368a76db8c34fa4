"""A conjugate family bound to a series: the target, and the fit that draws from it make."""

import functools
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import criticism, evaluate, spacing
from jaxrj.changepoints.description import ChangepointDescription
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.fit import ChangepointFit
from jaxrj.changepoints.target import Target
from jaxrj.priors.arrays import namespace
from jaxrj.results.diagnostics import Diagnostics
from jaxrj.results.record import Arrays
from jaxrj.run.inputs import as_numbers, bucket

_SMALLEST_SIZE = 2**14  # every shorter series shares one compiled program


class Posterior:
    """Its draws may come from the sampler or from `exact`."""

    def __init__(
        self, model: ChangepointDescription, series: Series, observed: Arrays, notes: dict[str, Any]
    ) -> None:
        """`model` has its defaults settled. `notes` are the fit's so far."""
        self.notes = notes
        self.model, self.series, self.observed = model, series, observed
        self.family = model.family
        self.n = len(series.y)
        self.size = bucket(self.n, _SMALLEST_SIZE)
        self.fewest, self.most = model.count_range(self.n)

    @functools.cached_property
    def target(self) -> Target:
        model, tables = self.model, self.family.tables(self.series, self.size)
        log_length = spacing.log_lengths(model.spacing, self.size, model.min_length)
        bare = Target(self.family, tables, np.int32(self.n), np.int32(model.min_length), log_length, None)
        return jax.tree.map(np.asarray, bare)

    def segment_draws(self, rng: np.random.Generator, ends: NDArray[Any], free: NDArray[Any]) -> Arrays:
        """Every segment's own parameters, `(states, slots, ...)` with NaN for padding."""
        begins = np.concatenate([np.zeros_like(ends[:, :1]), ends[:, :-1]], axis=1)
        active = begins < self.n
        drawn = evaluate.draw_segments(
            rng, self.target, free.repeat(active.sum(1), 0), begins[active], ends[active]
        )
        filled = {name: np.full(ends.shape + values.shape[1:], np.nan) for name, values in drawn.items()}
        for name, values in drawn.items():
            filled[name][active] = values
        return filled

    def _restated(self, locations: Any, own: Arrays, snapshots: Arrays) -> Arrays:
        """Padded draws in the user's indices, which count missing values. `own` is by segment."""
        xp, axis, own = namespace(locations), locations.ndim - 1, dict(own)
        if "heights" in snapshots and len(own) == 1:  # otherwise the joint draws in `own` stand
            heights = snapshots["heights"][..., : locations.shape[-1]]
            own["heights"] = heights + self.family.origin + 0 * own["heights"]
        if "slopes" in own:  # a first segment starts with the user's array, at a gap perhaps
            gap = self.series.x[0] - as_numbers(self.observed["x"][:1])[0]
            gaps = gap * (np.arange(locations.shape[-1]) == 0)
            own["heights"] = own["heights"] - own["slopes"] * gaps.reshape(
                -1, *[1] * (own["slopes"].ndim - axis - 1)
            )
        return {
            "locations": xp.asarray(np.append(self.series.index, -1), np.int32)[locations[..., :-1]]
        } | own

    def fit(
        self,
        rng: np.random.Generator,
        scalars: Arrays,
        snapshots: Arrays,
        kept: NDArray[Any],
        diagnostics: Diagnostics,
        probability: NDArray[Any],
    ) -> ChangepointFit:
        """Complete the draws, and restate them in the user's indices, which count missing values."""
        most = int(scalars["k"].max())
        locations = snapshots["locations"][..., : most + 1]
        lead, count = locations.shape[:2], locations.shape[0] * locations.shape[1]
        ends = np.where(locations < 0, self.n, locations).reshape(count, -1)
        free = snapshots["free"].reshape(count, -1)
        own = {name: a.reshape(lead + a.shape[1:]) for name, a in self.segment_draws(rng, ends, free).items()}
        states = self._restated(locations, own, snapshots)
        scalars = scalars | self.model.count.draw_parameters(rng, scalars["k"], self.model.k_max)
        results = {"change_probability": np.zeros(len(self.observed["y"]))}
        results["change_probability"][self.series.index] = probability
        residuals, edges = self._residuals(ends, free)
        notes = self.notes
        if residuals is not None:
            notes = notes | {"caveats": notes["caveats"] + self._caveats(residuals, edges)}
            far = np.abs(residuals.reshape(self.n, -1)) > criticism.FAR_SCORE
            results["outlier_probability"] = np.bincount(
                self.series.index, far.any(axis=1), len(self.observed["y"])
            )
        return ChangepointFit(self.model, self.observed, scalars, states, kept, diagnostics, results, notes)

    def _residuals(self, ends: NDArray[Any], free: NDArray[Any]) -> tuple[NDArray[Any] | None, NDArray[Any]]:
        """Those of the most probable of a few drawn segmentations, and its edges."""
        centre = free.mean(axis=0)
        ends = ends[np.linspace(0, len(ends) - 1, 32).astype(int)]
        begins, counts = np.pad(ends[:, :-1], ((0, 0), (1, 0))), (ends < self.n).sum(axis=1)
        scores = evaluate.scores(self.target, centre, begins.ravel(), ends.ravel()).reshape(ends.shape)
        best = (scores.sum(axis=1, where=begins < self.n) + self.model.log_weight_at(self.n, counts)).argmax()
        edges = np.concatenate([[0], ends[best, : counts[best]], [self.n]]).astype(int)
        return self.family.at(centre).residuals(self.series, edges), edges

    def _caveats(self, residuals: NDArray[Any], edges: NDArray[Any]) -> list[dict[str, str]]:
        found = criticism.caveats(self.family.name, [(residuals, edges)])
        if residuals.ndim == 2:
            partial = (~np.isnan(self.observed["y"])).any(axis=1).sum() - self.n
            found += criticism.about_columns(residuals, int(partial))
        return found
