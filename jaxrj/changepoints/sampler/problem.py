"""Sampling a conjugate family's posterior: starts, tuning and growth for the driver."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import segmentations
from jaxrj.changepoints.fit import ChangepointFit
from jaxrj.changepoints.posterior import Posterior
from jaxrj.changepoints.sampler import starts
from jaxrj.changepoints.sampler.collapsed import Collapsed
from jaxrj.changepoints.sampler.green import Green
from jaxrj.changepoints.sampler.tuning import REFERENCES, tune
from jaxrj.changepoints.stack import Stack, alike
from jaxrj.changepoints.target import State, Target
from jaxrj.jump.cost import operations
from jaxrj.jump.padded import widen
from jaxrj.jump.stream import Stream
from jaxrj.jump.walk import GaussianApproximation
from jaxrj.results.diagnostics import Diagnostics
from jaxrj.results.record import Record
from jaxrj.run.inputs import bucket
from jaxrj.run.protocol import Ensemble, Observation, Plan

_CHEAP_SCORE = 200  # operations for a segment, which `Gaussian` and `Exponential` are within

_one_score = jax.jit(lambda target, free: target.at(free).score(jnp.int32(0), jnp.int32(1)))
_operations = functools.lru_cache(64)(operations)


def _references(states: State) -> NDArray[Any]:
    """The edges of some chains, in an order whose first few are from different superchains."""
    chosen = np.argsort(np.arange(len(states.k)) * 0.618034 % 1)[:REFERENCES]
    ends = states.ends[chosen, : states.k[chosen].max() + 1]
    return np.concatenate([0 * ends[:, :1], ends], axis=1)


class ChangepointProblem(Posterior):
    def __init__(self, *arguments: Any, edges: NDArray[Any] | None = None) -> None:
        """`edges` are those of a good segmentation, if one is known. It may have segments of any length."""
        super().__init__(*arguments)
        self.edges = edges if self.model.min_length == 1 else None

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
            chunk=24,
            warmup=(24,),
            first_draws=4096,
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
        """Array lengths come in few sizes, so that few programs are compiled. At powers of two, the chains'
        long arrays would compete for the same lines of a CPU's cache."""
        slots = 16 if self.explicit else 60
        while slots <= min(k + k // 4 + 8, self.most):
            slots *= 4
        return slots

    def with_slots(self, slots: int) -> Target:
        return self.target._replace(log_weight=self.model.log_weight(self.n, slots + 2))

    @staticmethod
    def _stacks(
        problems: Sequence["ChangepointProblem"], counts: Sequence[int]
    ) -> Iterator[tuple[list[int], Stack]]:
        """Problems from one model, which have these numbers of chains."""
        for group in alike([problem.target for problem in problems], counts):
            yield group, Stack.of([problems[index].target for index in group])

    def _finest(self) -> NDArray[Any]:
        """The segmentation that the starts' changes are picked from, as a row."""
        if self.edges is not None:
            return self.edges[None]
        return segmentations.regular(np.array([[self.n]]), self.model.min_length)

    def _started(
        self, rng: np.random.Generator, k: int, edges: NDArray[Any], approximation: GaussianApproximation
    ) -> Ensemble:
        """From a row of `edges` for each superchain, around a segmentation with k changes. It isn't tuned."""
        counts, slots = segmentations.count(edges), self.slots_for(k)
        while slots <= counts.max():  # the fullest starts only shed changes, so need no margin
            slots *= 4
        noise = 1.5 * rng.standard_normal((len(edges), len(approximation.centre)))
        ends = edges.take(1 + np.arange(slots), axis=1, mode="clip").astype(np.int32)
        states = State(ends, counts.astype(np.int32), approximation.centre + noise @ approximation.root.T)
        if not self.explicit:
            sampler = Collapsed(self.size, relocates=self.model.k_max is not None or self.fewest > 0)
            return Ensemble(sampler, self.with_slots(slots), approximation, states)
        heights = (
            self.segment_draws(rng, ends, self.family.values(states.free))["heights"] - self.family.origin
        )
        states = states._replace(heights=np.maximum(np.nan_to_num(heights, nan=1.0), 1e-300))
        return Ensemble(Green(self.size), self.with_slots(slots), approximation, states)

    @classmethod
    def start_many(
        cls, problems: Sequence[Self], rngs: Sequence[np.random.Generator], superchains: Sequence[int]
    ) -> list[Ensemble]:
        started: dict[int, Ensemble] = {}
        for group, stack in cls._stacks(problems, superchains):
            own = [problems[index] for index in group]
            counts = np.array([(problem.fewest, problem.most) for problem in own])
            guesses = np.array([problem.family.first_position(problem.series) for problem in own])
            finest = np.concatenate(segmentations.aligned(*(problem._finest() for problem in own)))
            found = starts.approximate(stack, finest, guesses, counts[:, 1])
            seeds = np.array([rngs[index].bit_generator.random_raw(superchains[index]) for index in group])
            edges, k = starts.dispersed(seeds, stack, found, counts), segmentations.count(found.edges)
            ensembles = []
            for row, index in enumerate(group):
                approximation = GaussianApproximation.of(found.free[row], np.diag(found.spread[row] ** 2))
                ensembles.append(own[row]._started(rngs[index], k[row], edges[row], approximation))
            started.update(zip(group, own[0]._tuned(stack, ensembles, found.edges[None]), strict=True))
        return [started[index] for index in range(len(problems))]

    def _tuned(
        self, stack: Stack, ensembles: list[Ensemble], references: NDArray[Any], seen: Any = None
    ) -> list[Ensemble]:
        """So far their tuning is that of the shared parameters, which is all that the paper's moves have."""
        if self.explicit:
            return ensembles
        weights = [ensemble.data.log_weight for ensemble in ensembles]
        tunings = tune(stack, [ensemble.tuning for ensemble in ensembles], references, weights, seen)
        return [dataclasses.replace(each, tuning=own) for each, own in zip(ensembles, tunings, strict=True)]

    def _refitted(self, ensemble: Ensemble, record: Record) -> Ensemble:
        recent = record.snapshots()["free"][:, len(record.kept) // 2 :]
        approximation = ensemble.tuning if self.explicit else ensemble.tuning.approximation
        return dataclasses.replace(
            ensemble, tuning=approximation.refit(recent.reshape(recent.shape[0] * recent.shape[1], -1))
        )

    @classmethod
    def adapt_many(
        cls, problems: Sequence[Self], ensembles: Sequence[Ensemble], records: Sequence[Record]
    ) -> list[Ensemble]:
        adapted: dict[int, Ensemble] = {}
        for group, stack in cls._stacks(problems, [len(record.superchain) for record in records]):
            own = [problems[index]._refitted(ensembles[index], records[index]) for index in group]
            references = np.stack(segmentations.aligned(*(_references(each.states) for each in own)), 1)
            seen = np.zeros((len(group), stack.n.max() + 1))
            for row, index in zip(seen, group, strict=True):
                row[: problems[index].n] = records[index].event_probability(problems[index].n)
            adapted.update(zip(group, problems[group[0]]._tuned(stack, own, references, seen), strict=True))
        return [adapted[index] for index in range(len(problems))]

    def start(self, rng: np.random.Generator, superchains: int) -> Ensemble:
        return self.start_many([self], [rng], [superchains])[0]

    def adapt(self, ensemble: Ensemble, record: Record) -> Ensemble:
        return self.adapt_many([self], [ensemble], [record])[0]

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
        probability = record.event_probability(self.n)
        return self.fit(rng, record.scalars, record.snapshots(), record.kept, diagnostics, probability)
