"""Sampling a conjugate family's posterior: starts, tuning and growth for the driver."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import evaluate, location_weights
from jaxrj.changepoints.fit import ChangepointFit
from jaxrj.changepoints.posterior import Posterior
from jaxrj.changepoints.sampler import starts
from jaxrj.changepoints.sampler.collapsed import Collapsed
from jaxrj.changepoints.sampler.green import Green
from jaxrj.changepoints.sampler.local_moves import Tuning
from jaxrj.changepoints.sampler.location_proposal import LocationProposal
from jaxrj.changepoints.target import State, Target
from jaxrj.jump.cost import operations
from jaxrj.jump.padded import widen
from jaxrj.jump.stream import Stream
from jaxrj.jump.walk import GaussianApproximation
from jaxrj.results.diagnostics import Diagnostics
from jaxrj.results.record import Record
from jaxrj.run.inputs import bucket
from jaxrj.run.protocol import Ensemble, Observation, Plan

SCHEDULE = np.array([0, 2, 0, 3, 1, -1, -1, -1], np.int32)
_REFERENCES = 4  # the most segmentations that the birth proposal is averaged over
_NEARBY_CHANGES = 128  # about how many changes' surroundings are scored, at the least
_CHEAP_SCORE = 200  # operations for a segment, which `Gaussian` and `Exponential` are within

_one_score = jax.jit(lambda target, free: target.at(free).score(jnp.int32(0), jnp.int32(1)))
_operations = functools.lru_cache(64)(operations)


class ChangepointProblem(Posterior):
    @property
    def explicit(self) -> bool:
        """Whether the heights are in the state, as the paper's moves need."""
        return self.model.moves == "green"

    @functools.cached_property
    def plan(self) -> Plan:
        program = _one_score.trace(self.target, np.zeros(len(self.family.learnt()))).jaxpr
        plan = Plan(
            block=32,
            series_chains=32,
            chunk=32,
            warmup=(32,),
            first_draws=5120,
            work=2.0**21,
            cost=_operations(program) / _CHEAP_SCORE,
            padding={"locations": -1, "heights": np.nan},
            events="locations",
        )
        return (
            dataclasses.replace(plan, block=64, warmup=(64, 128), first_check=256) if self.explicit else plan
        )

    def pad_less(self) -> None:
        self.size = min(self.size, 4 ** (bucket(self.n, 1024).bit_length() // 2))

    def slots_for(self, k: int) -> int:
        """Array lengths come in few sizes, so that few programs are compiled."""
        slots = 16 if self.explicit else 64
        while slots <= min(k + k // 4 + 8, self.most):
            slots *= 4
        return slots

    def with_slots(self, slots: int) -> Target:
        return self.target._replace(log_weight=self.model.log_weight(self.n, slots + 2))

    def state(self, changes: NDArray[Any], free: NDArray[Any], slots: int) -> State:
        return State(widen(changes.astype(np.int32), slots, self.n), np.int32(len(changes)), free)

    def first_position(self) -> NDArray[Any]:
        return self.family.first_position(self.series)

    def approximate(self) -> tuple[list[NDArray[Any]], int, GaussianApproximation]:
        """Nested segmentations from fine to coarse, the index of the best, and the parameters given it."""
        free = self.first_position()
        for _ in range(3):
            levels, totals = zip(*starts.merge_upwards(self.target, free, self.most), strict=True)
            counts = np.array([len(changes) for changes in levels])
            merit = np.array(totals) + self.model.log_weight_at(self.n, counts)
            best = int(merit.argmax() if np.isfinite(merit).any() else (counts <= self.most).argmax())
            mode, spread = evaluate.locate(self.target, free, levels[best])
            moved, free = np.abs(mode - free) > np.maximum(3 * spread, 0.3), mode
            if not moved.any():
                break
        return list(levels), best, GaussianApproximation.of(free, np.diag(spread**2))

    def start(self, rng: np.random.Generator, superchains: int) -> Ensemble:
        levels, best, approximation = self.approximate()
        k = len(levels[best])
        near = [changes for changes in levels[max(best - 2, 0) : best + 2] if len(changes) <= 2 * k + 8]
        reach = 3 + np.sqrt(k)
        offsets = np.roll(np.linspace(-reach, reach, superchains + 1)[1:], superchains // 2)
        segmentations = []
        for index, offset in enumerate(offsets):
            changes = near[index % len(near)]
            count = int(np.clip(round(len(changes) + offset), self.fewest, self.most))
            segmentations.append(starts.resize(rng, changes, count, self.n, self.model.min_length))
        slots = self.slots_for(k)
        while slots <= max(
            map(len, segmentations)
        ):  # the fullest starts only shed changes, so need no margin
            slots *= 4
        positions = (
            approximation.centre
            + 1.5 * rng.standard_normal((superchains, len(approximation.centre))) @ approximation.root.T
        )
        each = [
            self.state(changes, free, slots) for changes, free in zip(segmentations, positions, strict=True)
        ]
        states = jax.tree.map(lambda *fields: np.stack(fields), *each)
        if self.explicit:
            heights = self.segment_draws(rng, states.ends, states.free)["heights"] - self.family.origin
            states = states._replace(heights=np.maximum(np.nan_to_num(heights, nan=1.0), 1e-300))
            return Ensemble(Green(self.size), self.with_slots(slots), approximation, states)
        # Before any draws, the places that resisted merging are the best sign of where changes are.
        resisted = np.zeros(self.n)
        for age, changes in enumerate(reversed(levels[: best + 1])):
            resisted[changes] += min(1.0, (k + 1) / (len(changes) + 1)) / (age + 1)
        birth = self._births(approximation, [levels[best]])
        inclusion = location_weights.nearby(self.target, approximation.centre, [levels[best]]) + birth
        tuning = self._tune(approximation, birth, inclusion + 0.25 * resisted / max(resisted.max(), 1.0))
        sampler = Collapsed(self.size, relocates=self.model.k_max is not None or self.fewest > 0)
        return Ensemble(sampler, self.with_slots(slots), tuning, states)

    def _births(self, approximation: GaussianApproximation, references: list[NDArray[Any]]) -> NDArray[Any]:
        """The chance that a birth at each position would be accepted, averaged over segmentations."""
        birth = np.zeros(self.n)
        for changes in references:
            weights = self.model.log_weight_at(self.n, len(changes) + np.arange(2))
            odds = weights[1] - weights[0] if np.isfinite(weights).all() else -np.log(self.n)
            chance = np.exp(
                np.clip(
                    location_weights.birth_gains(self.target, approximation.centre, changes) + odds,
                    -50.0,
                    0.0,
                )
            )
            chance[changes] *= 0.5
            birth += np.nan_to_num(chance, copy=False)
        return birth / len(references)

    def _tune(
        self, approximation: GaussianApproximation, birth: NDArray[Any], inclusion: NDArray[Any]
    ) -> Tuning:
        inclusion = location_weights.blurred(inclusion)
        births, uncapped, capped = (
            LocationProposal.of(weights, self.size)
            for weights in (birth, inclusion, np.minimum(inclusion, 0.1))
        )
        return Tuning(births, uncapped, capped, approximation, SCHEDULE)

    def adapt(self, ensemble: Ensemble, record: Record) -> Ensemble:
        recent = record.snapshots()["free"][:, len(record.kept) // 2 :]
        approximation = ensemble.tuning if self.explicit else ensemble.tuning.approximation
        approximation = jax.tree.map(np.asarray, approximation).refit(
            recent.reshape(recent.shape[0] * recent.shape[1], -1)
        )
        if self.explicit:
            return dataclasses.replace(ensemble, tuning=approximation)
        states = ensemble.states

        def references(count: float) -> list[NDArray[Any]]:
            chosen = np.linspace(0, len(states.k) - 1, int(np.clip(count, 1, len(states.k)))).astype(int)
            return [states.ends[chain, : states.k[chain]] for chain in chosen]

        seen = record.event_probability()[: self.n]
        birth = self._births(approximation, references(min(_REFERENCES, 2**15 / self.n)))
        # A change that the references all have, or all lack the company for, must still be quick to return.
        birth += 0.25 * seen * (1 - seen) * birth.sum() / max(seen.sum(), 1.0)
        near = location_weights.nearby(
            self.target, approximation.centre, references(max(4, _NEARBY_CHANGES / (1 + seen.sum())))
        )
        return dataclasses.replace(ensemble, tuning=self._tune(approximation, birth, (seen + near) / 2))

    def grow(self, ensemble: Ensemble) -> Ensemble:
        states = ensemble.states
        slots = 4 * states.ends.shape[1]
        heights = widen(states.heights, slots, 1.0) if self.explicit else None
        states = states._replace(ends=widen(states.ends, slots, self.n), heights=heights)
        return dataclasses.replace(ensemble, data=self.with_slots(slots), states=states)

    def position(self, stream: Stream, seen: Observation, data: Target) -> dict[str, Any]:
        locations, streams, target = seen.snapshot["locations"], stream.fork(), data.at(seen.snapshot["free"])
        ends = jnp.where(locations < 0, self.n, locations)

        def draw(slot: Any, begin: Any, end: Any) -> Any:
            drawn = target.family.draw_segment(streams.at(slot), target.summarise(begin % self.n, end))
            return jax.tree.map(lambda x: jnp.where(begin < self.n, x, jnp.nan), drawn)

        own = jax.vmap(draw)(jnp.arange(len(ends)), jnp.pad(ends[:-1], (1, 0)), ends)
        counts = self.model.count.draw_parameters(
            stream, seen.scalars["k"], self.model.k_max, min(len(ends), self.most)
        )
        return seen.scalars | counts | self._restated(locations, own, seen.snapshot)

    def finish(
        self, rng: np.random.Generator, ensemble: Ensemble, record: Record, diagnostics: Diagnostics
    ) -> ChangepointFit:
        probability = record.event_probability()[: self.n]
        return self.fit(rng, record.scalars, record.snapshots(), record.kept, diagnostics, probability)
