"""The paper's sampler, corrected: Green's height, location, birth and death moves on explicit heights."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxrj.changepoints.families import Exponential
from jaxrj.changepoints.target import Observing, State, Target
from jaxrj.jump import padded, walk
from jaxrj.jump.accept import Proposal, tempered, transition
from jaxrj.jump.elementary import log
from jaxrj.jump.stream import Stream
from jaxrj.run.protocol import StepInfo

Move = Callable[[Stream, State, Target, Any], Proposal]


def _score(target: Target, start: Array, end: Array, height: Array, inverse_temperature: Any) -> Array:
    family = target.family
    assert isinstance(family, Exponential)
    likelihood = tempered(inverse_temperature, family.log_likelihood(target.summarise(start, end), height))
    value = likelihood + family.log_height_prior(height) + target.log_spacing(start, end)
    return jnp.where(end - start >= target.min_length, value, -jnp.inf)


def _segment(state: State, slot: Array) -> tuple[Array, Array, Array]:
    start = jnp.where(slot > 0, padded.take(state.ends, slot - 1), 0)
    return start, padded.take(state.ends, slot), padded.take(state.heights, slot)


def height(stream: Stream, state: State, target: Target, inverse_temperature: Any) -> Proposal:
    """Multiply one height by exp(u), with u uniform on ±½."""
    slot, step = stream.below(state.k + 1), stream.uniform() - 0.5
    start, end, old = _segment(state, slot)
    new = old * jnp.exp(step)
    log_ratio = (
        _score(target, start, end, new, inverse_temperature)
        - _score(target, start, end, old, inverse_temperature)
        + step
    )
    return Proposal(state._replace(heights=padded.put(state.heights, slot, new)), log_ratio)


def location(stream: Stream, state: State, target: Target, inverse_temperature: Any) -> Proposal:
    """Move one change to a uniform place between its neighbours."""
    slot = stream.below(jnp.maximum(state.k, 1))
    (start, old, first), (_, end, second) = _segment(state, slot), _segment(state, slot + 1)
    new = start + 1 + stream.below(end - start - 1)

    def score(change: Array) -> Array:
        return _score(target, start, change, first, inverse_temperature) + _score(
            target, change, end, second, inverse_temperature
        )

    log_ratio = jnp.where(state.k > 0, score(new) - score(old), -jnp.inf)
    return Proposal(state._replace(ends=padded.put(state.ends, slot, new)), log_ratio)


def birth_or_death(stream: Stream, state: State, target: Target, inverse_temperature: Any) -> Proposal:
    """Split a height in two at a uniform place, keeping their length-weighted geometric mean, or merge two.
    Each is chosen half the time at every k, and refused where the prior forbids it."""
    is_birth = stream.uniform() < 0.5
    place = 1 + stream.below(target.n - 1)
    slot = jnp.where(
        is_birth, jnp.sum(state.ends < place, dtype=jnp.int32), stream.below(jnp.maximum(state.k, 1))
    )
    (start, first_end, own), (_, second_end, neighbour) = _segment(state, slot), _segment(state, slot + 1)
    change, end = jnp.where(is_birth, place, first_end), jnp.where(is_birth, first_end, second_end)

    u = stream.uniform()
    log_step = log(jnp.where(is_birth, (1 - u) / u, neighbour / own))
    offset = jnp.exp(log_step * (end - change) / (end - start))  # the merged height over the first
    first, merged = jnp.where(is_birth, own / offset, own), jnp.where(is_birth, own, own * offset)
    second = jnp.where(is_birth, first * (1 - u) / u, neighbour)

    k_few = jnp.where(is_birth, state.k, state.k - 1)
    gain = (
        _score(target, start, change, first, inverse_temperature)
        + _score(target, change, end, second, inverse_temperature)
        - _score(target, start, end, merged, inverse_temperature)
        + target.count_ratio(k_few + 1, k_few)
        + log((target.n - 1).astype(float) / (k_few + 1))  # a death picks a change; a birth picks a place
        + log((first + second) ** 2 / merged)  # the Jacobian
    )
    log_ratio = jnp.where(is_birth, gain, jnp.where(state.k > 0, -gain, -jnp.inf))
    ends = jnp.where(
        is_birth, padded.insert(state.ends, slot, change), padded.remove(state.ends, slot, target.n)
    )
    heights = jnp.where(
        is_birth, padded.insert(padded.put(state.heights, slot, second), slot, first),
        padded.put(padded.remove(state.heights, slot, 1.0), slot, merged),
    )  # fmt: skip
    k = jnp.where(is_birth, state.k + 1, k_few)
    return Proposal(State(ends, k, state.free, heights), log_ratio, target.fits(k, state))


@dataclasses.dataclass(frozen=True)
class Green(Observing):
    """A step makes each move `repeats` times in turn, then updates the shared parameters."""

    moves: tuple[Move, ...] = (height, location, birth_or_death)
    repeats: int = 32

    @staticmethod
    def _sum(state: State, data: Target, free: Array, inverse_temperature: Any, prior: bool) -> Array:
        family: Any = data.family.at(free)

        def term(summary: Any, slot: Array) -> Array:
            likelihood = tempered(inverse_temperature, family.log_likelihood(summary, state.heights[slot]))
            return likelihood + (family.log_height_prior(state.heights[slot]) if prior else 0.0)

        return data.total(state, term) + inverse_temperature * family.log_common(data.tables)

    def loglikelihood(self, state: State, data: Target) -> Array:
        return self._sum(state, data, state.free, 1.0, prior=False)

    def step(
        self,
        key: Array,
        state: State,
        data: Target,
        tuning: walk.GaussianApproximation,
        inverse_temperature: Array,
    ) -> tuple[State, StepInfo]:
        stream, target = Stream.from_key(key), data.at(state.free)
        repeated = stream.fork()

        def cycle(state: State, turn: Array) -> tuple[State, StepInfo]:
            stream, info = repeated.at(turn), StepInfo.empty()
            for move in self.moves:
                proposal = move(stream, state, target, inverse_temperature)
                state, jump = transition(stream.uniform(), state, proposal)
                info = info.plus(StepInfo.of(move.__name__.replace("_or_", "/"), jump))
            return state, info

        state, infos = lax.scan(cycle, state, jnp.arange(self.repeats))
        if not state.free.size:
            return state, infos.summed()

        def density(free: Array) -> Array:
            return data.family.log_prior(free) + self._sum(state, data, free, inverse_temperature, prior=True)

        free, jump = walk.update(stream, state.free, density, tuning)
        return state._replace(free=free), infos.summed().plus(StepInfo.of("parameters", jump))
