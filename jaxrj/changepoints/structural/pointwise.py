"""The general model's log-likelihood at each point, for leave-one-out cross-validation.

A point's own noise component, autoregression and step of the wander are integrated out, given those of its
neighbours. Held fixed, they would have fitted that very point, and flatter the model.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.changepoints.structural.background import Parameters
from jaxrj.changepoints.structural.results import Paths
from jaxrj.changepoints.structural.state import SHARED


def _lagged(values: NDArray[Any], lag: int) -> NDArray[Any]:
    """Along the second axis, with zeros beyond the ends. A negative lag is a lead."""
    n = values.shape[1]
    return np.pad(values, ((0, 0), (2, 2), (0, 0)))[:, 2 - lag : 2 - lag + n]


def _given_neighbours(
    innovations: NDArray[Any], precisions: NDArray[Any], *lags: Any
) -> tuple[NDArray[Any], NDArray[Any]]:
    """For a path whose innovations are these, how far each value lies from its conditional mean, and its
    conditional variance."""
    score, information = precisions * innovations, precisions
    for lag, coefficient in enumerate(lags, 1):
        score = score - _lagged(coefficient * precisions * innovations, -lag)
        information = information + _lagged(coefficient**2 * precisions, -lag)
    return score / information, 1 / information


def _own_paths(paths: Paths) -> tuple[Any, Any]:
    """`_given_neighbours`, summed over the autoregression and the wander."""
    design, states, found = paths.design, paths.states, [(0.0, 0.0)]
    if not (design.family.autocorrelated or design.family.wander):
        return found[0]
    n, t = design.n, np.arange(design.n)[:, None]
    low, high = (bound[0, :SHARED, None, None, :, 0] for bound in design.term_priors[-2:])
    values = Parameters._make(
        [*low + (high - low) * special.expit(states.free.swapaxes(0, 1))[:, :, None], 0, 0]
    )
    if design.family.autocorrelated:  # the first two points are from its stationary law
        memory, (first, second) = states.memory[:, :n], values.partials
        precisions = np.exp(-2 * values.log_innovation) * (1 - second**2 * (t < 2)) * (1 - first**2 * (t < 1))
        lags = first * (1 - second * (t > 1)), second * (t > 1)
        innovations = memory - lags[0] * _lagged(memory, 1) - lags[1] * _lagged(memory, 2)
        found.append(_given_neighbours(innovations, precisions, *lags))
    if design.family.wander:
        usual, level = np.exp(2 * values.log_wander), states.level[:, :n]
        shocked = np.minimum(
            usual * np.exp(values.growth * states.shocks[:, :n]), design.shock_variance[:, 0]
        )
        variances = np.where(
            t > 0, np.maximum(shocked, usual) * design.elapsed[:, None], design.level_variances[0][:, 0]
        )
        steps = level - _lagged(level, 1) - states.jumps[:, :n] * (t > 0)
        found.append(_given_neighbours(steps, 1 / variances.clip(1e-100), 1.0))
    return sum(offset for offset, _ in found), sum(variance for _, variance in found)


def _log_between(lower: NDArray[Any], upper: NDArray[Any]) -> NDArray[Any]:
    """Of a standard normal, accurate in both tails and for narrow intervals."""
    middle, width = -np.abs(lower + upper) / 2, upper - lower
    near, far = special.log_ndtr(middle + width / 2), special.log_ndtr(middle - width / 2)
    with np.errstate(divide="ignore"):
        narrow = np.log(width / np.sqrt(2 * np.pi)) - middle**2 / 2
        return np.where(width < 1e-4, narrow, near + np.log(-np.expm1(far - near)))


def log_likelihood(paths: Paths, lower: NDArray[Any], upper: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """`(draws, n, columns)`, as a density in the units of `y`, with NaN in its gaps. `lower` and `upper`
    are the ends of the intervals that the values stand for."""
    design, states, seen = paths.design, paths.states, paths.weight > 0
    offset, variance = _own_paths(paths)
    mean = paths.fitted - states.statistics[:, :1] + states.memory[:, : design.n] + paths.common - offset
    rounded, total = (upper > lower).any(axis=0), np.full(mean.shape, -np.inf)
    for weight, shift, sd in zip(*(part.swapaxes(0, 1)[:, :, None] for part in states.mixture), strict=True):
        spread = np.sqrt((sd * paths.scale) ** 2 / np.where(seen, paths.weight, 1.0) + variance)
        start = (lower - mean - shift) / spread
        own = -0.5 * start**2 - np.log(np.sqrt(2 * np.pi) * spread)
        own[..., rounded] = _log_between(
            start[..., rounded], (start + (upper - lower) / spread)[..., rounded]
        )
        total = np.logaddexp(total, own + np.log(weight + 1e-300))
    columns = y.shape[1]
    for j, response in enumerate(design.family.responses):
        total[:, seen[:, j], j] += response.log_jacobian(y[seen[:, j], j])
    total = np.where(seen, total, 0.0)
    total[..., design.with_zeros] += total[..., columns:]
    return np.where(np.isnan(y), np.nan, total[..., :columns])
