"""The law of a new observation, for a fit and for a filter: its density, cdf, moments and quantiles.

It mixes normal atoms with the component's prior predictive, which stands for atoms that have no value yet.
"""

import abc
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.jump import compiled
from jaxrj.jump.runtime import double_precision
from jaxrj.measures.components.base import LOG_TWO_PI, Component, Vector
from jaxrj.priors.arrays import namespace, special_functions

# What is asked of a law at y: its log density, its cdf, or its first two moments about y.
type Kind = Literal["density", "cdf", "moments"]
type Blocks = Iterator[tuple[NDArray[Any], list[NDArray[Any]]]]


def atom_terms(kind: Kind, mean: Any, log_variance: Any, y: Any) -> list[Any]:
    """Of a normal atom, in NumPy or in JAX."""
    excess, exp = mean - y, namespace(log_variance).exp
    if kind == "density":
        return [-0.5 * (LOG_TWO_PI + log_variance) - excess * excess * (0.5 * exp(-log_variance))]
    if kind == "cdf":
        return [0.5 * special_functions(excess).erfc(excess * (exp(-log_variance / 2) / math.sqrt(2)))]
    return [excess, excess * excess + exp(log_variance)]


@compiled.jit
def _log_prior_predictive(component: Component, y: Any, x: Vector) -> Any:
    return component.log_prior_predictive(y, x)


def prior_terms(kind: Kind, component: Component, y: Any, x: Vector) -> list[Any]:
    """Of a new atom, on the host. The density is compiled for each shape."""
    if kind == "density":
        with double_precision():
            return [np.asarray(_log_prior_predictive(component, y, x))]
    if kind == "cdf":
        return [component.prior_cdf(y, x)]
    mean, variance = component.prior_moments(x)
    return [mean - y, (mean - y) ** 2 + variance]


def sd_of(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """From moments about any point."""
    return np.sqrt(np.maximum(second - first * first, 0.0))


class Predictive(abc.ABC):
    """A weighted mean of laws. Its methods take checked pairs: y is `(points,)` and x is `(points, d)`."""

    weights: NDArray[Any]  # (laws,), positive and summing to 1

    @abc.abstractmethod
    def blocks(self, kind: Kind, y: NDArray[Any], x: NDArray[Any]) -> Blocks:
        """A few points at a time: their indices, and each term as `(laws, points)`."""

    def reduced(
        self, kind: Kind, reduce: Callable[..., NDArray[Any]], y: NDArray[Any], x: NDArray[Any]
    ) -> NDArray[Any]:
        """`reduce(*terms)` of each block, joined along a last axis of points."""
        if not len(y):
            return reduce(*np.empty((2 if kind == "moments" else 1, len(self.weights), 0)))
        indices, values = zip(*((i, reduce(*terms)) for i, terms in self.blocks(kind, y, x)), strict=True)
        return np.concatenate(values, axis=-1)[..., np.argsort(np.concatenate(indices))]

    def log_density(self, y: NDArray[Any], x: NDArray[Any]) -> NDArray[Any]:
        average = functools.partial(special.logsumexp, axis=0, b=self.weights[:, None])
        return self.reduced("density", average, y, x)

    def cdf(self, y: NDArray[Any], x: NDArray[Any]) -> NDArray[Any]:
        return self.reduced("cdf", self.weights.dot, y, x).clip(0, 1)

    def mean(self, x: NDArray[Any]) -> NDArray[Any]:
        return self.reduced("moments", lambda first, _: self.weights @ first, np.zeros(len(x)), x)

    def sd(self, centre: NDArray[Any], x: NDArray[Any]) -> NDArray[Any]:
        """`centre` is near the mean, so that little is lost to rounding."""
        return self.reduced("moments", lambda *terms: sd_of(*map(self.weights.dot, terms)), centre, x)

    def quantile(
        self, q: NDArray[Any], x: NDArray[Any], start: NDArray[Any], scale: float, tolerance: float
    ) -> NDArray[Any]:
        """Newton's method inside a bracket, until the tail's probability is right to a relative `tolerance`
        or to rounding. The first step is no longer than `scale`."""
        y, low, high = start.copy(), np.full(len(q), -np.inf), np.full(len(q), np.inf)
        at, allowed = np.arange(len(q)), np.maximum(tolerance * np.minimum(q, 1 - q), 2e-15 * q)
        for turn in range(200):
            error, finest = self.cdf(y[at], x[at]) - q[at], np.spacing(np.abs(y) + scale)
            low[at], high[at] = np.where(error < 0, y[at], low[at]), np.where(error < 0, high[at], y[at])
            is_open = (np.abs(error) > allowed[at]) & (high[at] - low[at] > 4 * finest[at])
            at, error = at[is_open], error[is_open]
            if not len(at):
                break
            slope = np.maximum(np.exp(self.log_density(y[at], x[at])), 1e-300)
            length = np.maximum(np.minimum(np.abs(error) / slope, scale * 2.0**turn), finest[at])
            step = y[at] - np.sign(error) * length
            with np.errstate(invalid="ignore"):
                y[at] = np.where((step > low[at]) & (step < high[at]), step, (low[at] + high[at]) / 2)
        return y
