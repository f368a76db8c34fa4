"""Returns of mean zero whose variances are the atoms."""

from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy import special

from jaxrj.jump.stream import Stream
from jaxrj.measures.components import variances
from jaxrj.measures.components.base import LOG_TWO_PI, Component, Vector
from jaxrj.measures.components.centring import fit_centring, log_marginal
from jaxrj.priors.continuous import parameter
from jaxrj.priors.settings import settings


@settings
class Volatility(Component):
    """y ~ N(0, σ²), with σ² inverse Gaussian of this `mean` and `shape`; its variance is mean³ / shape.

    Those left out are fitted to the returns' marginal law, which is normal-inverse-Gaussian.
    """

    mean: Any = None
    shape: Any = None
    diffuse: ClassVar[bool] = False

    def __post_init__(self) -> None:
        vars(self).update(mean=parameter("mean", self.mean, 0), shape=parameter("shape", self.shape, 0))

    def with_defaults(self, dimensions: int, y: NDArray[Any] | None, x: NDArray[Any] | None) -> Self:
        given = self.mean is not None and self.shape is not None
        mean, shape = (1.0, 1.0) if y is None or given else fit_centring(y)
        return self.filled(mean=mean, shape=shape)

    def broad_atom(self, y: NDArray[Any], dimensions: int) -> NDArray[Any]:
        return np.log([float(np.mean(y * y)) or self.mean])

    def location(self, atom: Vector, x: Vector) -> Any:
        return 0.0

    def statistics(self, y: Any, x: Vector) -> list[Any]:
        return [1.0 + 0 * y, y * y]

    def _posterior(self, statistics: Vector) -> tuple[Any, Any, Any]:
        return -0.5 - statistics[0] / 2, self.shape / self.mean / self.mean, self.shape + statistics[1]

    def log_evidence(self, statistics: Vector) -> Array:
        prior = 0.5 * (LOG_TWO_PI - jnp.log(self.shape)) - self.shape / self.mean
        return variances.log_normaliser(*self._posterior(statistics)) - prior - statistics[0] / 2 * LOG_TWO_PI

    def log_prior_predictive(self, y: Any, x: Vector) -> Array:
        return log_marginal(y, self.mean, self.shape)

    def draw(self, stream: Stream, statistics: Vector) -> Array:
        return variances.draw_log_variance(stream, *self._posterior(statistics))[None]

    def log_base(self, atom: Vector) -> Array:
        p, a, b = self._posterior([0.0, 0.0])
        return p * atom[0] - (a * jnp.exp(atom[0]) + b * jnp.exp(-atom[0])) / 2

    def nudge(self, atom: Array, noise: Array) -> Array:
        return atom + 2 * noise

    def prior_cdf(self, y: Any, x: Vector) -> NDArray[Any]:
        nodes, weights, _ = variances.quadrature(*self._posterior([0.0, 0.0]))
        below = special.ndtr(np.asarray(y)[..., None] * np.exp(-nodes / 2))
        return (below * weights).sum(axis=-1) / weights.sum(axis=-1)

    def prior_moments(self, x: Vector) -> tuple[Any, Any]:
        return 0.0, self.mean
