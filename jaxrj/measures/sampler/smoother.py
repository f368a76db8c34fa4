"""One sweep of the sampler: moves of the whole state, each weighed by fresh sums, then atom updates."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrj.jump.accept import JumpInfo, Proposal, tempered, transition
from jaxrj.jump.stream import Stream
from jaxrj.measures.sampler.allocations import update_components
from jaxrj.measures.sampler.atom_updates import NAMES, counted, update_atoms
from jaxrj.measures.sampler.parameters import moves, propose_parameters
from jaxrj.measures.sampler.sums import KernelMixture, ObservationSums
from jaxrj.measures.sampler.target import State, Target, Tuning
from jaxrj.run.protocol import Observation, StepInfo

_START, _SLIDE, _GIBBS = 0, 1, 4  # between the last two come the rest of `parameters.moves`


class _Position(NamedTuple):
    state: State
    sums: ObservationSums
    background: Array | None  # None if the target holds it


def _move_all(
    stream: Stream,
    position: _Position,
    target: Target,
    tuning: Tuning,
    inverse_temperature: Array,
    kind: Array,
    learns: Array,
) -> tuple[_Position, JumpInfo]:
    """One move of the whole state. A Gibbs step `learns` the component's parameters, or keeps them."""
    state, sums, background = position
    mixture = KernelMixture.of(target, state.free, background)
    candidate, moved = lax.switch(
        jnp.where(kind == _GIBBS, 2, jnp.minimum(kind, 1)),
        [
            lambda: (state, jnp.bool_(True)),
            lambda: propose_parameters(stream, mixture, tuning, state, kind - _SLIDE),
            lambda: (update_components(stream, mixture, tuning, state, sums, learns), jnp.bool_(True)),
        ],
    )
    fits = candidate.count <= len(state.atoms)
    if background is not None:
        renews = (kind == _START) | ((kind == _GIBBS) & learns)
        background = lax.cond(
            renews, lambda: KernelMixture.of(target, candidate.free).background, lambda: background
        )
    mixture = KernelMixture.of(target, candidate.free, background)
    new_sums = mixture.sums(candidate._replace(count=candidate.count * (moved & fits)))
    candidate = candidate._replace(loglikelihood=mixture.loglikelihood(new_sums))
    # The Gibbs step has already weighed the whole of the likelihood.
    log_ratio = tempered(
        inverse_temperature - (kind == _GIBBS), candidate.loglikelihood - state.loglikelihood
    )
    log_ratio = jnp.where(kind == _START, 0.0, jnp.where(moved & fits, log_ratio, -jnp.inf))
    proposal = Proposal(_Position(candidate, new_sums, background), log_ratio)
    position, info = transition(stream.uniform(), position, proposal)
    return position, info._replace(overflow=~fits)


def _sweep(
    key: Array, state: State, target: Target, tuning: Tuning, inverse_temperature: Array
) -> tuple[State, StepInfo]:
    """The first round is fresh sums, a slide, the bandwidth moves, a Gibbs step and atom updates. The rest
    are only the last two, which are cheaper and move the atoms along."""
    streams, names = Stream.from_key(key).fork(), moves(target)
    last = (tuning.bandwidth_moves + 2).astype(jnp.int32)

    def one_round(number: Array, carry: Any) -> Any:
        stream = streams.at(number)
        phases = stream.fork()

        def phase(turn: Array, carry: Any) -> Any:
            position, tally, overflow = carry
            kind = jnp.where(turn <= _SLIDE, turn, _SLIDE + 1 + ((turn % 3 == 0) & (len(names) == 3)))
            kind = jnp.where(turn == last, _GIBBS, kind)
            position, info = _move_all(
                phases.at(turn), position, target, tuning, inverse_temperature, kind, number == 0
            )
            tally += counted(len(names), kind - _SLIDE, info.is_accepted)
            return position, tally, overflow | info.overflow

        first = jnp.where(number == 0, _START, last)
        (state, sums, background), tally, overflow = lax.fori_loop(first, last + 1, phase, carry[:3])
        mixture = KernelMixture.of(target, state.free, background)
        state, sums, updated, full = update_atoms(stream, mixture, tuning, state, sums, inverse_temperature)
        return _Position(state, sums, background), tally, overflow | full, carry[3] + updated

    blank = jnp.zeros(target.y.shape)
    position = _Position(state, ObservationSums(blank, blank), blank if target.background is None else None)
    start = position, jnp.zeros((len(names), 2), jnp.int32), False, jnp.zeros((len(NAMES), 2), jnp.int32)
    position, tally, overflow, updated = lax.fori_loop(jnp.int32(0), tuning.rounds, one_round, start)
    rows = [*zip(names, tally, strict=True), *zip(NAMES, updated, strict=True)]
    return position.state, StepInfo({name: (row[0], row[1]) for name, row in rows}, overflow)


def _loglikelihood(state: State, target: Target) -> Array:
    mixture = KernelMixture.of(target, state.free)
    return mixture.loglikelihood(mixture.sums(state))


@dataclasses.dataclass(frozen=True)
class Smoother:
    """With `in_turn`, vmapped chains run one after another, each vectorised over its observations and doing
    only its own work. That suits a CPU; an accelerator runs them in step."""

    in_turn: bool

    @property
    def one_kernel(self) -> bool:
        return self.in_turn

    def _for_chains[T](self, function: Callable[..., T]) -> Callable[..., T]:
        return jax.custom_batching.sequential_vmap(function) if self.in_turn else function

    def step(
        self, key: Array, state: State, data: Target, tuning: Tuning, inverse_temperature: Array
    ) -> tuple[State, StepInfo]:
        return self._for_chains(_sweep)(key, state, data, tuning, inverse_temperature)

    def loglikelihood(self, state: State, data: Target) -> Array:
        return self._for_chains(_loglikelihood)(state, data)

    def observe(self, state: State, data: Target) -> Observation:
        held = jnp.arange(len(state.atoms)) < state.count
        scalars = {"k": state.occupied, "loglikelihood": state.loglikelihood} | data.values(state.free)
        snapshot = {
            "atoms": jnp.where(held[:, None], state.atoms, jnp.nan),
            "free": state.free,
            "needed": state.needed,
        }
        return Observation(scalars, snapshot)

    def event_count(self, data: Target) -> int:
        return 0
