"""A plain model bound to a series. Its fit is that of the general model."""

import dataclasses
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import location_weights
from jaxrj.changepoints.families.tables import prefix_sums
from jaxrj.changepoints.segmentations import resize
from jaxrj.changepoints.structural.plain import BLOCKS, PlainData, PlainSampler, PlainState
from jaxrj.changepoints.structural.problem import StructuralProblem
from jaxrj.changepoints.structural.state import OWN, NoiseMixture, State
from jaxrj.jump.padded import widen
from jaxrj.priors.arrays import namespace
from jaxrj.results.record import Arrays, Record
from jaxrj.run.protocol import Ensemble, Plan

_ANYWHERE = 8  # candidates a step that are spread evenly
_NEARBY = 5  # and about how many near each change
_WEAK = 8.0  # the least χ² at which a chain may start with a change
_WIDTHS = (4, 32)  # points on each side of a place that are compared, to start from


class PlainProblem(StructuralProblem):
    def _plan(self) -> Plan:
        return dataclasses.replace(
            super()._plan(),
            block=8,
            chunk=8,
            warmup=(16, 16, 32),
            first_check=64,
            most_steps=2048,
            padding={"locations": -1, "marks": False, "level": 1.0, "jumps": 1.0},
        )

    def _contrasts(self, sums: NDArray[Any]) -> NDArray[Any]:
        """At each place, the χ² of a step there, summed over the columns in which it is beyond chance."""
        t, found = np.arange(self.n), np.zeros(self.n)
        for width in _WIDTHS:
            before = sums[:2, t] - sums[:2, (t - width).clip(0)]
            after = sums[:2, (t + width).clip(max=self.n)] - sums[:2, t]
            weights = before[0] * after[0] * (before[0] + after[0]) + 1e-9
            squares = (after[1] * before[0] - before[1] * after[0]) ** 2 / weights
            found += np.maximum(squares - 2 * np.log(2 * squares.shape[1]), 0).sum(axis=1)
        return found

    def start(self, rng: np.random.Generator, superchains: int) -> Ensemble:
        from scipy import signal

        (_, _, values, weight), shortest = self.values, self.model.min_length
        sums = np.array([prefix_sums(weight * values**power, self.size) for power in range(3)])
        priors = self.data()._replace(elapsed=None, lower=None, upper=None, weight=None)
        contrasts = self._contrasts(sums)
        peaks = signal.find_peaks(contrasts, _WEAK, distance=max(shortest, _WIDTHS[0]))[0]
        peaks = peaks[(peaks >= shortest) & (peaks <= self.n - shortest)]
        # A change in many columns can't merge with a copy beside it, so a peak must stand clear of its
        # flanks.
        peaks = peaks[signal.peak_prominences(contrasts, peaks)[0] > 0.3 * contrasts[peaks]]
        (fewest, most), slots, each = self.model.count_range(self.n), 16, []
        while slots <= 1.25 * min(max(len(peaks), fewest) + 2, most):
            slots *= 2
        for parsimony in rng.permutation(np.linspace(0, 1, superchains)):
            found = peaks[contrasts[peaks] > _WEAK * (1 + 3 * parsimony)]
            k = int(np.clip(len(found) + (parsimony < 0.5), fewest, most))
            starts = widen(
                np.append(0, resize(rng, found, k, self.n, shortest)).astype(np.int32), slots + 1, self.n
            )
            marks = np.outer(np.isin(starts, found), np.full(values.shape[1], 2)).astype(np.int32)
            marks[1 : k + 1, rng.integers(values.shape[1])] = 2
            each.append(
                PlainState(starts, marks, 0.0 * marks, 0.0 * marks, np.ones(values.shape[1]), np.int32(k))
            )
        tuning = self._candidates(np.bincount(peaks, minlength=self.n), slots)
        states = jax.tree.map(lambda *fields: np.stack(fields), *each)
        return Ensemble(PlainSampler(self.size, slots), PlainData(priors, sums), tuning, states)

    def _candidates(self, probability: NDArray[Any], slots: int) -> NDArray[Any]:
        near = np.convolve(location_weights.blurred(probability), [0.05, 0.1, 0.7, 0.1, 0.05])[2:-2]
        chance = np.minimum(_ANYWHERE / self.n + _NEARBY * near, 0.9)
        return widen(chance * min(1.0, BLOCKS * slots / 2 / chance.sum()), self.size, 1.0)

    def adapt(self, ensemble: Ensemble, record: Record) -> Ensemble:
        sampler: Any = ensemble.sampler
        return dataclasses.replace(
            ensemble, tuning=self._candidates(record.event_probability(self.n), sampler.slots)
        )

    def grow(self, ensemble: Ensemble) -> Ensemble:
        sampler: Any = ensemble.sampler
        states, slots = ensemble.states, 2 * sampler.slots
        wider = [
            widen(each, slots + 1, fill, axis=1)
            for each, fill in zip(states[:4], (self.n, 0, 0, 0), strict=True)
        ]
        return Ensemble(
            dataclasses.replace(sampler, slots=slots),
            ensemble.data,
            ensemble.tuning,
            PlainState._make([*wider, *states[4:]]),
        )

    def _whole_snapshots(self, snapshots: Arrays) -> Arrays:
        level, marks = snapshots["level"].astype(float), snapshots["marks"][..., None, :]
        slopes = np.zeros(marks.shape)
        snapshots = snapshots | {
            "level": level,
            "precision": 1 + 0 * level,
            "paths": slopes,
            "earlier": slopes,
        }
        return snapshots | {"marks": namespace(marks).concatenate([marks, slopes > 0, slopes > 0], axis=-2)}

    def _whole_states(self, states: Any) -> State:
        segments = np.array(
            [np.searchsorted(starts, np.arange(self.n), "right") - 1 for starts in states.starts]
        )
        level = np.take_along_axis(states.level, segments[..., None], axis=1)
        (count, _, columns), zeros = level.shape, np.broadcast_to(0.0, level.shape)
        ones = np.ones((count, 1, columns))
        return State._make([None] * len(State._fields))._replace(
            values=np.broadcast_to(self.values[2], level.shape),
            level=level,
            trend=zeros,
            jumps=np.diff(level, axis=1, prepend=level[:, :1]),
            memory=zeros,
            precision=np.broadcast_to(1.0, level.shape),
            paths=zeros[:, None],
            loadings=zeros[:, None],
            coefficients=np.zeros((count, 1, 1, columns)),
            mixture=NoiseMixture(ones, 0 * ones, states.sd[:, None]),
            term_free=np.zeros((count, 1, OWN, columns)),
            statistics=0 * ones,
        )
