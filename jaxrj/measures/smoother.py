"""One sweep of the sampler: moves of the whole state, each weighed by fresh sums, then visits to atoms."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrj.jump.accept import Proposal, tempered, transition
from jaxrj.jump.stream import Stream
from jaxrj.measures.allocations import update_components
from jaxrj.measures.parameters import moves, propose_parameters
from jaxrj.measures.sums import Mixture, Sums
from jaxrj.measures.target import State, Target, Tuning
from jaxrj.measures.visits import visit_atoms
from jaxrj.run.protocol import Observation, StepInfo

T = TypeVar("T")

_START, _SLIDE, _STRETCH, _SHARPEN, _GIBBS = range(5)  # the middle three as in `parameters.moves`


def _sweep(
    key: Array, state: State, target: Target, tuning: Tuning, inverse_temperature: Array
) -> tuple[State, StepInfo]:
    stream, capacity = Stream.from_key(key), len(state.atoms)
    last = (tuning.stretches + 2).astype(jnp.int32)  # the start, a slide, the stretches, a Gibbs step
    names = moves(target)
    streams = stream.fork()

    def phase(turn: Array, carry: Any) -> Any:
        (state, sums, background), tally, overflow = carry
        stream, sharpens = streams.at(turn), (turn % 3 == 0) & ("sharpen" in names)
        kind = jnp.where(turn == last, _GIBBS, jnp.where(turn < _STRETCH, turn, _STRETCH + sharpens))
        mixture = Mixture.of(target, state.free, background)
        candidate, moved = lax.switch(
            jnp.where(kind == _GIBBS, 2, jnp.minimum(kind, 1)),
            [
                lambda: (state, jnp.bool_(True)),
                lambda: propose_parameters(stream, mixture, tuning, state, kind - _SLIDE),
                lambda: (update_components(stream, mixture, tuning, state, sums), jnp.bool_(True)),
            ],
        )
        fits = candidate.count <= capacity
        if target.background is None:
            renews = (kind == _START) | (kind == _GIBBS)
            renewed = lax.cond(
                renews, lambda: Mixture.of(target, candidate.free).background, lambda: background
            )
        else:
            renewed = None
        mixture = Mixture.of(target, candidate.free, renewed)
        new_sums = mixture.sums(candidate._replace(count=candidate.count * (moved & fits)))
        candidate = candidate._replace(loglikelihood=mixture.loglikelihood(new_sums))
        # The Gibbs step has already weighed the whole of the likelihood.
        power = inverse_temperature - (kind == _GIBBS)
        log_ratio = tempered(power, candidate.loglikelihood - state.loglikelihood)
        log_ratio = jnp.where(kind == _START, 0.0, jnp.where(moved & fits, log_ratio, -jnp.inf))
        position, info = transition(
            stream.uniform(), (state, sums, background), Proposal((candidate, new_sums, renewed), log_ratio)
        )
        counted = (jnp.arange(_GIBBS) == kind)[:, None] & jnp.stack([info.is_accepted, True])[None, :]
        return position, tally + counted, overflow | ~fits

    blank = jnp.zeros(target.y.shape)
    start = (
        (state, Sums(blank, blank), blank if target.background is None else None),
        jnp.zeros((_GIBBS, 2), jnp.int32),
        False,
    )
    (state, sums, background), tally, overflow = lax.fori_loop(jnp.int32(0), last + 1, phase, start)
    mixture = Mixture.of(target, state.free, background)
    state, info = visit_atoms(stream, mixture, tuning, state, sums, inverse_temperature)
    counts = {name: (tally[kind, 0], tally[kind, 1]) for kind, name in enumerate(names, _SLIDE)}
    return state, info.plus(StepInfo(counts, overflow))


def _loglikelihood(state: State, target: Target) -> Array:
    mixture = Mixture.of(target, state.free)
    return mixture.loglikelihood(mixture.sums(state))


@dataclasses.dataclass(frozen=True)
class Smoother:
    """With `in_turn`, vmapped chains run one after another, each vectorised over its observations and doing
    only its own work. That suits a CPU; an accelerator runs them in step."""

    in_turn: bool

    @property
    def one_kernel(self) -> bool:
        return self.in_turn

    def _for_chains(self, function: Callable[..., T]) -> Callable[..., T]:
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
