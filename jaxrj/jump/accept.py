"""Green's acceptance rule."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrj.jump.lists import where


class Proposal(NamedTuple):
    """A candidate state.

    `log_ratio` is the whole of Green's ratio: the target's, times the reverse proposal's density over the
    forward one's, times the Jacobian. `fits` is false when the candidate needs more capacity than there is.
    """

    position: Any
    log_ratio: Array
    fits: ArrayLike = True


class JumpInfo(NamedTuple):
    """`overflow` means that an accepted candidate didn't fit. The state is then not a valid draw: grow the
    arrays and repeat the step with the same key."""

    is_accepted: Array
    overflow: Array


def decide(uniform: Array, log_ratio: Array, fits: ArrayLike = True) -> JumpInfo:
    """Accept with probability min(1, ratio). A ratio of NaN is a rejection."""
    wanted = uniform < jnp.exp(log_ratio)
    return JumpInfo(wanted & fits, wanted & jnp.logical_not(fits))


def transition(uniform: Array, position: Any, proposal: Proposal) -> tuple[Any, JumpInfo]:
    """Move to the candidate or stay."""
    info = decide(uniform, proposal.log_ratio, proposal.fits)
    return where(info.is_accepted, proposal.position, position), info


def tempered(inverse_temperature: ArrayLike, loglikelihood: Array) -> Array:
    """The likelihood's share of the target. At 0 the likelihood is off, its support included."""
    if isinstance(inverse_temperature, float) and inverse_temperature == 1:
        return loglikelihood
    return jnp.where(inverse_temperature == 0, 0.0, inverse_temperature * loglikelihood)
