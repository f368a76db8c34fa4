"""Moves that keep k.

Items differ in how tightly the data hold them, so each takes its step size from a component of the fitted
mixture. The component is drawn given the item, and its probability enters the ratio.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrj.custom.target import Position
from jaxrj.jump.accept import JumpInfo, Proposal, transition
from jaxrj.jump.elementary import log
from jaxrj.jump.mixture import Covariance, StudentMixture, choose, normal
from jaxrj.jump.stream import Stream


class MixtureProposal(NamedTuple):
    """Where a vector tends to lie, and in each component how far it can move with all else held still.

    Components of one `family` have the same metric, so a move from one to another costs no acceptance.
    """

    mixture: StudentMixture
    metric: Covariance
    family: Any

    @classmethod
    def of(cls, mixture: StudentMixture) -> "MixtureProposal":
        return cls(mixture, mixture.covariance, np.arange(len(mixture.log_weight)))

    def warmed(self, inverse_temperature: Array) -> "MixtureProposal":
        return MixtureProposal(
            self.mixture.warmed(inverse_temperature), self.metric.warmed(inverse_temperature), self.family
        )

    def log_share(self, shares: Array, component: Array) -> Array:
        """Of the component's whole family."""
        return log(jnp.sum(shares, axis=-1, where=self.family == self.family[component][..., None]))

    def propose(self, stream: Stream, vector: Array) -> tuple[Array, Array]:
        """A fresh draw from the vector's component or from any, or a random walk on some scale. Returns it
        and the log ratio of the proposal's densities."""
        kind, size = stream.uniform(), len(vector)
        log_density, shares = self.mixture.weigh(vector)
        own = choose(stream.uniform(), jnp.where(kind < 0.2, jnp.exp(self.mixture.log_weight), shares))
        scale = 2 / size**0.5 * jnp.exp(1.25 * log(1 / stream.uniform() - 1))  # heavy tails both ways
        walked = vector + scale * self.metric.at(own).unwhiten(normal(stream, size))
        candidate = jnp.where(kind < 0.6, self.mixture.draw(stream, own), walked)
        new_log_density, new_shares = self.mixture.weigh(candidate)
        kinship = self.log_share(new_shares, own) - self.log_share(shares, own)
        return candidate, jnp.where(kind < 0.6, log_density - new_log_density, kinship)


class HMCParameters(NamedTuple):
    step_size: Any
    steps: Any  # of the leapfrog integrator


def hamiltonian(
    stream: Stream,
    position: Position,
    value_and_gradient: Callable[[Position], tuple[Array, Position]],
    proposals: tuple[MixtureProposal, MixtureProposal],
    parameters: HMCParameters,
) -> tuple[Position, Position, JumpInfo]:
    """One step of BlackJAX's HMC on all items and shared parameters. Also returns the gradient there.

    HMC is reversible given the components, so their probabilities need only a second acceptance step.
    """
    from blackjax.mcmc import hmc

    def shares(at: Position) -> tuple[Array, Array]:
        return proposals[0].mixture.weigh(at.items)[1], proposals[1].mixture.weigh(at.shared[None])[1]

    def log_share(found: tuple[Array, Array]) -> Array:
        items, shared = map(MixtureProposal.log_share, proposals, found, owners)
        return jnp.sum(jnp.where(position.active, items, 0.0)) + shared[0]

    before = shares(position)
    owners = [jax.vmap(choose)(stream.uniform((len(x),)), x) for x in before]
    for_items, for_shared = proposals[0].metric.at(owners[0]), proposals[1].metric.at(owners[1][0])
    dual = [metric._replace(spread=1 / metric.spread) for metric in (for_items, for_shared)]  # for gradients
    cut = position.items.size

    def moved(standard: Array) -> Position:
        step = for_items.unwhiten(standard[:cut].reshape(position.items.shape))
        items = position.items + jnp.where(position.active[:, None], step, 0.0)
        return Position(items, position.k, position.shared + for_shared.unwhiten(standard[cut:]))

    @jax.custom_jvp
    def standard_logdensity(standard: Array) -> Array:
        return value_and_gradient(moved(standard))[0]

    @standard_logdensity.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        value, gradient = value_and_gradient(moved(*primals))
        # Any force gives a valid proposal, so a gradient that isn't finite is dropped rather than followed.
        items, shared = (jnp.where(jnp.isfinite(x), x, 0.0) for x in (gradient.items, gradient.shared))
        force = jnp.append(dual[0].whiten(items), dual[1].whiten(shared))
        return value, jnp.sum(force * tangents[0])

    start = hmc.init(jnp.zeros(cut + position.shared.size), standard_logdensity)
    size = parameters.step_size * jnp.exp(0.35 - 1.5 * stream.uniform() ** 2)
    end, info = hmc.build_kernel()(
        stream.key(), start, standard_logdensity, size, jnp.ones_like(start.position), parameters.steps
    )
    log_ratio = jnp.where(
        info.is_accepted, log_share(shares(moved(end.position))) - log_share(before), -jnp.inf
    )
    end, jump = transition(stream.uniform(), start, Proposal(end, log_ratio))
    force = end.logdensity_grad
    items, shared = dual[0].unwhiten(force[:cut].reshape(position.items.shape)), dual[1].unwhiten(force[cut:])
    gradient = Position(items, position.k, shared)
    return moved(end.position), gradient, jump._replace(is_accepted=info.is_accepted)
