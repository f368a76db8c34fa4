"""The updates of the noise, a mixture of normals, given everything else."""

import functools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray
from scipy import special

from jaxrj.changepoints.structural import passes
from jaxrj.changepoints.structural.state import Data, NoiseMixture, NoisePrior
from jaxrj.jump import elementary
from jaxrj.jump.elementary import namespace
from jaxrj.jump.padded import take
from jaxrj.jump.stream import Stream
from jaxrj.priors.arrays import special_functions

SHAPE = 1.0  # between changes in the noise, its precision has a factor that is Gamma(SHAPE, SHAPE)
TRIM = 3.5
_HALVINGS = 32


class Density(NamedTuple):
    """A mixture, ready to evaluate. A point's `precision` multiplies that of every component."""

    offsets: Array
    means: Array
    precisions: Array

    @classmethod
    def of(cls, mixture: NoiseMixture) -> "Density":
        return cls(elementary.log(mixture.weights / mixture.sds), mixture.means, 1 / mixture.sds**2)

    def weights(self, residual: Array, precision: Array) -> tuple[Array, list[Array]]:
        """The components' densities, as a common log factor and what is left of each."""
        exponents = [
            a - 0.5 * precision * p * (residual - mean) ** 2 for a, mean, p in zip(*self, strict=True)
        ]
        top = exponents[0]
        for exponent in exponents[1:]:
            top = jnp.maximum(top, exponent)
        return top, [passes.exp(exponent - top) for exponent in exponents]

    def log(self, residual: Array, precision: Array) -> Array:
        top, weights = self.weights(residual, precision)
        return top + passes.log(sum(weights) * jnp.sqrt(jnp.where(precision > 0, precision, 1.0)))


def median(mixture: NoiseMixture) -> Any:
    """By bisection, since it lies among the components' means. NumPy arrays stay on the host."""
    xp, ends = namespace(mixture.means), (mixture.means.min(axis=0), mixture.means.max(axis=0))
    erf = lax.erf if xp is jnp else special.erf

    def halve(_: Any, ends: tuple[Any, Any]) -> tuple[Any, Any]:
        middle = (ends[0] + ends[1]) / 2
        below = xp.sum(mixture.weights * erf((middle - mixture.means) / (mixture.sds * 2**0.5)), axis=0) < 0
        return xp.where(below, middle, ends[0]), xp.where(below, ends[1], middle)

    if xp is jnp:
        return lax.fori_loop(0, _HALVINGS, halve, ends)[0]
    return functools.reduce(lambda ends, turn: halve(turn, ends), range(_HALVINGS), ends)[0]


def describe(residuals: Any, seen: Any) -> tuple[Any, Any]:
    """The standard deviation and the correlation at lag 1 of noise whose median is 0. Values beyond `TRIM`
    rough sds are left out, so outliers barely move either."""
    xp, squares = namespace(residuals), residuals**2 + 1e-18

    def mean(values: Any, used: Any) -> Any:
        return xp.where(used, values, 0.0).sum(axis=0) / xp.maximum(used.sum(axis=0), 1)

    rough = 2 * elementary.exp(np.euler_gamma + mean(elementary.log(squares), seen))
    kept = seen & (squares < TRIM**2 * rough)
    centred, both = residuals - mean(residuals, kept), kept[1:] & kept[:-1]
    power = mean(centred[1:] ** 2 + centred[:-1] ** 2, both) / 2 + 1e-18
    size = xp.sqrt((mean(centred**2, kept) + 1e-18) / trimmed_variance(np.ones(1)))
    return size, mean(centred[1:] * centred[:-1], both) / power


def trimmed_variance(variances: NDArray[Any]) -> NDArray[Any]:
    """What trimming leaves of the variance of normal values whose own `variances` run along the first
    axis."""
    xp = namespace(variances)
    ends = TRIM**2 * xp.exp(xp.log(variances).mean(axis=0)) / variances
    inside = special_functions(variances).erf(xp.sqrt(ends / 2))
    left = inside - xp.sqrt(2 / np.pi * ends) * xp.exp(-ends / 2)
    return (variances * left).sum(axis=0) / inside.sum(axis=0)


