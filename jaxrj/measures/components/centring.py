"""The inverse Gaussian law of variances that best explains the returns' marginal law."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def fit_centring(y: NDArray[Any]) -> tuple[float, float]:
    """Its mean and shape, by matching the variance and the kurtosis."""
    mean = float(np.mean(y * y))
    if not mean:
        raise ValueError("Every return in y is 0, which leaves no volatility to measure. Check the column.")
    excess = float(np.mean((y * y / mean) ** 2)) / 3 - 1
    return mean, mean / max(excess, 0.05)
