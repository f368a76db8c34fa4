"""Normal atoms with a conjugate prior."""

import math
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy import special

from jaxrj import priors
from jaxrj.jump import elementary
from jaxrj.jump.stream import Stream
from jaxrj.measures.components.base import LOG_TWO_PI, Component, Vector
from jaxrj.measures.components.variances import draw_log_variance
from jaxrj.priors.continuous import parameter
from jaxrj.priors.settings import choice, replace, settings, static


@settings
class _InverseGamma(priors.Gamma):
    """The law of one over a Gamma variable."""

    def constrain(self, free: Any) -> Any:
        return 1 / priors.Gamma.constrain(self, free)

    def unconstrain(self, value: Any) -> Any:
        return priors.Gamma.unconstrain(self, 1 / value)

    def quantile(self, p: Any) -> Any:
        return 1 / priors.Gamma.quantile(self, 1 - p)


@settings
class Normal(Component):
    """y ~ N(μ, s²), with s² ~ InverseGamma(shape, scale) and μ | s² ~ N(mean, s² / precision).

    With `shared_variance` all atoms have one s², which is drawn as "variance". Giving `variance`, as a number
    or a prior, shares it too. `origin` is any number near the data: sums of squares are taken about it.
    """

    mean: Any = None
    precision: Any = None
    shape: Any = None
    scale: Any = None
    shared_variance: bool = static(default=False)
    variance: Any = None
    origin: Any = None

    def __post_init__(self) -> None:
        choice("shared_variance", self.shared_variance, (True, False))
        for name in ("precision", "shape", "scale", "variance"):
            vars(self)[name] = parameter(name, vars(self)[name], 0)
        vars(self).update(
            mean=parameter("mean", self.mean),
            shared_variance=self.shared_variance or self.variance is not None,
        )
        if self.shared_variance and {"shape", "scale"} & self.learnt().keys():
            raise ValueError("One shared variance can't teach shape and scale. Give them as numbers.")

    def with_defaults(self, dimensions: int, y: NDArray[Any] | None, x: NDArray[Any] | None) -> Self:
        if y is None:
            centre, spread = self.mean if isinstance(self.mean, float) else 0.0, 1.0
            defaults = {"precision": priors.Gamma(4, 16), "shape": priors.Uniform(2, 6)}
            defaults["scale"] = priors.Gamma(4, 4)
        else:
            centre, spread = float(y.mean()), float(y.std()) or abs(float(y[0])) or 1.0
            defaults = {"precision": priors.LogUniform(1e-4, 2), "shape": priors.LogUniform(1.1, 8)}
            defaults["scale"] = priors.LogUniform(_finest(y, spread) ** 2, 4 * spread**2)
        settled = self
        if self.shared_variance:
            settled = self.filled(shape=1.5, scale=spread**2 * (1 if y is None else 0.01))
            settled = settled.filled(variance=_InverseGamma(settled.shape, settled.scale))
        return replace(settled, origin=centre).filled(mean=priors.Normal(centre, spread), **defaults)

    def guess(self, y: NDArray[Any]) -> dict[str, Any]:
        noise = float(y.var()) / 10
        return {"precision": 0.1, "shape": 2.0, "scale": noise, "variance": noise}

    def broad_atom(self, y: NDArray[Any], dimensions: int) -> NDArray[Any]:
        variance = self.variance if self.shared_variance else float(y.var()) or self.scale
        return np.array([y.mean(), *[0.0] * (len(self.precisions()) - 1), np.log(variance)])

    def regressors(self, x: Vector) -> list[Any]:
        """Those besides the constant."""
        return []

    def precisions(self) -> list[Any]:
        return [self.precision]

    def location(self, atom: Vector, x: Vector) -> Any:
        return sum((atom[i + 1] * z for i, z in enumerate(self.regressors(x))), atom[0])

    def statistics(self, y: Any, x: Vector) -> list[Any]:
        terms = [1.0 + 0 * y, *self.regressors(x), y - self.origin]
        return [terms[row] * terms[column] for row in range(len(terms)) for column in range(row + 1)]

    def _eliminate(self, statistics: Vector) -> tuple[list[list[Any]], list[Any]]:
        """L and D of L D Lᵀ, the matrix of cross products of regressors and y with the prior added. The last
        entry of D is the residual sum of squares."""
        precisions, entries = self.precisions(), iter(range(len(statistics)))
        size, shift = len(precisions) + 1, self.mean - self.origin
        matrix = [[statistics[next(entries)] for _ in range(row + 1)] for row in range(size)]
        for row, precision in enumerate(precisions):
            matrix[row][row] = matrix[row][row] + precision
        matrix[-1][0] = matrix[-1][0] + self.precision * shift
        matrix[-1][-1] = matrix[-1][-1] + self.precision * shift * shift
        diagonal: list[Any] = []
        for row in range(size):
            for column in range(row + 1):
                rest = matrix[row][column] - sum(
                    matrix[row][i] * matrix[column][i] * diagonal[i] for i in range(column)
                )
                matrix[row][column] = rest / diagonal[column] if column < row else rest
            diagonal.append(jnp.maximum(matrix[row][row], [*precisions, 0.0][row]))
        return matrix, diagonal

    def log_evidence(self, statistics: Vector) -> Array:
        half, (*pivots, squares) = statistics[0] / 2, self._eliminate(statistics)[1]
        shrinkage = math.prod(prior / pivot for prior, pivot in zip(self.precisions(), pivots, strict=True))
        common = 0.5 * jnp.log(shrinkage) - half * LOG_TWO_PI
        if self.shared_variance:
            return common - half * jnp.log(self.variance) - squares / (2 * self.variance)
        gammas = _gamma_ratio(self.shape, half)
        fit = (self.shape + half) * jnp.log(1 + squares / (2 * self.scale))
        return common + gammas - half * jnp.log(self.scale) - fit

    def draw(self, stream: Stream, statistics: Vector) -> Array:
        lower, (*pivots, squares) = self._eliminate(statistics)
        if self.shared_variance:
            log_variance = jnp.log(self.variance)
        else:
            shape = self.shape + statistics[0] / 2
            log_variance = draw_log_variance(stream, -shape, 0.0, 2 * self.scale + squares)
        size, sd = len(pivots), jnp.exp(log_variance / 2)
        coefficients: dict[int, Array] = {}
        for row in reversed(range(size)):
            noise = jnp.sqrt(-2 * jnp.log(stream.uniform()) / pivots[row]) * jnp.cos(
                math.pi * stream.uniform()
            )
            known = sum(lower[later][row] * value for later, value in coefficients.items())
            coefficients[row] = lower[-1][row] + sd * noise - known
        slopes = [coefficients[row] for row in range(1, size)]
        return jnp.stack([coefficients[0] + self.origin, *slopes, log_variance])

    def log_base(self, atom: Vector) -> Array:
        precisions = self.precisions()
        squares = sum(p * (atom[i] - (0 if i else self.mean)) ** 2 for i, p in enumerate(precisions))
        spread = jnp.log(math.prod(precisions)) - len(precisions) * atom[-1] - squares * jnp.exp(-atom[-1])
        if self.shared_variance:
            return spread / 2
        return spread / 2 + self.shape * (jnp.log(self.scale) - atom[-1]) - self.scale * jnp.exp(-atom[-1])

    def nudge(self, atom: Array, noise: Array) -> Array:
        step = noise[-1] * (0.0 if self.shared_variance else math.sqrt(2))
        # The variance halfway through the step is the same from both ends.
        return atom + jnp.append(noise[:-1] * jnp.exp((atom[-1] + step / 2) / 2), step)

    def _inflation(self, x: Vector) -> Any:
        """The variance of y for a new atom, over the atom's own."""
        return 1 + sum(z * z / p for z, p in zip([1.0, *self.regressors(x)], self.precisions(), strict=True))

    def log_prior_predictive(self, y: Any, x: Vector) -> Array:
        inflation, squares = self._inflation(x), (y - self.mean) ** 2
        if self.shared_variance:
            total = self.variance * inflation
            return -0.5 * (LOG_TWO_PI + elementary.log(total) + squares / total)
        total, shape = 2 * self.scale * inflation, self.shape
        gammas = _gamma_ratio(shape, 0.5)
        return (
            gammas
            - 0.5 * elementary.log(math.pi * total)
            - (shape + 0.5) * elementary.log(1 + squares / total)
        )

    def prior_cdf(self, y: Any, x: Vector) -> NDArray[Any]:
        if self.shared_variance:
            return special.ndtr((y - self.mean) / np.sqrt(self.variance * self._inflation(x)))
        width = np.sqrt(self.scale / self.shape * self._inflation(x))
        return special.stdtr(2 * self.shape, (y - self.mean) / width)

    def prior_moments(self, x: Vector) -> tuple[Any, Any]:
        with np.errstate(divide="ignore"):
            own = self.variance if self.shared_variance else self.scale / np.maximum(self.shape - 1, 0.0)
        return self.mean, own * self._inflation(x)


def _gamma_ratio(shape: Any, more: Any) -> Array:
    """log Γ(shape + more) - log Γ(shape)."""
    shape = jnp.asarray(shape, float)
    return elementary.log_gamma(shape + more) - elementary.log_gamma(shape)


def _finest(y: NDArray[Any], spread: float) -> float:
    """The least noise that the default prior expects. Rounded data can't show less than their rounding, and
    an atom allowed to would collapse onto tied values."""
    distinct = np.unique(y)
    rounding = float(np.median(np.diff(distinct))) if 1 < len(distinct) < len(y) else 0.0
    bulk = float(np.subtract(*np.quantile(y, [0.75, 0.25]))) or spread
    return min(max(1e-3 * min(bulk, spread), rounding / 2), spread)
