"""`rjmcmc`: reversible jump in BlackJAX's shape, for the user's own loop."""

import abc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrj.jump import lists
from jaxrj.jump.accept import JumpInfo, Proposal, transition

if TYPE_CHECKING:
    from blackjax import SamplingAlgorithm

LogDensity = Callable[[Any], Array]


class RJState(NamedTuple):
    position: Any
    logdensity: Array


class Move(abc.ABC):
    """A transition that leaves the target invariant."""

    @abc.abstractmethod
    def step(self, key: Array, state: RJState, logdensity_fn: LogDensity) -> tuple[RJState, JumpInfo]: ...


class Jump(Move):
    """A move under Green's acceptance rule. Subclass this to supply a ratio derived by hand."""

    @abc.abstractmethod
    def propose(self, key: Array, position: Any) -> tuple[Any, Array]:
        """A candidate, and the log of: the reverse proposal's density over this one's, times the Jacobian."""

    def step(self, key: Array, state: RJState, logdensity_fn: LogDensity) -> tuple[RJState, JumpInfo]:
        for_proposal, for_decision = jax.random.split(key)
        candidate, log_ratio = self.propose(for_proposal, state.position)
        candidate = _like(state.position, candidate)
        logdensity, fits = logdensity_fn(candidate), lists.fits(candidate)
        # A candidate that has lost an item can't be scored. Unless it is ruled out, that is an overflow.
        log_ratio = jnp.where(fits, log_ratio + logdensity - state.logdensity, jnp.inf)
        log_ratio = jnp.where(lists.is_valid(candidate) & (logdensity > -jnp.inf), log_ratio, -jnp.inf)
        proposal = Proposal(_like(state, RJState(candidate, logdensity)), log_ratio, fits)
        return transition(jax.random.uniform(for_decision), state, proposal)


def _like(old: Any, new: Any) -> Any:
    """`new` with the types of `old`, as a scan needs."""
    shapes = [jax.tree.map(jnp.shape, tree) for tree in (old, new)]
    if shapes[0] != shapes[1]:
        raise ValueError(
            f"A move must keep the position's structure and shapes, {shapes[0]}, but made {shapes[1]}."
        )
    return jax.tree.map(lambda x, y: jnp.asarray(y, jnp.result_type(x)), old, new)


def init(position: Any, logdensity_fn: LogDensity) -> RJState:
    position = _like(position, position)
    logdensity = jnp.asarray(logdensity_fn(position))
    if logdensity.shape:
        raise ValueError(f"logdensity_fn must return a scalar, but its result has shape {logdensity.shape}.")
    return RJState(position, logdensity.astype(jnp.result_type(float, logdensity)))


def as_moves(moves: Move | Sequence[Move]) -> tuple[Move, ...]:
    found = tuple(moves) if isinstance(moves, Sequence) else (moves,)
    if not found or not all(isinstance(move, Move) for move in found):
        raise ValueError(
            f"moves must be a list of moves from jaxrj.moves, such as BirthDeath(...), not {moves!r}."
        )
    return found


def rjmcmc(logdensity_fn: LogDensity, moves: Move | Sequence[Move]) -> "SamplingAlgorithm":
    """A `blackjax.SamplingAlgorithm` whose step makes each of `moves` in turn.

    Args:
        logdensity_fn: of a position: any pytree, with a `moves.Padded` for each list of variable length. It
            is the density of the list *in its order*, so k exchangeable items have p(k) ∏ p(item), with no
            k!. Constants that depend on k matter. It must be -inf for a k that the prior rules out.
        moves: from `jaxrj.moves`.

    `step` returns an `RJState` and an info whose `is_accepted` has an entry for each move. `info.overflow`
    says that a list needed more than its capacity at a k that the density allows. The draws from then on are
    not from the target: run again with longer arrays, or make the density -inf beyond them.
    """
    from blackjax import SamplingAlgorithm

    if not callable(logdensity_fn):
        raise ValueError(f"logdensity_fn must be a function of the position, not {logdensity_fn!r}.")
    cycle = as_moves(moves)

    def init_fn(position: Any, rng_key: Array | None = None) -> RJState:
        return init(position, logdensity_fn)

    def step_fn(rng_key: Array, state: RJState) -> tuple[RJState, JumpInfo]:
        infos = []
        for key, move in zip(jax.random.split(rng_key, len(cycle)), cycle, strict=True):
            state, info = move.step(key, state, logdensity_fn)
            infos.append(info)
        accepted, overflow = (jnp.stack(column) for column in zip(*infos, strict=True))
        return state, JumpInfo(accepted, overflow.any())

    return SamplingAlgorithm(init_fn, step_fn)
