"""`DensityRegression`, the model that users write down."""

from typing import Any

import numpy as np

from jaxrj.measures.description import DensityDescription, covariates
from jaxrj.measures.sampler.problem import DensityProblem
from jaxrj.measures.simulate import simulate_measures
from jaxrj.priors.settings import settings
from jaxrj.run import inputs
from jaxrj.run.simulation import Truth


@settings
class DensityRegression(DensityDescription):
    """A mixture for y whose weights change with x: y ~ f(ψ), ψ ~ G_x, G_x ∝ Σ K(x, τ_j) J_j δ(θ_j).

    Args:
        kernel: K. The default is `Gaussian` for one or two covariates and `Box` for three, or
            `OrnsteinUhlenbeck` for a series of `Volatility` components.
        marginal: the law of G_x at any one x. The default is `Dirichlet`.
        component: f, and the prior on θ. The default is `Linear`.
    """

    def bind(self, y: Any, x: Any = None, data: Any = None) -> DensityProblem:
        settled, observed = self.check(y, x, data)
        seen, points = inputs.observed(observed["y"]), covariates(observed["x"])
        box = np.stack([points.min(axis=0), points.max(axis=0)])
        return DensityProblem(settled, observed["y"][seen], points[seen], box, observed)

    def simulate_many(
        self, rng: np.random.Generator, x: Any, count: int, given: dict[str, Any], data: Any
    ) -> Truth:
        return simulate_measures(self, rng, x, count, given, data)
