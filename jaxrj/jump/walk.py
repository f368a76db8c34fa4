"""Updates of a few unconstrained parameters that need no gradient and no step size."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from jaxrj.jump import elementary
from jaxrj.jump.accept import JumpInfo, Proposal, transition
from jaxrj.jump.stream import Stream


class GaussianApproximation(NamedTuple):
    """A rough location and spread of the posterior: position = centre + root @ standardised."""

    centre: Any
    root: Any
    inverse_root: Any

    @classmethod
    def of(cls, centre: NDArray[Any], covariance: NDArray[Any]) -> "GaussianApproximation":
        root = np.linalg.cholesky(covariance)
        return cls(centre, root, np.linalg.inv(root))

    def refit(self, positions: NDArray[Any]) -> "GaussianApproximation":
        """Fitted to warm-up draws, `(draws, d)`. A little of the old one keeps it from collapsing."""
        centre = positions.mean(axis=0)
        scatter = (positions - centre).T @ (positions - centre)
        return self.of(centre, (scatter + self.root @ self.root.T) / (len(positions) + 1))


def _heavy_tailed(stream: Stream, size: int) -> Array:
    """Student's t with two degrees of freedom, whose quantile function is algebraic, narrowed to suit a
    standard normal target."""
    u = stream.uniform((size,))
    return (u - 0.5) / jnp.sqrt(u * (1 - u))


def _log_heavy_tailed(z: Array) -> Array:
    return -1.5 * elementary.log(jnp.prod(1 + z * z))


def _propose(
    stream: Stream, position: Array, approximation: GaussianApproximation, share: float
) -> tuple[Array, Array]:
    """With probability `share` an independent draw around `approximation`; else a random walk on scales
    from a hundredth of it up, for when it is wrong. Returns the candidate and its Hastings correction."""
    noise = _heavy_tailed(stream, position.shape[0])
    independent = stream.uniform() < share
    jump = jnp.sum(approximation.root * noise[None, :], axis=1)
    scale = 2 * jnp.exp(-5 * stream.uniform() ** 2)
    candidate = jnp.where(independent, approximation.centre + jump, position + scale * jump)
    standardised = jnp.sum(approximation.inverse_root * (position - approximation.centre)[None, :], axis=1)
    return candidate, jnp.where(independent, _log_heavy_tailed(standardised) - _log_heavy_tailed(noise), 0.0)


def update(
    stream: Stream,
    position: Array,
    logdensity_fn: Callable[[Array], Array],
    approximation: GaussianApproximation,
) -> tuple[Array, JumpInfo]:
    """One Metropolis-Hastings step, for a density that `approximation` describes well."""
    candidate, correction = _propose(stream, position, approximation, 0.75)
    old, new = lax.map(logdensity_fn, jnp.stack([position, candidate]))
    return transition(stream.uniform(), position, Proposal(candidate, new - old + correction))


def wander(
    stream: Stream,
    position: Array,
    logdensity_fn: Callable[[Array], Array],
    approximation: GaussianApproximation,
    steps: Any,
) -> Array:
    """Several steps, mostly random walks, for a conditional density that may lie anywhere within
    `approximation`. With -1 `steps` not even the start is evaluated."""
    streams = stream.fork()

    def step(turn: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        """Turn 0 only evaluates the start."""
        (position, old), stream = carry, streams.at(turn)
        candidate, correction = _propose(stream, position, approximation, 0.25)
        candidate = jnp.where(turn == 0, position, candidate)
        new = logdensity_fn(candidate)
        log_ratio = jnp.where(turn == 0, jnp.inf, new - old + correction)
        return transition(stream.uniform(), carry, Proposal((candidate, new), log_ratio))[0]

    return lax.fori_loop(0, steps + 1, step, (position, jnp.float64(0)))[0]
