"""What the sampler, the filter and the fit know of a component."""

import abc
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jax import Array
from numpy.typing import NDArray

from jaxrj.jump.elementary import namespace
from jaxrj.jump.stream import Stream
from jaxrj.priors.learnable import Learnable

LOG_TWO_PI = math.log(2 * math.pi)
MOST_RELATIVE = 300.0  # the most that an atom's log density may pass the prior predictive's
type Vector = Sequence[Any] | Array | NDArray[Any]


class Component(Learnable, abc.ABC):
    """A normal law for y, whose mean and variance an atom sets, with a prior H on atoms.

    An atom is a vector whose last entry is a log variance. Atoms, covariates `x` and statistics have their
    entries on the *first* axis; any further axes broadcast, with each other and with the parameters.
    """

    diffuse: ClassVar[bool] = True  # whether a draw from H is unlikely to suit the data

    @abc.abstractmethod
    def with_defaults(self, dimensions: int, y: NDArray[Any] | None, x: NDArray[Any] | None) -> Self:
        """Scaled to observed values `(n,)` at `(n, dimensions)`, or on a unit scale for None."""

    @abc.abstractmethod
    def location(self, atom: Vector, x: Vector) -> Any:
        """The mean of y."""

    @abc.abstractmethod
    def statistics(self, y: Any, x: Vector) -> list[Any]:
        """One observation's sufficient statistics. They add up, the first counts observations, and they
        depend on no parameter that can be learnt."""

    @abc.abstractmethod
    def log_evidence(self, statistics: Vector) -> Array:
        """The log density of the observations of one atom, with the atom integrated out."""

    @abc.abstractmethod
    def draw(self, stream: Stream, statistics: Vector) -> Array:
        """One atom from its posterior, exactly. Statistics of zero give H."""

    @abc.abstractmethod
    def log_base(self, atom: Vector) -> Array:
        """The log density of H, up to a term that is the same for all atoms."""

    @abc.abstractmethod
    def nudge(self, atom: Array, noise: Array) -> Array:
        """A symmetric random-walk proposal, on the scale of what one observation tells of an atom."""

    @abc.abstractmethod
    def prior_cdf(self, y: Any, x: Vector) -> NDArray[Any]:
        """P(Y ≤ y) for a new atom, on the host."""

    @abc.abstractmethod
    def prior_moments(self, x: Vector) -> tuple[Any, Any]:
        """The mean and variance of y for a new atom, on the host."""

    @abc.abstractmethod
    def broad_atom(self, y: NDArray[Any], dimensions: int) -> NDArray[Any]:
        """One that covers all the data, for chains to start from."""

    def guess(self, y: NDArray[Any]) -> dict[str, Any]:
        """Where the parameters start, if not at their priors' medians."""
        return {}

    def log_prior_predictive(self, y: Any, x: Vector) -> Array:
        """The log density of y for a new atom."""
        return self.log_evidence(self.statistics(y, x))

    def log_density(self, atom: Vector, y: Any, x: Vector) -> Array:
        residual = y - self.location(atom, x)
        return -0.5 * (LOG_TWO_PI + atom[-1]) - residual * residual * (
            0.5 * namespace(atom[-1]).exp(-atom[-1])
        )

    def no_statistics(self, dimensions: int) -> Array:
        return jnp.zeros(len(self.statistics(0.0, [0.0] * dimensions)))
