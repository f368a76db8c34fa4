"""The posterior that the smoother draws from, and the state of one chain."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from jaxrj.jump import padded
from jaxrj.jump.walk import GaussianApproximation
from jaxrj.measures.components import Component
from jaxrj.measures.prior.jumps import Jumps
from jaxrj.measures.prior.kernels import Kernel
from jaxrj.measures.prior.marginals import Marginal
from jaxrj.measures.prior.process import Process
from jaxrj.run.inputs import bucket

TILE = 32  # observations that are computed on together


class State(NamedTuple):
    atoms: Any  # (capacity, width)
    count: Any
    free: Any  # the unconstrained parameters of the kernel, the marginal and the component, in that order
    occupied: Any  # atoms with observations at the last allocation, those of the dust included
    needed: Any  # atoms that then peaked as high as some occupied one
    loglikelihood: Any


class Tuning(NamedTuple):
    component: GaussianApproximation
    kernel: Any  # a root of the covariance of steps in the logs of the kernel's parameters
    sharpening: Any  # the size of a step in the log of a power of the weights
    leeway: Any  # about the prior variance of the log of the mass
    needed: Any  # quantiles of State.needed
    bandwidth_moves: Any  # in a sweep, sharpenings included
    rounds: Any  # of a Gibbs step and atom updates, in a sweep
    atom_updates: Any  # in all the rounds of a sweep
    strides: Any  # the longest random steps of an atom: its jump, its place, its component
    fineness: Any  # the log ratio of the longest to the shortest of an atom's random steps


class Target(NamedTuple):
    """Observations are sorted by their first covariate, so an atom reaches a run of tiles."""

    kernel: Kernel
    marginal: Marginal
    component: Component
    jumps: Jumps
    low: Any
    high: Any
    n: Any
    x: tuple[Any, ...]  # each (tiles, TILE)
    y: Any
    firsts: Any  # the first observation in or after each of equal cells along the first covariate, then n
    background: Any = None  # the log prior predictive, if no learnt parameter changes it

    @classmethod
    def of(cls, model: Any, jumps: Jumps, y: NDArray[Any], x: NDArray[Any], box: NDArray[Any]) -> "Target":
        order, size = np.argsort(x[:, 0], kind="stable"), bucket(len(y), 512)
        index = order[np.minimum(np.arange(size), len(y) - 1)].reshape(-1, TILE)
        low, high = box
        firsts = np.searchsorted(x[order, 0], np.linspace(float(low[0]), float(high[0]), size + 1)[:-1])
        ends, columns = np.append(firsts, len(y)).astype(np.int32), tuple(x.T[:, index])
        kernel, marginal, component = model.parts
        return cls(kernel, marginal, component, jumps, low, high, np.int32(len(y)), columns, y[index], ends)

    @property
    def sizes(self) -> tuple[int, int]:
        """Where the kernel's parameters and the marginal's end in `State.free`."""
        first = len(self.kernel.priors())
        return first, first + len(self.marginal.priors())

    @property
    def used(self) -> Array:
        """How many tiles hold observations."""
        return (self.n + TILE - 1) // TILE

    def points(self, tile: Array) -> tuple[Array, list[Array]]:
        return row(self.y, tile), [row(x, tile) for x in self.x]

    def split(self, free: Any) -> tuple[Any, Any, Any]:
        first, second = self.sizes
        return free[:first], free[first:second], free[second:]

    def process(self, free: Any) -> Process:
        kernel, marginal, _ = self.split(free)
        return Process.of(self.kernel.at(kernel), self.marginal.at(marginal), self.jumps, self.low, self.high)

    def values(self, free: Any) -> dict[str, Any]:
        parts = zip((self.kernel, self.marginal, self.component), self.split(free), strict=True)
        return {name: value for part, own in parts for name, value in part.values(own).items()}

    def fields(self, atom: Any) -> tuple[Any, Any, Any]:
        """The place, the log jump and the component's entries, from the first axis."""
        d = len(self.x)
        return atom[:d], atom[d], atom[d + 1 :]

    def index_near(self, position: Array, later: int = 0) -> Array:
        """The first observation of the cell that holds `position`, or of a `later` cell."""
        cells = len(self.firsts) - 1
        along = (position - self.low[0]) / jnp.maximum(self.high[0] - self.low[0], 1e-300)
        cell = jnp.floor(jnp.clip(along * cells, -1, cells)).astype(jnp.int32)
        return padded.take(self.firsts, jnp.minimum(cell, cells - 1) + later)


def row(array: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def with_row(array: Array, index: Array, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


def each[T](begin: Any, end: Array, body: Callable[[Array, Array, T], T], carry: T) -> T:
    """Run `body(index, live, carry)` over a range. Chains that run in step go on until the last has ended,
    and `body` must change nothing where `live` is false."""
    return padded.loop(
        lambda turn, _: begin + turn < end,
        lambda turn, carry: body(begin + turn, begin + turn < end, carry),
        carry,
    )
