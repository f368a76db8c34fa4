"""The inverse Gaussian law of variances that best explains the returns' marginal law."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.jump import elementary

_SHAPES = 0.05, 20.0  # the bounds on shape / mean, which is 3 over the excess kurtosis


@functools.cache
def _bessel_series() -> list[float]:
    """z e^z K₁(z) / √(1 + πz / 2) as a polynomial in (1 - z) / (1 + z), highest power first, good to 2e-6."""

    def scaled(t: NDArray[Any]) -> NDArray[Any]:
        z = (1 - t) / (1 + t)
        return z * special.k1e(z) / np.sqrt(1 + np.pi * z / 2)

    chebyshev: Any = np.polynomial.chebyshev
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, 20))[::-1].tolist()


def log_marginal(y: Any, mean: Any, shape: Any) -> Any:
    """The log density of a return whose variance is inverse Gaussian, for NumPy or JAX arrays."""
    xp, ratio, squares = elementary.namespace(y, mean, shape), shape / mean, y * y / shape
    stretch = xp.sqrt(1 + squares)
    z = ratio * stretch
    t = (1 - z) / (1 + z)
    series = functools.reduce(lambda total, term: total * t + term, _bessel_series())
    height = series * xp.sqrt((1 + math.pi / 2 * z) / shape) / (math.pi * (1 + squares))
    return elementary.log(height) - ratio * squares / (1 + stretch)


def fit_centring(y: NDArray[Any]) -> tuple[float, float]:
    """Its mean and shape, by maximum likelihood: the returns are symmetric normal-inverse-Gaussian.

    Many exact zeros would draw the shape to 0 and light tails would draw it to infinity, so it is bounded.
    """
    from scipy import optimize

    if not y.any():
        raise ValueError("Every return in y is 0, which leaves no volatility to measure. Check the column.")
    scale = float(np.median(np.abs(y[y != 0])))
    # Rounding lets the search take the same path whatever the units.
    squares = np.square(y / scale).astype(np.float32).clip(max=1e30).astype(float)

    def loss(free: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        mean, ratio = np.exp(free)
        spread = ratio + squares / mean
        z = np.sqrt(ratio * spread)
        bessel = special.k1e(z)
        value = np.log(ratio * bessel / np.sqrt(mean * spread)) + ratio - z
        by_log_z = -1 - z * special.k0e(z) / bessel
        by_log_spread = (by_log_z - 1) / 2
        by_mean = -0.5 - by_log_spread * squares / mean / spread
        by_ratio = 1 + ratio + by_log_z / 2 + by_log_spread * ratio / spread
        return -value.mean(), -np.array([by_mean.mean(), by_ratio.mean()])

    bounds, options = [(-10, 70), np.log(_SHAPES)], {"ftol": 1e-14, "gtol": 1e-10}
    best = optimize.minimize(loss, [1.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    mean, ratio = np.exp(best.x)
    return float(mean * scale**2), float(mean * ratio * scale**2)
