"""Whether residuals look like the independent standard normal scores that a fitting family leaves.

A fault must be both beyond chance and large enough to matter, since a long series shows up every trifle.
"""

import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

_SURE = 4.0  # standard errors
_AMPLE = 0.25  # residuals with less than this share of the variance allowed can't cause false changes
_LAGS = 60


def dither(y: NDArray[Any]) -> NDArray[Any]:
    """Uniform numbers for breaking ties: the same for a series in any units, and unrelated between series."""
    return np.random.default_rng(zlib.crc32(np.packbits(y[1:] > y[:-1]).tobytes())).random(len(y))


def scores_between(below: NDArray[Any], through: NDArray[Any]) -> NDArray[Any]:
    """Normal scores of discrete values, from P(Y < y) and P(Y ≤ y), with ties broken at random."""
    return normal_scores(below + dither(through) * (through - below))


def normal_scores(probability: NDArray[Any]) -> NDArray[Any]:
    return special.ndtri(np.clip(probability, 1e-15, 1 - 1e-15))


def correlations(scores: NDArray[Any]) -> NDArray[Any]:
    """The autocorrelations from lag 1 up, in at most the first 16,384 scores."""
    scores = scores[:16384] - scores[:16384].mean()
    products = [scores[lag:] @ scores[:-lag] for lag in range(1, min(_LAGS, len(scores) // 3) + 1)]
    return np.array(products, float) / max(scores @ scores, 1e-300)


def faults(scores: NDArray[Any], edges: NDArray[Any]) -> dict[str, str]:
    """What is wrong, in words, by kind."""
    lengths, found = np.diff(edges), {}
    if (slivers := np.count_nonzero(lengths <= 2)) >= max(2, len(lengths) / 5):
        found["slivers"] = f"{slivers:,} segments hold only one or two points, which may be outliers"
    scores, lengths = scores[np.repeat(lengths > 2, lengths)], lengths[lengths > 2]
    n = len(scores)
    if n < 12 or not (variance := float(np.mean(scores**2))) > _AMPLE:
        return found
    error = _SURE / math.sqrt(n)
    if variance > 1 + max(0.3, error * math.sqrt(2)):
        found["spread"] = f"the noise has {variance:.2g} times the variance that it allows"
    unit = scores / math.sqrt(variance)
    squares = unit * unit
    if squares @ squares / n - 3 > max(1.5, 2 * error * math.sqrt(24)):
        found["tails"] = "the noise has outliers or heavier tails than it allows"
    elif abs(squares @ unit / n) > max(0.5, error * math.sqrt(6)):
        found["skew"] = "the noise is skewed in a way that it doesn't allow"
    lagged = correlations(unit)
    if lagged[0] > max(0.2, error):
        found["correlation"] = f"neighbouring residuals are correlated ({lagged[0]:.2f})"
    elif lagged.max() > max(0.3, 1.2 * error):
        found["cycle"] = f"the residuals repeat every {lagged.argmax() + 1} points"
    own = np.add.reduceat(squares, np.cumsum(lengths) - lengths) / lengths
    unequal = -float(lengths @ np.log(own.clip(1e-12)))  # twice the log likelihood ratio of own variances
    if unequal > max(0.1 * n, 3 * len(lengths) + _SURE**2):
        found["variance"] = "the noise differs in size between segments"
    elif correlations(np.abs(unit))[:5].mean() > max(0.15, error / 2):
        found["volatility"] = "the size of the noise comes in bursts"
    return found
