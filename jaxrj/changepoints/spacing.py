"""The prior on where k changes fall among n points, with no segment shorter than `min_length`.

"uniform" weighs every allowed configuration alike. "spread" weighs one by the product of its segments'
lengths, the discrete form of Green's even order statistics, which makes slivers rare.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special


def _log_choose(n: Any, k: Any) -> Any:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)


def log_lengths(spacing: str, longest: int, min_length: int) -> NDArray[Any]:
    """The log weight of a segment of each length from 0 to `longest`."""
    weights = np.log(np.arange(longest + 1).clip(1)) if spacing == "spread" else np.zeros(longest + 1)
    weights[:min_length] = -np.inf
    return weights


def _spread_terms(n: int, segments: int, min_length: int) -> NDArray[Any]:
    """Each length is (min_length - 1) + e with e ≥ 1. Multiplying out the product of the lengths, term j
    gathers the products that take e from j segments and the constant from the rest."""
    j = np.arange(segments + 1)
    spare = n - segments * min_length
    ways = _log_choose(segments, j) + special.xlogy(segments - j, min_length - 1)
    return ways + _log_choose(spare + segments + j - 1, segments + j - 1)


def log_normaliser(spacing: str, n: int, k: NDArray[Any], min_length: int) -> NDArray[Any]:
    """The log of the total weight of the configurations, for each feasible k."""
    if spacing == "uniform":
        return _log_choose(n - (k + 1) * (min_length - 1) - 1, k)
    if min_length == 1:
        return _log_choose(n + k, 2 * k + 1)
    return np.array([np.logaddexp.reduce(_spread_terms(n, changes + 1, min_length)) for changes in k])


def draw_locations(rng: np.random.Generator, spacing: str, n: int, k: int, min_length: int) -> NDArray[Any]:
    """A segment weighted by its length is two unweighted parts, so both priors come from one uniform cut of
    the spare points into parts."""
    segments, spare = k + 1, n - (k + 1) * min_length
    parts = np.ones(segments, int)
    if spacing == "spread":
        weighted = rng.choice(segments + 1, p=special.softmax(_spread_terms(n, segments, min_length)))
        parts[rng.choice(segments, weighted, replace=False)] = 2
    bars = np.sort(rng.choice(spare + parts.sum() - 1, parts.sum() - 1, replace=False))
    last = np.cumsum(parts)[:-1] - 1
    return bars[last] - last + min_length * np.arange(1, segments)
