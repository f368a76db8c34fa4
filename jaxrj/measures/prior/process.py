"""The Poisson process of atoms around the data, at one value of the parameters.

An atom is a row: its place τ, its log jump, then its component's entries. Its *peak* is its largest log
weight in the data's bounding box. Atoms whose peak is under the cutoff touch no observation, and aren't held.
"""

import itertools
import math
from typing import Any, NamedTuple

from jaxrj.jump.elementary import namespace
from jaxrj.measures.prior.jumps import Jumps
from jaxrj.measures.prior.kernels import Kernel
from jaxrj.measures.prior.marginals import Marginal


class Process(NamedTuple):
    """Works on the host and the device. Places have the covariates on their first axis."""

    kernel: Kernel
    jumps: Jumps
    low: Any  # corners of the box
    high: Any
    rates: list[Any]
    mass: Any
    row: Any
    cutoff: Any
    dust: Any

    @classmethod
    def of(cls, kernel: Kernel, marginal: Marginal, jumps: Jumps, low: Any, high: Any) -> "Process":
        """For a fixed kernel and marginal."""
        row = jumps.row(marginal)
        cutoff = jumps.cutoff(row, marginal.mass)
        dust = jumps.dust(row, marginal.mass, cutoff)
        return cls(kernel, jumps, low, high, kernel.rates(len(low)), marginal.mass, row, cutoff, dust)

    def log_kernel(self, x: Any, place: Any) -> Any:
        return self.kernel.log_weight([(x[i] - place[i]) * rate for i, rate in enumerate(self.rates)])

    def nearest(self, place: Any) -> list[Any]:
        """The closest point of the box."""
        xp = namespace(place[0], self.low)
        return [xp.clip(place[i], self.low[i], self.high[i]) for i in range(len(self.rates))]

    def peak(self, place: Any, log_jump: Any) -> Any:
        return log_jump + self.log_kernel(self.nearest(place), place)

    def reach(self, log_jump: Any) -> Any:
        """The standardised distance at which an atom's weight meets the cutoff."""
        return self.kernel.reach(namespace(log_jump, self.cutoff).maximum(log_jump - self.cutoff, 0.0))

    def _sides(self, margin: Any) -> list[Any]:
        margins = margin if self.kernel.one_sided else 2 * margin
        return [(self.high[i] - self.low[i]) * rate + margins for i, rate in enumerate(self.rates)]

    def volume(self, margin: Any) -> Any:
        """Of the box with a margin around it, standardised."""
        return math.prod(self._sides(margin))

    def scatter(self, uniforms: Any, margin: Any) -> list[Any]:
        """A uniform place in the box with its margin."""
        sides = self._sides(margin)
        return [self.low[i] + (uniforms[i] * sides[i] - margin) / rate for i, rate in enumerate(self.rates)]

    def expected(self, level: Any) -> Any:
        """The mean number of atoms that peak above `level`, by Steiner's formula for a rounded box."""
        sides, total = self._sides(0.0), 0.0
        for m in range(len(sides) + 1):
            faces = sum(map(math.prod, itertools.combinations(sides, len(sides) - m)))
            log_moment = self.jumps.log_tail(self.row, level, m)
            total = total + faces * self.kernel.unit_volume(m) * namespace(log_moment).exp(log_moment)
        return self.mass * total

    def log_intensity(self, log_jump: Any) -> Any:
        """Of (τ, log J), with τ in the units of x."""
        scale = self.mass * math.prod(self.rates)
        return namespace(scale).log(scale) + self.jumps.log_density(self.row, log_jump)
