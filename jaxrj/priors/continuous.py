"""Priors on one real number.

Samplers move on the whole real line, so each prior carries a map from there onto its support. The maps
are relative to the prior's own scale: rescaling a prior with its data leaves the sampler's view unchanged.
"""

import abc
import math
from typing import Any

import jax
import numpy as np
from scipy import special

from jaxrj.priors.arrays import log_gamma, namespace
from jaxrj.priors.settings import number, settings


def _log_sigmoid(u: Any) -> Any:
    return -namespace(u).logaddexp(0.0, -u)


def _sigmoid(u: Any) -> Any:
    return jax.nn.sigmoid(u) if isinstance(u, jax.Array) else special.expit(u)


def _logit(p: Any) -> Any:
    xp = namespace(p)
    return xp.log(p) - xp.log1p(-p)


class Prior(abc.ABC):
    """A distribution on an interval. All methods act elementwise."""

    @property
    @abc.abstractmethod
    def support(self) -> tuple[float, float]: ...

    @abc.abstractmethod
    def constrain(self, free: Any) -> Any:
        """Map the real line onto the support."""

    @abc.abstractmethod
    def unconstrain(self, value: Any) -> Any:
        """Invert `constrain`."""

    @abc.abstractmethod
    def free_logdensity(self, free: Any) -> Any:
        """The normalised log density of `unconstrain(value)`, Jacobian included."""

    @abc.abstractmethod
    def quantile(self, p: Any) -> Any:
        """The inverse distribution function, on the host."""

    def sample(self, rng: np.random.Generator, shape: Any = None) -> Any:
        """Draws on the host."""
        return self.quantile(rng.random(shape))


@settings
class Gamma(Prior):
    """Density proportional to x^(shape - 1) exp(-rate x)."""

    shape: float
    rate: float

    def __post_init__(self) -> None:
        vars(self).update(shape=number("shape", self.shape, 0), rate=number("rate", self.rate, 0))

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def constrain(self, free: Any) -> Any:
        return namespace(free).exp(free) / self.rate

    def unconstrain(self, value: Any) -> Any:
        return namespace(value, self.rate).log(value * self.rate)

    def free_logdensity(self, free: Any) -> Any:
        return self.shape * free - namespace(free).exp(free) - log_gamma(self.shape)

    def quantile(self, p: Any) -> Any:
        return np.maximum(special.gammaincinv(self.shape, p), 1e-300) / self.rate


@settings
class Normal(Prior):
    mean: float
    sd: float

    def __post_init__(self) -> None:
        vars(self).update(mean=number("mean", self.mean), sd=number("sd", self.sd, 0))

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def constrain(self, free: Any) -> Any:
        return self.mean + self.sd * free

    def unconstrain(self, value: Any) -> Any:
        return (value - self.mean) / self.sd

    def free_logdensity(self, free: Any) -> Any:
        return -0.5 * (free**2 + math.log(2 * math.pi))

    def quantile(self, p: Any) -> Any:
        return self.constrain(special.ndtri(p))


@settings
class Beta(Prior):
    """Density proportional to x^(a - 1) (1 - x)^(b - 1)."""

    a: float
    b: float

    def __post_init__(self) -> None:
        vars(self).update(a=number("a", self.a, 0), b=number("b", self.b, 0))

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    def constrain(self, free: Any) -> Any:
        return _sigmoid(free)

    def unconstrain(self, value: Any) -> Any:
        return _logit(value)

    def free_logdensity(self, free: Any) -> Any:
        log_beta = log_gamma(self.a) + log_gamma(self.b) - log_gamma(self.a + self.b)
        return self.a * _log_sigmoid(free) + self.b * _log_sigmoid(-free) - log_beta

    def quantile(self, p: Any) -> Any:
        return np.clip(special.betaincinv(self.a, self.b, p), 1e-300, 1 - 1e-16)


class _Flat(Prior):
    """Flat between two bounds, on some scale."""

    low: float
    high: float

    @property
    def support(self) -> tuple[float, float]:
        return self.low, self.high

    def constrain(self, free: Any) -> Any:
        return self.quantile(_sigmoid(free))

    def free_logdensity(self, free: Any) -> Any:
        return 2 * _log_sigmoid(free) - free


@settings
class Uniform(_Flat):
    low: float
    high: float

    def __post_init__(self) -> None:
        low = number("low", self.low)
        vars(self).update(low=low, high=number("high", self.high, low))

    def unconstrain(self, value: Any) -> Any:
        return _logit((value - self.low) / (self.high - self.low))

    def quantile(self, p: Any) -> Any:
        return self.low + (self.high - self.low) * p


@settings
class LogUniform(_Flat):
    """Density proportional to 1/x between `low` and `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        low = number("low", self.low, 0)
        vars(self).update(low=low, high=number("high", self.high, low))

    def unconstrain(self, value: Any) -> Any:
        xp = namespace(value, self.low)
        return _logit(xp.log(value / self.low) / xp.log(self.high / self.low))

    def quantile(self, p: Any) -> Any:
        return self.low * (self.high / self.low) ** p


@settings
class PowerLaw(_Flat):
    """Between `low` and `high`, with x^power uniform."""

    low: float
    high: float
    power: float

    def __post_init__(self) -> None:
        low = number("low", self.low, 0)
        vars(self).update(low=low, high=number("high", self.high, low), power=number("power", self.power))
        if not self.power:
            raise ValueError("power must not be 0. Use LogUniform, which is that limit.")

    def unconstrain(self, value: Any) -> Any:
        return _logit(((value / self.low) ** self.power - 1) / ((self.high / self.low) ** self.power - 1))

    def quantile(self, p: Any) -> Any:
        return self.low * (1 - p + p * (self.high / self.low) ** self.power) ** (1 / self.power)


Parameter = float | Prior | None


def parameter(name: str, value: Any, above: float = -math.inf, below: float = math.inf) -> Parameter:
    """Validate a number (fixed), a prior (learnt) or None (learnt under a default)."""
    if value is None:
        return None
    if not isinstance(value, Prior):
        return number(name, value, above, below)
    if value.support[0] < above or value.support[1] > below:
        raise ValueError(
            f"{name} lies between {above:g} and {below:g}, but its prior {value!r} reaches outside that. "
            "Choose a prior whose support fits."
        )
    return value
