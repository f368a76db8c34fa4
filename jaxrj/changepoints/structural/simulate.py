"""Series drawn from the general model's prior."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.changepoints.structural import noise
from jaxrj.changepoints.structural.background import Parameters
from jaxrj.changepoints.structural.design import Design
from jaxrj.changepoints.structural.noise import SHAPE
from jaxrj.changepoints.structural.results import Units
from jaxrj.changepoints.structural.state import BLOCK, SHARED, SHOCK_PROBABILITIES, NoiseMixture, State
from jaxrj.results.record import Arrays


def _marks(rng: np.random.Generator, design: Design, count: int) -> NDArray[Any]:
    """`(count, 2 + terms, columns)`: what each change touches, which is never nothing."""
    marks = np.zeros((count, *design.odds.shape), bool)
    for own, reach in zip(marks, rng.choice(design.reach, count), strict=True):
        while not own.any():
            own[:] = rng.random(own.shape) * (1 + reach * design.odds) < reach * design.odds
    return marks


def _mixture(rng: np.random.Generator, design: Design) -> NoiseMixture:
    concentration, mean_sd, shape, scale, floor, _ = (part[..., 0] for part in design.noise_prior)
    weights, sds = rng.standard_gamma(concentration), np.zeros(shape.shape)
    while (low := sds <= floor).any():
        sds = np.where(low, np.sqrt(scale / rng.standard_gamma(shape)), sds)
    return NoiseMixture(weights / weights.sum(axis=0), rng.normal(0, mean_sd), sds)


def _autoregression(rng: np.random.Generator, n: int, sd: float, first: float, second: float) -> NDArray[Any]:
    """Stationary, with these partial autocorrelations."""
    from scipy import signal

    noise, lags = sd * rng.standard_normal(max(n, 2)), [1, -first * (1 - second), -second]
    noise[:2] /= np.sqrt((1 - second**2) * np.array([1 - first**2, 1]))
    noise[1] += first * second * noise[0]
    return signal.lfilter([1], lags, noise)[:n]


def draw_state(
    rng: np.random.Generator, design: Design, locations: NDArray[Any], weight: NDArray[Any]
) -> State:
    """The parameters and the transformed values, given where the changes are. Nothing is padded."""
    n, columns, priors, family = design.n, len(design.responses), design.term_priors, design.family
    free = rng.logistic(size=priors.low.shape[:-1])
    values = priors.low[..., 0] + (priors.high - priors.low)[..., 0] * special.expit(free)
    marks = np.zeros((n, *design.odds.shape), np.int32)
    marks[locations] = _marks(rng, design, len(locations))
    elapsed, first = design.elapsed[:, None], np.arange(n)[:, None] == 0

    def walk(first_sd: Any, sd: Any, jumps: NDArray[Any]) -> NDArray[Any]:
        return np.cumsum(rng.normal(0, first * first_sd + np.sqrt(elapsed) * sd, jumps.shape) + jumps, axis=0)

    start, small, large = (np.sqrt(variance[..., 0]) for variance in design.level_variances)
    sizes = rng.integers(1, 3, (n, columns))
    shocks = rng.choice(len(SHOCK_PROBABILITIES), (n, columns), p=SHOCK_PROBABILITIES).astype(np.int32)
    shared = Parameters(*values[0])
    wander, largest = np.exp(shared.log_wander), np.sqrt(design.shock_variance[:, 0])
    jumps = marks[:, 0] * rng.normal(0, np.where(sizes == 1, small, large))
    term_jumps = (
        marks[:, 2:] * rng.normal(0, np.sqrt(priors.jump_variance[..., 0]), marks[:, 2:].shape)
    ).swapaxes(0, 1)
    paths = np.array(
        [
            term.mean + walk(np.exp(own.log_first), np.exp(own.log_step), steps)
            for term, own, steps in zip(design.terms, map(Parameters._make, values), term_jumps, strict=True)
        ]
    )
    coefficients = np.zeros((max(len(design.blocks), 1), BLOCK, columns))
    for block, own in zip(design.blocks, coefficients, strict=False):
        chosen = rng.integers(len(block.variances), size=(BLOCK // 2, columns)).repeat(2, axis=0)
        own[:] = rng.normal(0, np.sqrt(np.take_along_axis(block.variances, chosen, axis=0)))
    loadings = design.loadings(coefficients)
    loadings[1 : 1 + family.factors] = rng.standard_normal((family.factors, n, 1))

    mixture = _mixture(rng, design)
    labels = (rng.random((n, 1, columns)) > mixture.weights.cumsum(axis=0)[:-1]).sum(axis=1)
    precision = np.take_along_axis(
        rng.gamma(SHAPE, 1 / SHAPE, (n, columns)), marks[:, 1].cumsum(axis=0), axis=0
    )
    precision = np.where(design.noise_prior.odds[:, 0] > 0, precision, 1.0)
    means, sds = (np.take_along_axis(part, labels, 0) for part in mixture[1:])
    each = [Parameters(*own) for own in values[0].T]
    memory = np.stack(
        [_autoregression(rng, n, np.exp(own.log_innovation), *own.partials) for own in each], axis=1
    )
    state = State(
        values=rng.normal(means, sds / np.sqrt(precision * weight)),
        level=walk(
            start, np.maximum(wander, np.minimum(wander * np.exp(shared.growth * shocks / 2), largest)), jumps
        ),
        trend=np.cumsum(elapsed * np.roll(paths[0], 1, axis=0), axis=0),
        jumps=jumps,
        memory=memory * family.autocorrelated,
        precision=precision,
        shocks=shocks,
        level_marks=(marks[:, 0] * sizes).astype(np.int32),
        noise_marks=marks[:, 1],
        paths=paths,
        loadings=loadings,
        term_marks=marks[:, 2:].swapaxes(0, 1),
        marks=marks.sum(axis=(1, 2), dtype=np.int32),
        rank=marks.any(axis=(1, 2)).cumsum(dtype=np.int32),
        k=np.int32(len(locations)),
        coefficients=coefficients,
        mixture=mixture,
        free=free[0, :SHARED],
        term_free=free[:, SHARED:],
        statistics=np.zeros((5, columns)),
        turn=np.int32(0),
    )
    return state._replace(values=state.values + state.level + state.trend + state.memory + state.regression)


def draw(
    rng: np.random.Generator, design: Design, locations: NDArray[Any], data: Arrays
) -> tuple[NDArray[Any], NDArray[Any], Arrays]:
    """y and its signal, `(n, columns)`, and the parameters under the names of a fit's draws."""
    state, units = draw_state(rng, design, locations, design.weights(data)), Units(design, data)
    centre = noise.median(state.mixture)
    residuals, scales = state.residuals(design.family.factors), np.array([r.noise for r in design.responses])
    size, correlation = noise.describe(residuals - centre, np.ones(residuals.shape, bool))
    parameters = {"noise": size * scales, "correlation": correlation}
    if design.family.plain and not data:
        parameters = {"noise": state.mixture.sds[0] * scales}
    if design.family.wander:
        parameters["wander"] = (
            np.std(state.level + state.trend + state.memory - state.jumps.cumsum(axis=0), axis=0) * scales
        )
    signal = units.level(state.level + state.trend + centre)
    parameters = {name: own[: signal.shape[1]] for name, own in parameters.items()}
    return units.observe(state.values), signal, parameters | {"heights": signal[np.append(0, locations)]}
