"""One step for a user's model: HMC if it has a gradient, then a schedule of single proposals."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrj.custom.jumps import Births, Splits
from jaxrj.custom.target import Data, Position, Score, Target
from jaxrj.custom.updates import HMCParameters, MixtureProposal, hamiltonian
from jaxrj.jump import padded
from jaxrj.jump.accept import Proposal, transition
from jaxrj.jump.stream import Stream
from jaxrj.run.protocol import Observation, StepInfo

MOVES = ("birth/death", "split/merge", "item", "shared")
SNAPSHOTS = ("", "measured ", "gradient ")  # prefixes, for the three positions in a State


class State(NamedTuple):
    position: Position
    loglikelihood: Any
    measured: Position  # where the last gradient was taken; warm-up learns step sizes from the two
    gradient: Position


class Tuning(NamedTuple):
    item: MixtureProposal
    shared: MixtureProposal
    death_rate: Any
    splits: Splits
    hmc: HMCParameters
    repeats: Any  # how often a step makes each of MOVES


class _Walker(NamedTuple):
    position: Position
    death_rates: Array  # right only until the first move of another kind, which is why births come first
    score: Score


@dataclasses.dataclass(frozen=True)
class ModelSampler:
    """The likelihood is compiled once for all proposals, and once more with its gradient."""

    target: Target
    has_gradient: bool
    one_kernel = False  # a user's function may hold anything

    def step(
        self, key: Array, state: State, data: Data, tuning: Tuning, inverse_temperature: Array
    ) -> tuple[State, StepInfo]:
        stream, target = Stream.from_key(key), self.target
        item, shared = tuning.item.warmed(inverse_temperature), tuning.shared.warmed(inverse_temperature)
        position, info = state.position, StepInfo.empty()
        if self.has_gradient:
            position, gradient, jump = hamiltonian(
                stream,
                position,
                lambda at: target.value_and_gradient(at, data, inverse_temperature),
                (item, shared),
                tuning.hmc,
            )
            state, info = state._replace(measured=position, gradient=gradient), StepInfo.of("hmc", jump)

        births = Births(
            item.mixture, tuning.death_rate + (1 - tuning.death_rate) * (1 - inverse_temperature**0.25)
        )
        splits = tuning.splits._replace(gaps=tuning.splits.gaps.warmed(inverse_temperature))
        turns, ends = stream.fork(), jnp.cumsum(tuning.repeats)

        def split_or_merge(stream: Stream, at: Position, death_rates: Array) -> tuple[Proposal, Array]:
            return splits.propose(stream, target.item, at, stream.uniform() < 0.5)[0], death_rates

        def move_item(stream: Stream, at: Position, death_rates: Array) -> tuple[Proposal, Array]:
            slot = stream.below(jnp.maximum(at.k, 1))
            vector, log_ratio = item.propose(stream, at.items[slot])
            candidate = at._replace(items=padded.put(at.items, slot, vector))
            return Proposal(candidate, jnp.where(at.k > 0, log_ratio, -jnp.inf)), death_rates

        def move_shared(stream: Stream, at: Position, death_rates: Array) -> tuple[Proposal, Array]:
            vector, log_ratio = shared.propose(stream, at.shared)
            if not target.item.depends:
                return Proposal(at._replace(shared=vector), log_ratio), death_rates
            # Where the data say little, items hold their prior's parameters still unless they move along.
            values, along = map(target.shared_values, (at.shared, vector)), stream.uniform() < 0.5
            items, log_jacobian = jax.vmap(target.item.carry, (0, None, None))(at.items, *values)
            along &= at.active
            candidate = Position(jnp.where(along[:, None], items, at.items), at.k, vector)
            return Proposal(candidate, log_ratio + jnp.sum(log_jacobian, where=along)), death_rates

        def stay(stream: Stream, at: Position, death_rates: Array) -> tuple[Proposal, Array]:
            return Proposal(at, jnp.float64(0)), death_rates

        moves = births.propose, split_or_merge, move_item, move_shared if target.shared.size else stay, stay

        def take_turn(turn: Array, carry: tuple[_Walker, Array, Array]) -> tuple[_Walker, Array, Array]:
            """Turn -1 only scores the position, so that the likelihood needn't be compiled again for that."""
            walker, accepted, faulty = carry
            kind = jnp.where(turn < 0, len(MOVES), jnp.sum(ends <= turn))
            branches = [lambda turn, *given, move=move: move(turns.at(2 * turn), *given) for move in moves]
            proposal, death_rates = lax.switch(kind, branches, turn, walker.position, walker.death_rates)
            score, fault = target.score(proposal.position, data)
            log_ratio = jnp.where(
                turn < 0,
                0.0,
                proposal.log_ratio + score.at(inverse_temperature) - walker.score.at(inverse_temperature),
            )
            candidate = Proposal(_Walker(proposal.position, death_rates, score), log_ratio)
            walker, jump = transition(turns.at(2 * turn + 1).uniform(), walker, candidate)
            counted = (jnp.arange(len(MOVES)) == kind) & jump.is_accepted
            return walker, accepted + counted, faulty | (fault & (proposal.log_ratio > -jnp.inf))

        walker = _Walker(
            position, births.death_rate_of(position.items), Score(jnp.float64(0), jnp.float64(0))
        )
        nothing = jnp.zeros(len(MOVES), jnp.int32), jnp.bool_(False)
        walker, accepted, faulty = lax.fori_loop(
            jnp.int64(-1), ends[-1].astype(jnp.int64), take_turn, (walker, *nothing)
        )
        counts = {
            name: (accepted[i], tuning.repeats[i])
            for i, name in enumerate(MOVES[: 3 + bool(target.shared.size)])
        }
        state = state._replace(position=walker.position, loglikelihood=walker.score.loglikelihood)
        return state, info.plus(StepInfo(counts, jnp.bool_(False), faulty))

    def loglikelihood(self, state: State, data: Data) -> Array:
        return state.loglikelihood

    def observe(self, state: State, data: Data) -> Observation:
        """Items are monitored through sums, which don't depend on their order."""
        position, layout = state.position, self.target.shared
        scalars = {"k": position.k, **layout.named(layout.constrain(position.shared))}
        scalars["log-likelihood"] = state.loglikelihood
        scalars["item sums"] = jnp.sum(
            jnp.where(position.active[:, None], jnp.tanh(position.items / 2), 0.0), axis=0
        )
        kept = zip(SNAPSHOTS, (position, state.measured, state.gradient), strict=True)
        snapshot = {label + name: x for label, part in kept for name, x in part._asdict().items()}
        return Observation(scalars, snapshot, position.k[None, None])

    def event_count(self, data: Data) -> int:
        return self.target.k_max + 1
