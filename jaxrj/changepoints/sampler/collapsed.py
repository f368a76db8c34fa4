"""The default sampler: heights integrated out, sweeps of informed moves, then the shared parameters."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxrj.changepoints.sampler.local_moves import LOCAL_MOVES, Tuning
from jaxrj.changepoints.sampler.sweep import sweep
from jaxrj.changepoints.target import Observing, State, Target
from jaxrj.jump import padded, walk
from jaxrj.jump.accept import Proposal, transition
from jaxrj.jump.elementary import log
from jaxrj.jump.stream import Stream
from jaxrj.run.protocol import StepInfo


def relocate(
    stream: Stream, state: State, target: Target, tuning: Tuning, inverse_temperature: Any
) -> Proposal:
    """Take any change and put it anywhere. When the prior pins k, this is the only way past a neighbour."""
    slot = stream.below(jnp.maximum(state.k, 1))
    rest = padded.remove(state.ends, slot, target.n)
    old, new = state.ends[slot], tuning.inclusion.draw(stream.uniform(), jnp.int32(1), target.n - 1)
    place = jnp.sum(rest < new, dtype=jnp.int32)

    def gain(change: Array, slot: Array) -> Array:
        left, right = jnp.where(slot > 0, padded.take(rest, slot - 1), 0), rest[slot]
        split = target.score(left, change, inverse_temperature) + target.score(
            change, right, inverse_temperature
        )
        return split - target.score(left, right, inverse_temperature) - log(tuning.inclusion.weight(change))

    log_ratio = jnp.where(state.k > 0, gain(new, place) - gain(old, slot), -jnp.inf)
    return Proposal(state._replace(ends=padded.insert(rest, place, new)), log_ratio)


@dataclasses.dataclass(frozen=True)
class Collapsed(Observing):
    """A step makes the sweeps in the tuning's schedule, then updates the shared parameters."""

    relocates: bool = False

    def loglikelihood(self, state: State, data: Target) -> Array:
        return data.log_evidence(state, state.free)

    def step(
        self, key: Array, state: State, data: Target, tuning: Tuning, inverse_temperature: Array
    ) -> tuple[State, StepInfo]:
        stream, target = Stream.from_key(key), data.at(state.free)
        sweeps, schedule = stream.fork(), padded.in_any_chain(tuning.schedule)  # series all have the same

        def make(turn: Array, carry: tuple[State, StepInfo]) -> tuple[State, StepInfo]:
            kind = schedule[turn]
            state, accepted, overflow = sweep(
                kind, sweeps.at(turn), carry[0], target, tuning, inverse_temperature
            )
            moves = {
                move.name: (before[0] + (kind == i) * accepted, before[1] + (kind == i) * (state.k + 1))
                for i, move in enumerate(LOCAL_MOVES)
                for before in [carry[1].moves[move.name]]
            }
            return state, StepInfo(moves, carry[1].overflow | overflow)

        nothing = StepInfo(
            {move.name: (jnp.int32(0), jnp.int32(0)) for move in LOCAL_MOVES}, jnp.bool_(False)
        )
        state, info = lax.fori_loop(0, jnp.sum(schedule >= 0), make, (state, nothing))
        if self.relocates:
            proposal = relocate(stream, state, target, tuning, inverse_temperature)
            state, jump = transition(stream.uniform(), state, proposal)
            info = info.plus(StepInfo.of("relocate", jump))
        if state.free.size:
            density = data.parameter_density(state, inverse_temperature)
            free, jump = walk.update(stream, state.free, density, tuning.approximation)
            state, info = state._replace(free=free), info.plus(StepInfo.of("parameters", jump))
        return state, info