def impute(
    stream: Stream, mixture: NoiseMixture, values: Array, fitted: Array, precision: Array, data: Data
) -> Array:
    """Move each value about inside its interval, by two steps of a random walk that wraps around."""
    density, streams = Density.of(mixture), stream.fork()
    step = 6 * elementary.exp(jnp.sum(mixture.weights * elementary.log(mixture.sds), axis=0))

    def move(t: Array, _: None, given: Any) -> Any:
        (value, fitted, precision, lower, upper), uniforms = given, streams.uniforms_at(t, 4)
        old, width = density.log(value - fitted, precision), upper - lower
        for u, v in uniforms[:2], uniforms[2:]:
            turns = (value - lower + step * (u - 0.5) * lax.rsqrt(precision)) / width
            candidate = lower + width * (turns - jnp.floor(turns))
            new = density.log(candidate - fitted, precision)
            taken = (width > 0) & (precision > 0) & (passes.log(v) < new - old)
            value, old = jnp.where(taken, candidate, value), jnp.where(taken, new, old)
        return None, value

    return passes.along(move, None, (values, fitted, precision, data.lower, data.upper), data.n)[1]


def draw_sds(stream: Stream, prior: NoisePrior, old: Array, count: Array, squares: Array) -> Array:
    """Two Metropolis-Hastings steps. The first proposes from the conditional law with no floor. The second,
    for when that lies below the floor, proposes from the power law that touches it at the floor."""
    shape, scale = prior.shape + count / 2, prior.scale + 0.5 * jnp.maximum(squares, 0.0)
    sds = jnp.sqrt(scale / passes.small_gamma(stream, shape))
    sds = jnp.where(sds > prior.floor, sds, old)
    rate = jnp.maximum(2 * (shape - scale / prior.floor**2), 1.0)
    low = prior.floor * elementary.exp(-elementary.log(stream.uniform()) / rate)
    log_ratio = (rate - 2 * shape) * elementary.log(low / sds) + scale * (1 / sds**2 - 1 / low**2)
    return jnp.where(elementary.log(stream.uniform()) < log_ratio, low, sds)


def draw_mixture(
    stream: Stream, mixture: NoiseMixture, residuals: Array, precision: Array, data: Data
) -> tuple[NoiseMixture, Array, Array]:
    """Draw each point's component, and then the mixture. Also each point's component's mean and precision."""
    density, streams, prior = Density.of(mixture), stream.fork(), data.noise
    components = jnp.arange(len(mixture.means))[:, None, None]

    def allocate(t: Array, sums: Any, given: Any) -> Any:
        residual, precision = given
        label = passes.choose(streams.uniforms_at(t, 1)[0], density.weights(residual, precision)[1])
        weight, away = jnp.where(components == label, precision, 0.0), residual - mixture.means
        terms = 1.0 * (weight > 0), weight, weight * away, weight * away * away
        return tuple(total + term for total, term in zip(sums, terms, strict=True)), label

    sums, labels = passes.along(allocate, (0 * mixture.means,) * 4, (residuals, precision), data.n)
    count, weight, first, second = sums
    own = passes.each(stream, len(count))
    information = weight * density.precisions + 1 / prior.mean_sd**2
    move = (first * density.precisions - mixture.means / prior.mean_sd**2) / information
    move += passes.normal(own.uniform()) * lax.rsqrt(information)
    shares = passes.small_gamma(own, prior.concentration + count)
    sds = draw_sds(own, prior, mixture.sds, count, second - move * (2 * first - move * weight))
    mixture = NoiseMixture(shares / shares.sum(axis=0), mixture.means + move, sds)

    def of_each_point(values: Array) -> Array:
        return sum(jnp.where(labels == i, value, 0.0) for i, value in enumerate(values)) + 0 * precision

    return mixture, of_each_point(mixture.means), of_each_point(1 / mixture.sds**2)


