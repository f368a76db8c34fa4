"""Any problem under parallel tempering. To the driver a whole ladder is one chain, seen at its cold rung."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrj.jump.stream import Stream
from jaxrj.jump.tempering import first_ladder, respace, swap
from jaxrj.results.diagnostics import Diagnostics
from jaxrj.results.record import Record
from jaxrj.run.protocol import Ensemble, Observation, Problem, Sampler, StepInfo

RUNGS = 12


class Ladder(NamedTuple):
    rungs: Any  # the model's states, coldest first
    chances: Any  # each pair's probabilities of a swap, summed since the ladder was last spaced


class LadderTuning(NamedTuple):
    inverse_temperatures: Any
    model: Any


@dataclasses.dataclass(frozen=True)
class TemperedSampler:
    """A step offers a swap to every pair, and then takes one of the model's steps on every rung. In that
    order, whatever a state notes during its step belongs to the rung that it is observed on."""

    model: Sampler

    @property
    def one_kernel(self) -> bool:
        return self.model.one_kernel

    def step(
        self, key: Array, state: Ladder, data: Any, tuning: LadderTuning, inverse_temperature: Array
    ) -> tuple[Ladder, StepInfo]:
        stream, ladder = Stream.from_key(key), inverse_temperature * tuning.inverse_temperatures
        each = stream.fork()

        def climb(rung: Array, own: Any, inverse_temperature: Array) -> tuple[Any, StepInfo]:
            return self.model.step(each.at(rung).key(), own, data, tuning.model, inverse_temperature)

        loglikelihood = jax.vmap(self.model.loglikelihood, (0, None))(state.rungs, data)
        rungs, swapped, chance = swap(stream.uniform((len(ladder) - 1,)), state.rungs, loglikelihood, ladder)
        rungs, infos = jax.vmap(climb)(jnp.arange(len(ladder)), rungs, ladder)
        swaps = {"swap": (swapped.sum(dtype=jnp.int32), jnp.int32(len(swapped)))}
        info = StepInfo(
            jax.tree.map(lambda x: x[0], infos.moves) | swaps, infos.overflow.any(), infos.invalid.any()
        )
        return Ladder(rungs, state.chances + chance), info

    def loglikelihood(self, state: Ladder, data: Any) -> Array:
        return self.model.loglikelihood(jax.tree.map(lambda x: x[0], state.rungs), data)

    def observe(self, state: Ladder, data: Any) -> Observation:
        return self.model.observe(jax.tree.map(lambda x: x[0], state.rungs), data)

    def event_count(self, data: Any) -> int:
        return self.model.event_count(data)


def _wrap(ensemble: Ensemble, rungs: Any, ladder: Any, chances: Any = None) -> Ensemble:
    if chances is None:
        chances = np.zeros((len(jax.tree.leaves(rungs)[0]), len(ladder) - 1))
    tuning = LadderTuning(ladder, ensemble.tuning)
    return Ensemble(TemperedSampler(ensemble.sampler), ensemble.data, tuning, Ladder(rungs, chances))


def _unwrap(ensemble: Ensemble, select: Any = lambda x: x[:, 0]) -> Ensemble:
    """The model's own ensemble, by default of the cold rungs."""
    assert isinstance(ensemble.sampler, TemperedSampler)
    states = jax.tree.map(select, ensemble.states.rungs)
    return Ensemble(ensemble.sampler.model, ensemble.data, ensemble.tuning.model, states)


class TemperedProblem:
    def __init__(self, problem: Problem, rungs: int) -> None:
        self.problem, self.rungs = problem, rungs
        plan = problem.plan
        self.plan = dataclasses.replace(
            plan,
            block=min(plan.block, 16),
            device_chains=max(plan.device_chains // 8, min(plan.device_chains, 32)),
            warmup=(*plan.warmup, *plan.warmup[-1:] * 2, 2 * plan.warmup[-1]),  # the ladder settles last
            tempers=False,
            cost=rungs * plan.cost,
        )

    def _on_every_rung(self, states: Any) -> Any:
        return jax.tree.map(lambda x: np.repeat(np.asarray(x)[:, None], self.rungs, axis=1), states)

    def start(self, rng: np.random.Generator, superchains: int) -> Ensemble:
        start = self.problem.start(rng, superchains)
        return _wrap(start, self._on_every_rung(start.states), first_ladder(self.rungs))

    def adapt(self, ensemble: Ensemble, record: Record) -> Ensemble:
        cold = _unwrap(ensemble)
        adapted = self.problem.adapt(cold, record)
        # A model that rewrites its states may have changed what they mean, so the hot rungs then restart.
        kept = adapted.states is cold.states
        rungs = ensemble.states.rungs if kept else self._on_every_rung(adapted.states)
        acceptance = ensemble.states.chances.mean(axis=0) / record.draws
        return _wrap(adapted, rungs, respace(np.asarray(ensemble.tuning.inverse_temperatures), acceptance))

    def grow(self, ensemble: Ensemble) -> Ensemble:
        chains = len(ensemble.states.chances)
        grown = self.problem.grow(_unwrap(ensemble, lambda x: x.reshape(chains * self.rungs, *x.shape[2:])))
        rungs = jax.tree.map(lambda x: x.reshape(chains, self.rungs, *x.shape[1:]), grown.states)
        return _wrap(grown, rungs, ensemble.tuning.inverse_temperatures, ensemble.states.chances)

    def position(self, stream: Stream, seen: Observation, data: Any) -> dict[str, Array]:
        return self.problem.position(stream, seen, data)

    def finish(
        self, rng: np.random.Generator, ensemble: Ensemble, record: Record, diagnostics: Diagnostics
    ) -> Any:
        fit = self.problem.finish(rng, _unwrap(ensemble), record, diagnostics)
        fit.results["inverse_temperatures"] = np.asarray(ensemble.tuning.inverse_temperatures)
        fit.results["swap_acceptance"] = ensemble.states.chances.mean(axis=0) / record.draws
        return fit


def tempered(problem: Problem, rungs: int = RUNGS) -> Problem:
    """The same posterior and fit, with each chain a ladder of `rungs` that is spaced during warm-up."""
    return TemperedProblem(problem, rungs)
