"""Integrals of a marginal's Lévy density at unit mass, tabulated against log J."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jaxrj.jump.elementary import namespace
from jaxrj.measures.prior.marginals.base import Marginal

_EDGES = 1 + 3 * np.sinh(np.linspace(np.arcsinh(-77), np.arcsinh(4 / 3), 2049))
GRID = (_EDGES[1:] + _EDGES[:-1]) / 2
_LOG_WIDTHS = np.log(np.diff(_EDGES))
_LOG_TILTS = 3 * np.sinh(np.linspace(np.arcsinh(-20), np.arcsinh(73), 257))


class LevyIntegrals(NamedTuple):
    """Lookups take NumPy or JAX arrays."""

    log_levy: NDArray[Any]  # on `GRID`
    below: NDArray[Any]  # the log mean sum of the jumps below each edge
    above: NDArray[Any]  # the mean number of jumps above each edge
    log_exponents: NDArray[Any]  # at each tilt

    @classmethod
    def of(cls, marginal: Marginal) -> Self:
        log_levy = marginal.log_levy(GRID)
        counts = np.exp(log_levy + _LOG_WIDTHS)
        power = 1 - marginal.levy_decline(GRID[:1])  # the smallest jumps' sum grows as this power of J
        first = marginal.log_levy(_EDGES[:1]) + _EDGES[0] - np.log(power)
        below = np.logaddexp.accumulate(np.concatenate([first, log_levy + GRID + _LOG_WIDTHS]))
        hit = -np.expm1(-np.exp(_LOG_TILTS[:, None] + _EDGES[2::4]))
        exponents = hit @ np.add.reduceat(counts, np.arange(0, len(GRID), 4)) + np.exp(_LOG_TILTS + first)
        return cls(log_levy, below, np.append(np.cumsum(counts[::-1])[::-1], 0), np.log(exponents))

    def log_below(self, log_jump: Any) -> Any:
        xp = namespace(log_jump, self.below)
        return xp.interp(log_jump, _EDGES, self.below) + xp.minimum(log_jump - _EDGES[0], 0)

    def count_above(self, log_jump: Any) -> Any:
        return np.interp(log_jump, _EDGES, self.above)

    def exponent(self, log_tilt: Any) -> Any:
        """The Laplace exponent: -log E exp(-tilt × the sum of all jumps)."""
        beyond = np.maximum(log_tilt - _LOG_TILTS[-1], 0) * np.exp(self.log_levy[0])
        return np.exp(np.interp(log_tilt, _LOG_TILTS, self.log_exponents)) + beyond

    def log_tilt(self, exponent: Any) -> Any:
        """Invert `exponent`. Past the table there are as many jumps in each decade as at its end."""
        xp = namespace(exponent, self.below)
        beyond = xp.maximum(exponent - xp.exp(self.log_exponents[-1]), 0) / xp.exp(self.log_levy[0])
        return xp.interp(xp.log(exponent), self.log_exponents, _LOG_TILTS) + beyond