def log_prior(prior: NoisePrior, sds: Array) -> Array:
    """Of the components' log standard deviations."""
    each = -2 * prior.shape * elementary.log(sds) - prior.scale / sds**2
    return jnp.sum(jnp.where(sds > prior.floor, each, -jnp.inf), axis=0)


def rebalance(stream: Stream, prior: NoisePrior, sds: Array, count: Array, total: Array) -> Array:
    """A number by which to multiply both the components' variances and the precision's `count` factors, whose
    sum is `total`. The likelihood doesn't notice, so updates of either alone would barely move it."""
    streams = stream.fork()

    def logdensity(log_ratio: Array) -> Array:
        factors = SHAPE * (count * log_ratio - total * elementary.exp(log_ratio))
        return factors + log_prior(prior, sds * elementary.exp(log_ratio / 2))

    def step(turn: Array, log_ratio: Array) -> Array:
        u, v = streams.uniforms_at(turn, 2)
        candidate = log_ratio + 4 * (u - 0.5) * lax.rsqrt(count)
        taken = (prior.odds > 0) & (elementary.log(v) < logdensity(candidate) - logdensity(log_ratio))
        return jnp.where(taken, candidate, log_ratio)

    return elementary.exp(lax.fori_loop(jnp.int32(0), jnp.int32(4), step, 0 * total))


class Scale(NamedTuple):
    """Changes in the size of the noise, as `windows.Messages`. A message is half the number of points since
    the last such change, and half the sum of their squared standardised residuals."""

    odds: Array
    blank: tuple[Array, Array]
    log_gammas: Array  # at SHAPE + 0, ½, 1, …

    @classmethod
    def of(cls, odds: Array, like: Array) -> "Scale":
        zero = jnp.zeros(like.shape[1:])
        return cls(odds, (zero, zero), elementary.log_gamma(SHAPE + jnp.arange(len(like) + 1) / 2))

    def marks(self, option: Any) -> Any:
        return option

    def predict(self, message: Any, t: Array, point: Any) -> Any:
        return message

    def update(self, message: Any, t: Array, point: Any, option: Array) -> Any:
        return self.update_back(self.predict_back(message, t, point, option), t, point)

    def update_back(self, message: Any, t: Array, point: Any) -> Any:
        return message[0] + point[0], message[1] + point[1]

    def predict_back(self, message: Any, t: Array, point: Any, option: Array) -> Any:
        return passes.where(option > 0, self.blank, message)

    def _log_evidence(self, count: Array, squares: Array) -> Array:
        constant = SHAPE * math.log(SHAPE) - math.lgamma(SHAPE)
        log_gamma = take(self.log_gammas, (2 * count).astype(jnp.int32))
        return constant + log_gamma - (SHAPE + count) * elementary.log(SHAPE + squares)

    def gains(self, forward: Any, backward: Any) -> list[tuple[Array, Array]]:
        whole = self._log_evidence(forward[0] + backward[0], forward[1] + backward[1])
        return [(self._log_evidence(*forward) + self._log_evidence(*backward) - whole, self.odds)]

    def draw_precision(self, stream: Stream, points: Any, options: Array, n: Array) -> Array:
        streams = stream.fork()

        def look_back(t: Array, message: Any, given: Any) -> Any:
            message, starts = self.update_back(message, t, given[0]), (given[1] > 0) | (t == 0)
            drawn = lax.cond(
                jnp.any(starts), lambda: passes.gamma(streams.at(t), SHAPE + message[0]), lambda: message[0]
            )
            return self.predict_back(message, t, *given), jnp.where(starts, drawn / (SHAPE + message[1]), 0.0)

        def carry_on(t: Array, held: Array, drawn: Array) -> Any:
            return (jnp.where(drawn > 0, drawn, held),) * 2

        drawn = passes.along(look_back, self.blank, (points, options), n, reverse=True)[1]
        return passes.along(carry_on, self.blank[0], drawn, n)[1]
