"""Series drawn from the general model's prior."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.families.response import BOOLEAN
from jaxrj.changepoints.structural.design import Design
from jaxrj.changepoints.structural.noise import SHAPE
from jaxrj.changepoints.structural.results import Units, by_column
from jaxrj.run.record import Arrays


def _marks(rng: np.random.Generator, design: Design, count: int) -> NDArray[Any]:
    """`(count, 2 + terms, columns)`: what each change touches, which is never nothing."""
    marks = np.zeros((count, *design.odds.shape), bool)
    for own, reach in zip(marks, rng.choice(design.reach, count), strict=True):
        while not own.any():
            own[:] = rng.random(own.shape) * (1 + reach * design.odds) < reach * design.odds
    return marks


def _mixture(rng: np.random.Generator, design: Design) -> tuple[NDArray[Any], ...]:
    concentration, mean_sd, shape, scale, floor, _ = (part[..., 0] for part in design.noise_prior)
    weights, sds = rng.standard_gamma(concentration), np.zeros(shape.shape)
    while (low := sds <= floor).any():
        sds = np.where(low, np.sqrt(scale / rng.standard_gamma(shape)), sds)
    return weights / weights.sum(axis=0), rng.normal(0, mean_sd), sds


def _median(weights: NDArray[Any], means: NDArray[Any], sds: NDArray[Any]) -> NDArray[Any]:
    from scipy import special

    low, high = means.min(axis=0), means.max(axis=0)
    for _ in range(40):
        below = np.sum(weights * special.ndtr(((low + high) / 2 - means) / sds), axis=0) < 0.5
        low, high = np.where(below, (low + high) / 2, low), np.where(below, high, (low + high) / 2)
    return low


def _autoregression(rng: np.random.Generator, n: int, sd: float, first: float, second: float) -> NDArray[Any]:
    """Stationary, with these partial autocorrelations."""
    from scipy import signal

    noise, lags = sd * rng.standard_normal(max(n, 2)), [1, -first * (1 - second), -second]
    noise[:2] /= np.sqrt((1 - second**2) * np.array([1 - first**2, 1]))
    noise[1] += first * second * noise[0]
    return signal.lfilter([1], lags, noise)[:n]


def draw(rng: np.random.Generator, design: Design, locations: NDArray[Any], data: Arrays) -> tuple[NDArray[Any], NDArray[Any], Arrays]:
    """y and its signal, `(n, columns)`, and the parameters, given where the changes are."""
    n, columns, priors, family = design.n, len(design.responses), design.term_priors, design.family
    values = rng.uniform(priors.low[..., 0], priors.high[..., 0])
    marks = np.zeros((n, *design.odds.shape), bool)
    marks[locations] = _marks(rng, design, len(locations))
    elapsed, first = design.elapsed[:, None], np.arange(n)[:, None] == 0

    def walk(first_variance: Any, sd: Any, jump_variances: Any) -> NDArray[Any]:
        variances = first * first_variance + elapsed * sd**2 + jump_variances
        return np.cumsum(rng.normal(0, np.sqrt(variances)), axis=0)

    start, small, large = design.level_variances[..., 0]
    level = walk(start, np.exp(values[0, 3]), marks[:, 0] * np.where(rng.random((n, columns)) < 0.5, small, large))
    paths = [
        term.mean + walk(np.exp(2 * own[5]), np.exp(own[4]), marks[:, 2 + j] * priors.jump_variance[j, :, 0])
        for j, (term, own) in enumerate(zip(design.terms, values, strict=True))
    ]
    level += np.cumsum(elapsed * np.roll(paths[0], 1, axis=0), axis=0)
    fitted = level + sum(t.regressor[:, None] * path for t, path in zip(design.terms, paths, strict=True) if t.regressor is not None)
    for block in design.blocks:
        chosen = rng.integers(len(block.variances), size=(block.values.shape[1] // 2, columns)).repeat(2, axis=0)
        coefficients = rng.normal(0, np.sqrt(np.take_along_axis(block.variances, chosen, axis=0)))
        fitted = fitted + block.values @ coefficients * (paths[block.owner] if block.owner else 1.0)

    weights, means, sds = mixture = _mixture(rng, design)
    labels = (rng.random((n, 1, columns)) > weights.cumsum(axis=0)[:-1]).sum(axis=1)
    precision = np.take_along_axis(rng.gamma(SHAPE, 1 / SHAPE, (n, columns)), marks[:, 1].cumsum(axis=0), axis=0)
    precision = np.where(design.noise_prior.odds[:, 0] > 0, precision, 1.0)
    precision *= np.stack([response.weights(data) * np.ones(n) for response in design.responses], axis=1)
    noise = rng.normal(np.take_along_axis(means, labels, 0), np.take_along_axis(sds, labels, 0) / np.sqrt(precision))
    noise += sum(path * rng.standard_normal((n, 1)) for path in paths[1 : 1 + family.factors])
    if family.autocorrelated:
        noise += np.stack([_autoregression(rng, n, np.exp(sd), *rest) for sd, *rest in values[0, :3].T], axis=1)

    z, units = fitted + noise, Units(design, data)
    y = by_column(units.responses, lambda response, own: response.observe(own, data), z)
    y[:, design.with_zeros] *= BOOLEAN.observe(z[:, len(units.responses) :], {})
    level += (centre := _median(*mixture))
    signs = np.sign(noise - centre)
    parameters = {
        "noise": 1.8874 * np.exp(np.log(np.abs(noise - centre) + 1e-9).mean(axis=0)) * [r.noise for r in design.responses],
        "correlation": np.sin(np.pi / 2 * np.sum(signs[1:] * signs[:-1], axis=0) / n),
        "wander": np.exp(values[0, 3]) * [r.noise for r in design.responses],
    }
    signal = units.level(level)
    parameters = {name: own[: y.shape[1]] for name, own in parameters.items() if name != "wander" or family.wander}
    return y, signal, parameters | {"heights": signal[np.append(0, locations)]}
