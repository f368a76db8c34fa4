"""The trapezoid rule on a lattice that spreads as far as the integrand does.

For a smooth integrand the rule's error falls exponentially with the spacing: halving that at least squares
the error. So the even and the odd nodes, each a coarser rule, tell when the spacing is fine enough.
"""

import heapq
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.jump.padded import widen

Index = tuple[int, ...]


class TooManyNodes(ValueError):
    """The integrand is too wide or too sharp for the work allowed."""


class Lattice:
    """Nodes at `centre + index * step`. `visit(position)` is called once for each, the most promising first,
    and returns the logs of a vector of masses. Every node stands for the same volume."""

    def __init__(
        self,
        visit: Callable[[NDArray[Any]], NDArray[Any]],
        centre: NDArray[Any],
        step: NDArray[Any],
        most_nodes: int,
    ) -> None:
        self._visit, self._centre, self.step, self._most_nodes = visit, centre, step, most_nodes
        self._masses: dict[Index, NDArray[Any]] = {}
        self._totals: dict[Index, float] = {}

    def _neighbours(self, index: Index) -> Iterable[Index]:
        for axis, offset in itertools.product(range(len(index)), (-1, 1)):
            yield (*index[:axis], index[axis] + offset, *index[axis + 1 :])

    def _flood(self, seeds: Iterable[Index], depth: float) -> None:
        """Visit `seeds`, and the neighbours of every node within `depth` of the highest log mass."""
        highest = max(self._totals.values(), default=-np.inf)
        queue = [(-total, index) for index, total in self._totals.items()]
        heapq.heapify(queue)
        while True:
            for index in seeds:
                if index in self._masses:
                    continue
                if len(self._masses) >= self._most_nodes:
                    raise TooManyNodes(
                        f"exact needs more than {self._most_nodes:,} quadrature nodes for this posterior. "
                        "Fix a parameter, narrow its prior, or use jaxrj.sample."
                    )
                self._masses[index] = self._visit(self._centre + self.step * index)
                self._totals[index] = float(np.logaddexp.reduce(self._masses[index]))
                highest = max(highest, self._totals[index])
                heapq.heappush(queue, (-self._totals[index], index))
            if not queue or -queue[0][0] <= highest - depth:
                return
            seeds = self._neighbours(heapq.heappop(queue)[1])

    def _shares(self) -> NDArray[Any]:
        width = max(map(len, self._masses.values()))
        return special.softmax([widen(masses, width, -np.inf) for masses in self._masses.values()])

    def _coarse_axes(self, tolerance: float) -> NDArray[Any]:
        """The axes of the simplest split of the nodes by parity whose two halves disagree."""
        indices, shares = np.array(list(self._masses), int), self._shares()
        coarse = np.zeros(len(self.step), bool)
        for axes in sorted(itertools.product((0, 1), repeat=len(self.step)), key=sum)[1:]:
            signs = 1 - 2 * (indices @ axes % 2)
            if not (coarse & axes).any() and np.abs(signs @ shares).sum() > tolerance:
                coarse |= np.array(axes, bool)
        return coarse

    def integrate(self, seeds: list[NDArray[Any]], depth: float, tolerance: float) -> NDArray[Any]:
        """The normalised integral of the masses, over the regions around the positions `seeds`."""
        nearest = [tuple(np.rint((seed - self._centre) / self.step).astype(int).tolist()) for seed in seeds]
        self._flood(nearest, depth)
        while (coarse := self._coarse_axes(tolerance)).any():
            self.step = self.step / (1 + coarse)
            finer = [tuple((index * (1 + coarse)).tolist()) for index in self._masses]
            self._masses = dict(zip(finer, self._masses.values(), strict=True))
            self._totals = dict(zip(finer, self._totals.values(), strict=True))
            self._flood([], depth)
        return self._shares().sum(axis=0)
