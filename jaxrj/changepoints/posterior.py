"""A conjugate family bound to a series: the target, and the fit that draws from it make."""

import copy
import functools
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import criticism, spacing
from jaxrj.changepoints.description import ChangepointDescription
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.fit import ChangepointFit
from jaxrj.changepoints.stack import in_blocks
from jaxrj.changepoints.target import Target
from jaxrj.jump.padded import widen
from jaxrj.jump.stream import Stream
from jaxrj.priors.arrays import namespace
from jaxrj.results.diagnostics import Diagnostics
from jaxrj.results.fit import Deferred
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

    def segment_draws(self, rng: np.random.Generator, ends: NDArray[Any], shared: Arrays) -> Arrays:
        """Every segment's own parameters, `(states, slots, ...)` with NaN for padding, given each state's
        `shared` ones."""
        begins = np.concatenate([np.zeros_like(ends[:, :1]), ends[:, :-1]], axis=1)
        active = begins < self.n
        state = np.arange(len(ends)).repeat(active.sum(axis=1))

        def draw(seeds: NDArray[Any], state: NDArray[Any], start: Any, end: Any) -> Any:
            family = self.target.family.fixed({name: values[state] for name, values in shared.items()})
            return family.draw_segment(Stream(seeds), self.target.summarise(start, end))

        drawn = in_blocks(draw, rng.bit_generator.random_raw(len(state)), state, begins[active], ends[active])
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
        """Restate the draws in the user's indices, which count missing values. They are kept small, and
        completed when they are first read."""
        most = int(scalars["k"].max())
        locations = snapshots["locations"][..., : most + 1]
        scalars = scalars | {"k": scalars["k"].astype(np.min_scalar_type(most))}
        changes = locations[locations >= 0].astype(np.min_scalar_type(self.n))
        explicit = {
            name: widen(a[..., : most + 1], most + 1, np.nan)
            for name, a in snapshots.items()
            if name == "heights"
        }
        bare = Posterior(self.model, self.series, self.observed, {})
        bare.size = self.n  # nothing is compiled for it
        states: Any = Deferred(bare._states, copy.deepcopy(rng), scalars, kept, changes, explicit)
        segments = len(changes) + locations[..., 0].size
        rng.bit_generator.random_raw(segments, output=False)  # past the numbers that those will take
        results = {"change_probability": np.zeros(len(self.observed["y"]))}
        results["change_probability"][self.series.index] = probability
        residuals, edges = self._residuals(locations, snapshots["free"])
        notes = self.notes
        if residuals is not None:
            notes = notes | {"caveats": notes["caveats"] + self._caveats(residuals, edges)}
            far = np.abs(residuals.reshape(self.n, -1)) > criticism.FAR_SCORE
            results["outlier_probability"] = np.bincount(
                self.series.index, far.any(axis=1), len(self.observed["y"])
            )
        scalars = Deferred(bare._scalars, rng, scalars)  # type: ignore[assignment]
        return ChangepointFit(self.model, self.observed, scalars, states, kept, diagnostics, results, notes)

    def _scalars(self, rng: np.random.Generator, scalars: Arrays) -> Arrays:
        k = scalars["k"].astype(np.int32)
        return scalars | {"k": k} | self.model.count.draw_parameters(copy.deepcopy(rng), k, self.model.k_max)

    def _states(
        self,
        rng: np.random.Generator,
        scalars: Arrays,
        kept: NDArray[Any],
        changes: NDArray[Any],
        explicit: Arrays,
    ) -> Arrays:
        """`changes` are those of all the kept draws, end to end."""
        k = scalars["k"][:, kept]
        ends = np.full((k.size, int(scalars["k"].max()) + 1), self.n, np.int32)
        ends[np.arange(ends.shape[1]) < k.reshape(-1, 1)] = changes
        shared = {name: scalars[name][:, kept].ravel() for name in self.family.learnt()}
        with jax.enable_x64(True):  # a user's own family may call JAX
            own = self.segment_draws(copy.deepcopy(rng), ends, shared)
        vars(self).pop("target", None)  # its tables are large
        own = {name: a.reshape(k.shape + a.shape[1:]) for name, a in own.items()}
        return self._restated(ends.reshape(*k.shape, -1), own, explicit)

    def _residuals(
        self, locations: NDArray[Any], free: NDArray[Any]
    ) -> tuple[NDArray[Any] | None, NDArray[Any]]:
        """Those of the most probable of a few drawn segmentations, and its edges."""
        centre, lead = free.mean(axis=(0, 1)), locations.shape[:2]
        ends = locations[np.unravel_index(np.linspace(0, np.prod(lead) - 1, 32).astype(int), lead)]
        ends = np.where(ends < 0, self.n, ends)
        begins, counts = np.concatenate([0 * ends[:, :1], ends[:, :-1]], axis=1), (ends < self.n).sum(axis=1)
        scores = in_blocks(self.target.at(centre).score, begins, ends)
        best = (scores.sum(axis=1, where=begins < self.n) + self.model.log_weight_at(self.n, counts)).argmax()
        edges = np.concatenate([[0], ends[best, : counts[best]], [self.n]]).astype(int)
        return self.family.at(centre).residuals(self.series, edges), edges

    def _caveats(self, residuals: NDArray[Any], edges: NDArray[Any]) -> list[dict[str, str]]:
        found = criticism.caveats(self.family.name, [(residuals, edges)])
        if residuals.ndim == 2:
            partial = (~np.isnan(self.observed["y"])).any(axis=1).sum() - self.n
            found += criticism.about_columns(residuals, int(partial))
        return found
