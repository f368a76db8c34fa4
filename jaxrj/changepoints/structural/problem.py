"""The general model bound to a series: starts, tuning and growth for the driver."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.description import ChangepointDescription
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.fit import ChangepointFit
from jaxrj.changepoints.structural import pilot, pointwise, results
from jaxrj.changepoints.structural.design import LEVEL_ODDS, Design
from jaxrj.changepoints.structural.sampler import StructuralSampler
from jaxrj.changepoints.structural.starts import Starts
from jaxrj.changepoints.structural.state import OWN, SHARED, ChangePrior, Data, Regressors, State, Tuning
from jaxrj.jump.padded import widen
from jaxrj.jump.stream import Stream
from jaxrj.priors.arrays import namespace
from jaxrj.results.diagnostics import Diagnostics
from jaxrj.results.record import Arrays, Record
from jaxrj.run.inputs import as_numbers, bucket
from jaxrj.run.protocol import Ensemble, Observation, Plan

_WORK = 5e6  # after which a run gives up: under 30 CPU seconds for two blocks of chains
_LARGE = 5000  # values, past which it is given longer
_FEWEST_STEPS, _MOST_STEPS = 44, 2048  # the first is warm-up and one check
_ROUNDING = 1.3  # what drawing values inside their intervals multiplies a step's cost by
_SMALLEST_SIZE = 512  # every shorter series shares one compiled program
_OPEN = 1e3  # in spreads: how far an interval with no end reaches


class StructuralProblem:
    def __init__(
        self, model: ChangepointDescription, series: Series, observed: Arrays, notes: dict[str, Any]
    ) -> None:
        """`model` has its defaults settled. `notes` are the fit's so far."""
        self.model, self.series, self.observed, self.notes = model, series, observed, notes
        self.family, self.n, self.size = model.family, len(series.y), bucket(len(series.y), _SMALLEST_SIZE)
        self.design = Design.of(model, series.x, series.data.get("covariates"), notes["covariates"])
        self.units, self.plan = results.Units(self.design, series.data), self._plan()

    def _plan(self) -> Plan:
        values = self.n * len(self.design.responses)
        work = values * (_ROUNDING if any(response.resolution for response in self.design.responses) else 1)
        block = 16 if work <= 3000 else 8
        cost = work * block * (1 + (2 + len(self.design.terms)) * self.size / self.n / 20)  # of a step
        leeway = max(self.n * len(self.family.responses) / _LARGE, 1) ** 0.5
        return Plan(
            block=block,
            device_chains=256,
            series_chains=16,
            chunk=4,
            warmup=(4, 6, 10),
            first_check=24,
            most_steps=int(np.clip(_WORK * leeway / cost, min(_FEWEST_STEPS * leeway, 80), _MOST_STEPS)),
            snapshot_bytes=2**26,
            whole_states=int(np.clip(2**22 / values / (4 + len(self.design.terms)), 1, 256)),
            padding={"locations": -1, "marks": False}
            | dict.fromkeys(("level", "jumps", "precision", "paths", "earlier"), 1.0),
            events="locations",
        )

    def pad_less(self) -> None:
        self.size = bucket(self.n, 128)

    @functools.cached_property
    def values(self) -> NDArray[Any]:
        """`(4, n, columns)`: the ends of each value's interval, a place inside it, and its weight."""
        columns = self.series._replace(index=np.arange(self.n)).columns()
        nonzero = [
            np.where(np.isnan(columns[j].y), np.nan, columns[j].y != 0) for j in self.design.with_zeros
        ]
        columns += [columns[0]._replace(y=y) for y in nonzero]
        arrays = np.zeros((4, self.n, len(columns)))
        for j, (column, response) in enumerate(zip(columns, self.design.responses, strict=True)):
            seen, far = pilot.observed(column, response), _OPEN * self.design.spread[j]
            lower, upper = response.interval(seen.y, seen.data)
            inside = pilot.transformed(seen, response)
            ends = np.maximum(lower, inside - far), np.minimum(upper, inside + far)
            arrays[:, seen.index, j] = np.broadcast_arrays(*ends, inside, response.weights(seen.data))
        return arrays

    def _padded(self, array: NDArray[Any]) -> NDArray[Any]:
        return widen(array, self.size, 0, axis=0)[..., None]

    def _regressors(self) -> Regressors | None:
        if not (blocks := self.design.blocks):
            return None
        values, owners, variances = zip(
            *blocks, *[blocks[0]] * (bucket(len(blocks), 8) - len(blocks)), strict=True
        )
        padded = widen(np.array(values), self.size, 0, axis=1)
        return Regressors(
            np.int32(len(blocks)), padded, np.array(owners, np.int32), np.array(variances)[..., None]
        )

    def data(self) -> Data:
        design, model, (lower, upper, _, weight) = self.design, self.model, self.values
        log_weight = model.log_weight(self.n, self.size + 1)
        changes = (
            np.int32(model.min_length),
            np.bool_(model.spacing == "spread"),
            design.reach,
            design.log_share,
        )
        return Data(
            n=np.int32(self.n),
            elapsed=self._padded(design.elapsed[:, None]),
            lower=self._padded(lower),
            upper=self._padded(upper),
            weight=self._padded(weight),
            censored=(upper > lower).any(),
            level_variances=design.level_variances,
            shock_variance=design.shock_variance,
            level_odds=np.float64(LEVEL_ODDS),
            changes=ChangePrior(log_weight, *changes, np.float64(0)),
            noise=design.noise_prior,
            terms=design.term_priors,
            regressors=self._regressors(),
        )

    def start(self, rng: np.random.Generator, superchains: int) -> Ensemble:
        data, (_, _, values, weight) = self.data(), self.values
        starts = Starts(
            self.design, values, weight > 0, self.size, len(data.regressors.owner) if data.regressors else 1
        )
        limits, parsimonies = self.model.count_range(self.n), rng.permutation(np.linspace(0, 1, superchains))
        each = [starts.draw(rng, parsimony, limits, self.model.min_length) for parsimony in parsimonies]
        states, mixture = jax.tree.map(lambda *fields: np.stack(fields), *each), starts.first.mixture
        scale = np.sum(mixture.weights * np.log(mixture.sds), axis=0)
        centre = np.zeros((len(self.design.terms), len(scale), count := 1 + SHARED + OWN))
        centre[..., 0] = scale
        spreads = np.where(np.arange(count) == 0, np.where(self.design.boolean, 1e-3, 0.1)[:, None], 0.6)
        root = spreads[..., None] * np.eye(count) + 0 * centre[..., None]
        # Generous, since growing means compiling again, and k overshoots in the first steps.
        slots = 16 if len(scale) > 16 else 128 if self.size <= _SMALLEST_SIZE else 256
        while slots <= 1.25 * states.k.max():
            slots *= 4
        family = self.family
        sampler = StructuralSampler(
            self.size,
            slots,
            family.autocorrelated,
            family.factors,
            len(family.responses),
            family.wander,
            len(self.design.names),
        )
        return Ensemble(sampler, data, self._tuning(states.marks[0], centre, root), states)

    def _tuning(self, marks: NDArray[Any], centre: NDArray[Any], root: NDArray[Any]) -> Tuning:
        """`centre` and `root` have terms and columns first. Windows meet midway between the changes in
        `marks`."""
        changes, cuts = np.flatnonzero(marks), np.zeros((self.size, 1), bool)
        cuts[(changes[1:] + changes[:-1] + 1) // 2] = True
        centre, root, inverse = (
            np.moveaxis(array, 1, -1)[..., None] for array in (centre, root, np.linalg.inv(root))
        )
        return Tuning(
            cuts,
            centre,
            root,
            inverse,
            np.int32(4 if self.family.wander or self.family.autocorrelated else 2),
        )

    def adapt(self, ensemble: Ensemble, record: Record) -> Ensemble:
        recent = {name: a[:, len(record.kept) // 2 :] for name, a in record.snapshots().items()}
        own = np.concatenate(recent["term_free"])
        shared = np.concatenate(recent["free"])[:, None].repeat(own.shape[1], axis=1)
        positions = np.concatenate([shared, own], axis=2).transpose(1, 3, 2, 0)
        centre, old = positions.mean(axis=-1), np.moveaxis(np.asarray(ensemble.tuning.root)[..., 0], -1, 1)
        away = positions - centre[..., None]
        root = np.linalg.cholesky((away @ away.mT + 4 * old @ old.mT) / (away.shape[-1] + 4))
        states = ensemble.states
        typical = states.marks[np.argsort(states.k)[len(states.k) // 2]]
        return dataclasses.replace(ensemble, tuning=self._tuning(typical, centre, root))

    def grow(self, ensemble: Ensemble) -> Ensemble:
        sampler: Any = ensemble.sampler
        return dataclasses.replace(ensemble, sampler=dataclasses.replace(sampler, slots=4 * sampler.slots))

    def _whole_snapshots(self, snapshots: Arrays) -> Arrays:
        return snapshots

    def _whole_states(self, states: Any) -> State:
        return states

    def _last_draws(self, paths: results.Paths, k: NDArray[Any], chains: int) -> Arrays:
        """The k and the pointwise log-likelihood of the whole states, `(chains, steps, ...)`."""
        y = self.series.y.reshape(self.n, -1)
        values = np.full((len(k), len(self.observed["x"]), y.shape[1]), np.nan, np.float32)
        values[:, self.series.index] = pointwise.log_likelihood(paths, self.values[0], self.values[1], y)
        found = {"last_k": np.asarray(k), "log_likelihood": values}
        return {name: a.reshape(-1, chains, *a.shape[1:]).swapaxes(0, 1) for name, a in found.items()}

    def _draws(
        self, rng: Any, scalars: Arrays, snapshots: Arrays, kept: Any, most: int
    ) -> tuple[Arrays, Arrays]:
        """In the user's units and indices, with room for `most` changes. Arrays are by chain and draw."""
        scalars, snapshots, xp = dict(scalars), dict(snapshots), namespace(scalars["k"])
        for name in self.plan.padding:
            snapshots[name] = snapshots[name][:, :, : most + (name != "locations")]
        noise = scalars["noise"][:, kept].reshape(*snapshots["locations"].shape[:2], -1)
        states = {"locations": xp.asarray(np.append(self.series.index, -1), np.int32)[snapshots["locations"]]}
        states |= results.segments(self.design, self.units, self._whole_snapshots(snapshots), noise)
        for name in scalars.keys() & {"noise", "wander"}:
            scalars[name] = scalars[name] * np.squeeze([response.noise for response in self.family.responses])
        model = self.model
        return scalars | model.count.draw_parameters(rng, scalars["k"], model.k_max, most), states

    def position(self, stream: Stream, seen: Observation, data: Any) -> dict[str, Any]:
        most = min(len(seen.snapshot["locations"]) - 1, self.model.count_range(self.n)[1])
        one = jax.tree.map(lambda x: x[None, None], (seen.scalars, seen.snapshot))
        scalars, states = self._draws(stream, one[0], one[1], np.zeros(1, int), most)
        return jax.tree.map(lambda x: x[0, 0], scalars | states)

    def finish(
        self, rng: np.random.Generator, ensemble: Ensemble, record: Record, diagnostics: Diagnostics
    ) -> ChangepointFit:
        design, units, index, most = (
            self.design,
            self.units,
            self.series.index,
            int(record.scalars["k"].max()),
        )
        scalars, states = self._draws(rng, record.scalars, record.snapshots(), record.kept, most)
        x = as_numbers(self.observed["x"])
        paths = results.Paths(design, self._whole_states(ensemble.states), self.values[3])
        covariates = self.observed.get("covariates", np.zeros((len(x), 0)))
        curves = results.curves(
            rng, paths, units, x, np.where(np.isnan(covariates), design.origins, covariates), index
        )
        curves["change_probability"] = np.zeros(len(x))
        curves["change_probability"][index] = record.event_probability(self.n)
        curves |= self._last_draws(paths, ensemble.states.k, diagnostics.chains)
        notes = self.notes | {
            "aspects": results.aspects(design),
            "caveats": self.notes["caveats"] + paths.caveats(),
        }
        return ChangepointFit(
            self.model, self.observed, scalars, states, record.kept, diagnostics, curves, notes
        )
