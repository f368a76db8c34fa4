"""Exponential noise whose rate belongs to one segment, under a Gamma prior."""

import numpy as np
from jax import Array

from jaxrj.jump.elementary import log, log_gamma, namespace
from jaxrj.priors import Gamma

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_REACH = 24.0  # each piece is cut where its integrand has fallen by this many powers of e


def log_likelihood(prior: Gamma, count: Array, noise: Array) -> Array:
    """Of `count` points whose noise sums to `noise`, with the rate integrated out."""
    shape = prior.shape + count
    return (
        prior.shape * log(prior.rate)
        - log_gamma(prior.shape)
        + log_gamma(shape)
        - shape * log(prior.rate + noise)
    )


class Depth:
    """How far the height lies below the segment's minimum: density ∝ exp(ν d) (1 + d / width)^-power.

    That falls like a power from d = 0 to a trough, and then rises exponentially. In log(1 + d / width) before
    the trough, and in d after it, the integrand is close to an exponential, which Gauss-Legendre nodes suit.
    """

    def __init__(self, prior: Gamma, height_rate: Array, count: Array, excess: Array) -> None:
        self.rate = height_rate
        self.power = prior.shape + count
        self.width = (prior.rate + excess) / count
        self.xp = namespace(self.rate, self.width)

    def _stretch(self, depth: Array) -> Array:
        return self.xp.log1p(depth / self.width)

    def log_mass(self, limit: Array) -> Array:
        """The log of the integral from 0 to `limit`."""
        xp = self.xp
        rate, power, width, limit = xp.broadcast_arrays(self.rate, self.power, self.width, limit)
        trough = xp.clip(power / rate - width, 0.0, limit)
        near, far = self._stretch(trough), self._stretch(limit)
        # The log integrand is convex, so it lies under its chord, whose slope says where to stop.
        fall = (power - 1) * near - rate * trough
        rise = rate * (limit - trough) - power * (far - near)
        before = near * _REACH / xp.maximum(fall, _REACH)
        after = (limit - trough) * _REACH / xp.maximum(rise, _REACH)
        top = xp.maximum(rate * limit - power * far, 0.0)

        def nodes(values: np.ndarray) -> Array:
            return xp.asarray(values).reshape(-1, *[1] * limit.ndim)

        share, weight = nodes((_NODES + 1) / 2), nodes(_WEIGHTS / 2)
        stretch, depth = before * share, limit - after * share
        falling = xp.exp(rate * width * (xp.exp(stretch) - 1) - (power - 1) * stretch - top)
        rising = xp.exp(rate * depth - power * log(1 + depth / width) - top)
        return top + log(xp.sum(weight * (before * width * falling + after * rising), axis=0))

    def quantile(self, p: Array, limit: Array) -> Array:
        """By bisection on the stretched scale, to a billionth of its range."""
        xp = self.xp
        wanted = self.log_mass(limit) + xp.log(p)
        low, high = xp.zeros_like(wanted), self._stretch(limit)
        for _ in range(30):
            middle = (low + high) / 2
            short = self.log_mass(self.width * xp.expm1(middle)) < wanted
            low, high = xp.where(short, middle, low), xp.where(short, high, middle)
        return self.width * xp.expm1((low + high) / 2)
