"""The inverse Gaussian law of variances that best explains the returns' marginal law."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

_SHAPES = 0.05, 20.0  # the bounds on shape / mean, which is 3 over the excess kurtosis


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
