"""Priors on the number of items, k.

A count prior's own parameter may have a prior. It is then integrated out, so that samplers see only a
table of weights on k, and drawn afterwards given each k. A limit on k truncates the joint prior of both.
"""

import abc
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.priors.arrays import namespace
from jaxrj.priors.continuous import Beta, Gamma, Prior, parameter
from jaxrj.priors.settings import integer, settings

_GRID = 4096
COUNT_NAMES = ("count_p", "count_mean")  # of a count prior's own parameter, in `fit.draws`


class CountPrior(abc.ABC):
    @abc.abstractmethod
    def log_weight(self, k: NDArray[Any], k_max: int | None) -> NDArray[Any]:
        """log P(k) up to a constant, for a vector of k from 0 to `k_max`."""

    def draw_parameters(self, rng: Any, k: Any, k_max: int | None, most: int = 0) -> dict[str, Any]:
        """The learnt parameters given each k, under their names in `fit.draws`. For one traced k, `rng` is a
        `Stream` and `most` bounds k."""
        return {}


def count_prior(count: Any, default: CountPrior) -> CountPrior:
    """A model's `count` argument, checked."""
    if not isinstance(count, CountPrior | None):
        raise ValueError(f"count must be a prior on counts, such as priors.Poisson(3), not {count!r}.")
    return count or default


@settings
class UniformCount(CountPrior):
    """Every k from `low` up is equally likely."""

    low: int = 0

    def __post_init__(self) -> None:
        vars(self).update(low=integer("low", self.low))

    def log_weight(self, k: NDArray[Any], k_max: int | None) -> NDArray[Any]:
        return np.where(k >= self.low, 0.0, -np.inf)


class _OneParameter(CountPrior):
    """P(k | θ) = c(k) θ^s f(θ)^t, where f is 1 - θ for a probability and exp(-θ) for a mean."""

    _field: ClassVar[str]

    def __post_init__(self) -> None:
        value = getattr(self, self._field)
        if value is None:
            raise ValueError(f"{type(self).__name__} needs {self._field}: a number or a prior.")
        vars(self)[self._field] = parameter(self._field, value, 0, 1 if self._field == "p" else np.inf)

    @abc.abstractmethod
    def _terms(self, k: NDArray[Any], k_max: int | None) -> tuple[Any, Any, Any]:
        """log c, s and t."""

    def _log_kernel(self, value: Any, s: Any, t: Any) -> Any:
        return special.xlogy(s, value) + (special.xlog1py(t, -value) if self._field == "p" else -t * value)

    def _on_grid(self, prior: Prior, s: Any, t: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """Unconstrained nodes, and the log joint density of each k with each node."""
        low, high = prior.unconstrain(prior.quantile(np.array([1e-12, 1 - 1e-12])))
        free = np.linspace(low, high, _GRID)
        kernel = self._log_kernel(prior.constrain(free), s[:, None], t[:, None])
        return free, kernel + prior.free_logdensity(free)

    def log_weight(self, k: NDArray[Any], k_max: int | None) -> NDArray[Any]:
        log_c, s, t = np.broadcast_arrays(*self._terms(k, k_max))
        value = getattr(self, self._field)
        if isinstance(value, Beta) and self._field == "p":
            return log_c + special.betaln(value.a + s, value.b + t)
        if isinstance(value, Gamma):
            return log_c + special.gammaln(value.shape + s) - (value.shape + s) * np.log(value.rate + t)
        if isinstance(value, Prior):
            return log_c + special.logsumexp(self._on_grid(value, s, t)[1], axis=1)
        return log_c + self._log_kernel(value, s, t)

    def draw_parameters(self, rng: Any, k: Any, k_max: int | None, most: int = 0) -> dict[str, Any]:
        value, xp = getattr(self, self._field), namespace(k)
        if not isinstance(value, Prior):
            return {}
        counts = np.arange(k.min(), k.max() + 1) if xp is np else np.arange(most + 1)
        _, s, t = np.broadcast_arrays(*self._terms(counts, k_max))
        row = k - counts[0]
        if isinstance(value, Beta) and self._field == "p":
            drawn = rng.beta(xp.take(value.a + s, row), xp.take(value.b + t, row))
        elif isinstance(value, Gamma):
            drawn = rng.gamma(xp.take(value.shape + s, row)) / xp.take(value.rate + t, row)
        else:
            free, joint = self._on_grid(value, s, t)
            mass = special.softmax(joint, axis=1)
            # Each k's distribution function is raised by its row, so that one interpolation serves all.
            cumulative = mass.cumsum(axis=1) - mass / 2 + 2 * np.arange(len(mass))[:, None]
            share = xp.clip(
                rng.uniform(size=k.shape) + 2 * row, *xp.take(cumulative[:, [0, -1]].T, row, axis=1)
            )
            drawn = value.constrain(xp.interp(share, cumulative.ravel(), np.tile(free, len(mass))))
        return {f"count_{self._field}": drawn}


@settings
class Binomial(_OneParameter):
    """k successes in the model's `k_max` trials. `Binomial(Beta(1, 1))` is uniform on 0 … k_max."""

    p: float | Prior
    _field = "p"

    def _terms(self, k: NDArray[Any], k_max: int | None) -> tuple[Any, Any, Any]:
        if k_max is None:
            raise ValueError("A Binomial count needs k_max, its number of trials. Give the model a k_max.")
        return -special.gammaln(k + 1) - special.gammaln(k_max - k + 1), k, k_max - k


@settings
class Poisson(_OneParameter):
    mean: float | Prior
    _field = "mean"

    def _terms(self, k: NDArray[Any], k_max: int | None) -> tuple[Any, Any, Any]:
        return -special.gammaln(k + 1), k, 1


@settings
class Geometric(_OneParameter):
    """P(k) = p (1 - p)^k for k = 0, 1, …"""

    p: float | Prior
    _field = "p"

    def _terms(self, k: NDArray[Any], k_max: int | None) -> tuple[Any, Any, Any]:
        return 0.0, 1, k
