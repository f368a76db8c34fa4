"""The law of a future observation, on the host: a mixture of atoms and the prior predictive."""

import math
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy import special

from jaxrj.jump import compiled
from jaxrj.jump.runtime import double_precision
from jaxrj.measures.components import Component
from jaxrj.measures.filtering.arrivals import retained
from jaxrj.measures.filtering.cloud import Cloud, Outcome
from jaxrj.measures.model import DensityRegression

_BLOCK = 16  # values of y that are computed on together


@compiled.jit
def _log_fresh(component: Component, y: Array, x: Array) -> Array:
    return component.log_prior_predictive(y[:, None], [x])


def one_step_moments(component: Component, outcome: Outcome, x: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Of each observation given those before it. `component` has its parameters' estimates at each time."""
    prior_mean, prior_variance = component.prior_moments([x])
    origin, fresh = getattr(component, "origin", 0.0), np.maximum(outcome.fresh, 1e-300)
    first = outcome.first + fresh * (prior_mean - origin)
    second = outcome.second + fresh * ((prior_mean - origin) ** 2 + prior_variance)
    return {"predictive_mean": origin + first, "predictive_sd": np.sqrt(np.maximum(second - first**2, 0))}


class Forecast:
    """At one x. `model` is fixed at each particle's parameters."""

    def __init__(self, model: DensityRegression, cloud: Cloud, x: float, gap: float) -> None:
        self.component, self.x = model.component, x
        weights = np.exp(cloud.log_weight)
        kept = retained(model.marginal, cloud.log_total, model.kernel.rates(1)[0] * gap)
        held = np.where(cloud.statistics[0] > 0, cloud.shares, 0.0) * kept
        means = self.component.location(cloud.atoms, [x]) + np.zeros(held.shape)
        # Resampling leaves many copies of each atom.
        atoms, index = np.unique((means + 1j * cloud.atoms[-1])[held > 0], return_inverse=True)
        self.means, self.inverse_sds = atoms.real, atoms.imag
        self.weights = np.bincount(index, (held * weights)[held > 0], len(atoms))
        fresh = weights * np.maximum(1 - held.sum(axis=0), cloud.dust * kept)
        self.fresh = fresh if any(map(np.ndim, jax.tree.leaves(self.component))) else fresh.sum(keepdims=True)

    def _standardised(self, y: NDArray[Any]) -> NDArray[Any]:
        return (y[:, None] - self.means) * self.inverse_sds

    def log_density(self, y: NDArray[Any]) -> NDArray[Any]:
        found, heights = [], np.append(self.weights * self.inverse_sds / math.sqrt(2 * math.pi), self.fresh)
        for block in np.resize(y, (math.ceil(len(y) / _BLOCK), _BLOCK)):
            with double_precision():
                fresh = np.asarray(_log_fresh(self.component, block, self.x))
            terms = np.hstack([-0.5 * self._standardised(block) ** 2, fresh])
            found.append(special.logsumexp(terms, axis=1, b=heights))
        return np.concatenate(found)[: len(y)]

    def cdf(self, y: NDArray[Any]) -> NDArray[Any]:
        found = [
            special.ndtr(self._standardised(block)) @ self.weights
            + self.component.prior_cdf(block[:, None], [self.x]) @ self.fresh
            for block in np.array_split(y, math.ceil(len(y) / _BLOCK))
        ]
        return np.clip(np.concatenate(found), 0, 1)

    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""
        prior_mean, prior_variance = self.component.prior_moments([self.x])
        mean = self.weights @ self.means + (self.fresh * prior_mean).sum()
        held = self.weights @ ((self.means - mean) ** 2 + self.inverse_sds**-2)
        fresh = self.fresh * np.where(self.fresh > 0, (prior_mean - mean) ** 2 + prior_variance, 0.0)
        return float(mean), math.sqrt(held + fresh.sum())

    def quantile(self, levels: NDArray[Any]) -> NDArray[Any]:
        from scipy import optimize

        centre, sd = self.moments()
        scale = min(sd, 1 / np.median(self.inverse_sds) if len(self.means) else 1.0)

        def excess(z: float, level: float) -> float:  # the sinh spans any tail in a few steps
            return float(self.cdf(np.array([centre + scale * math.sinh(z)]))[0] - level)

        inside = np.clip(levels, *self.cdf(centre + scale * np.sinh([-60.0, 60.0])) + np.array([0, -1e-15]))
        return centre + scale * np.sinh([optimize.brentq(excess, -60, 60, (q,), xtol=1e-10) for q in inside])
