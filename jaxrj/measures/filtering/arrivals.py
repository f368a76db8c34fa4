"""The jumps that arrive under the Ornstein-Uhlenbeck kernel. Time is in units of 1 / decay.

Those above J arrive at the rate J w(J). Under a Dirichlet marginal that is bounded, and all are drawn.
Otherwise those below a cutoff flow in as dust, at their mean rate.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray
from scipy import special

from jaxrj.jump import elementary
from jaxrj.measures.prior.marginals import NGG, Dirichlet, Marginal
from jaxrj.measures.prior.marginals.integrals import GRID, LevyIntegrals

_TAIL, _MARGIN = 6.0, 3.5  # the cutoff is e^-_MARGIN of a normaliser that is undercut about once in e^_TAIL
_FADED = 8.0  # weights this far below that normaliser, in logs, are never missed
_LOG_DRAWS = np.arange(-14, 3.5, 0.5)  # quadrature nodes for the log of a unit exponential


def tables(marginal: Marginal) -> LevyIntegrals | None:
    """For a marginal that has no closed forms."""
    return None if isinstance(marginal, Dirichlet | NGG) else LevyIntegrals.of(marginal)


class Arrivals(NamedTuple):
    """Each entry is one number, or one for each particle."""

    rate: Array
    memory: Array  # arrivals longer ago than this have faded
    cutoff: Array | None = None
    log_inflow: Array | None = None  # of dust
    discount: Array | None = None

    @classmethod
    def of(cls, marginal: Marginal, integrals: LevyIntegrals | None) -> Self:
        mass = marginal.mass
        if isinstance(marginal, Dirichlet):
            return cls(mass, _FADED + _TAIL / mass)
        if integrals is not None:
            depth = jnp.logaddexp(0, integrals.log_tilt(_TAIL / mass))
            log_cutoff = jnp.maximum(-_MARGIN - depth, GRID[0])
            log_tail = jnp.interp(log_cutoff, GRID, integrals.log_levy)
            # The marginal's small weights are partly large jumps that have faded. The rest arrive small.
            inflow = jnp.maximum(
                jnp.exp(integrals.log_below(log_cutoff)) - jnp.exp(log_cutoff + log_tail), 0.0
            )
            return cls(mass * jnp.exp(log_tail), _FADED + depth, log_cutoff, jnp.log(mass * inflow))
        discount = jnp.maximum(vars(marginal)["discount"], 1e-12)
        depth = jnp.log1p(discount * _TAIL / mass) / discount
        log_cutoff = -_MARGIN - depth
        cutoff = jnp.exp(log_cutoff)
        log_scale = jnp.log(mass) - discount * log_cutoff - lax.lgamma(1 - discount)
        series = discount / (1 - discount) + cutoff * (1 - discount) / (2 - discount)
        log_inflow = log_scale + log_cutoff + jnp.log(series)
        return cls(jnp.exp(log_scale - cutoff), _FADED + depth, log_cutoff, log_inflow, discount)

    def log_jump(self, integrals: LevyIntegrals | None, first: Array, second: Array) -> Array:
        """From two uniforms."""
        excess = -elementary.log(first)
        if self.cutoff is None:
            return elementary.log(excess)
        if integrals is not None:
            fall = lax.cummax(-jnp.asarray(integrals.log_levy))
            return jnp.interp(jnp.interp(self.cutoff, GRID, fall) + excess, fall, GRID)
        # The tail J^-γ e^-J is a product of two tails, so the jump is the smaller of two draws.
        pareto = self.cutoff - elementary.log(second) / self.discount
        return jnp.minimum(pareto, elementary.log(jnp.exp(self.cutoff) + excess))


def retained(marginal: Marginal, log_total: NDArray[Any], elapsed: Any) -> NDArray[Any]:
    """The mean share that today's atoms, of this total weight, still hold after a time. On the host.

    With A their weight then and B that of later arrivals, E[A / (A + B)] = E exp(-X B / A) for a unit
    exponential X, and B's Laplace transform is a ratio of two of the marginal's.
    """
    integrals = tables(marginal)

    def exponent(log_tilt: NDArray[Any]) -> NDArray[Any]:
        if integrals is not None:
            return integrals.exponent(log_tilt)
        depth = np.logaddexp(0, log_tilt)
        return depth * special.exprel(np.minimum(getattr(marginal, "discount", 0.0) * depth, 500.0))

    log_tilt = np.minimum(_LOG_DRAWS[:, None] - log_total, 1e6)
    survival = np.exp(marginal.mass * (exponent(log_tilt) - exponent(log_tilt + elapsed)))
    return special.softmax(_LOG_DRAWS - np.exp(_LOG_DRAWS)) @ survival
