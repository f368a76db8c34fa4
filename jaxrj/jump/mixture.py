"""Mixtures of Student's t, fitted to warm-up draws on the host and proposed from on the device.

Coordinates are scaled so that the prior has roughly unit spread about zero. The last component always covers
that, so a mixture can propose anything, however narrow the draws that it was fitted to.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy import special

from jaxrj.jump.elementary import log
from jaxrj.jump.stream import Stream
from jaxrj.priors.arrays import namespace

_FREEDOM = 6
_ITERATIONS = 8
_DEFENCE = 0.02  # the last component's share
_UNUSED = -200.0  # the log weight of a component that only fills the arrays


def normal(stream: Stream, size: int) -> Array:
    return math.sqrt(2) * jax.lax.erf_inv(2 * stream.uniform((size,)) - 1)


def choose(uniform: Array, weights: Array) -> Array:
    """An index, with probability in proportion to its weight."""
    running = jnp.cumsum(weights)
    return jnp.sum(running[:-1] < uniform * running[-1], dtype=jnp.int32)


class Covariance(NamedTuple):
    """Covariances by their principal axes, `(..., axis, d)`, and the standard deviation along each."""

    axes: Any
    spread: Any

    @classmethod
    def of(cls, covariance: NDArray[Any]) -> "Covariance":
        variance, axes = np.linalg.eigh(covariance)
        floor = 1e-24 + 1e-14 * variance.max(axis=-1, keepdims=True, initial=0.0)
        return cls(axes.swapaxes(-1, -2), np.sqrt(np.maximum(variance, floor)))

    def precision(self) -> NDArray[Any]:
        return (self.axes.swapaxes(-1, -2) / self.spread[..., None, :] ** 2) @ self.axes

    def warmed(self, inverse_temperature: Array) -> "Covariance":
        """Under a likelihood raised to that power, if the posterior were normal."""
        precision = inverse_temperature / self.spread**2 + (1 - inverse_temperature)
        return self._replace(spread=jax.lax.rsqrt(precision))

    def at(self, index: Array) -> "Covariance":
        return Covariance(self.axes[index], self.spread[index])

    def unwhiten(self, standard: Array) -> Array:
        return jnp.sum(self.axes * (self.spread * standard)[..., None], axis=-2)

    def whiten(self, offset: Any) -> Any:
        """The offset in standard deviations along each axis."""
        return (self.axes * offset[..., None, :]).sum(axis=-1) / self.spread


class StudentMixture(NamedTuple):
    log_weight: Any  # (components,); the weights need not sum to 1
    centre: Any
    covariance: Covariance

    @classmethod
    def broad(cls, components: int, size: int) -> "StudentMixture":
        """The last component alone."""
        log_weight = np.append(np.full(components - 1, _UNUSED), 0.0)
        return cls(
            log_weight, np.zeros((components, size)), Covariance.of(np.tile(np.eye(size), (components, 1, 1)))
        )

    def warmed(self, inverse_temperature: Array) -> "StudentMixture":
        last = jnp.arange(len(self.log_weight)) == len(self.log_weight) - 1
        log_weight = log(jnp.exp(self.log_weight) + last * (1 - inverse_temperature**0.25))
        return StudentMixture(log_weight, self.centre, self.covariance.warmed(inverse_temperature))

    def weigh(self, points: Any) -> tuple[Any, Any]:
        """The log density at `points`, `(..., d)`, and each component's share of it."""
        xp, size = namespace(points, self.centre), points.shape[-1]
        ln: Any = np.log if xp is np else log
        distance = (self.covariance.whiten(points[..., None, :] - self.centre) ** 2).sum(axis=-1)
        power = (_FREEDOM + size) / 2
        constant = math.lgamma(power) - math.lgamma(_FREEDOM / 2) - size / 2 * math.log(_FREEDOM * math.pi)
        peak = self.log_weight - ln(self.covariance.spread).sum(axis=-1) + constant
        terms = peak - power * ln(1 + distance / _FREEDOM)
        top = terms.max(axis=-1)
        shares = xp.exp(terms - top[..., None])
        total = shares.sum(axis=-1)
        return top + ln(total), shares / total[..., None]

    def draw(self, stream: Stream, component: Array) -> Array:
        chi_squared = -2 * log(jnp.prod(stream.uniform((_FREEDOM // 2,))))
        standard = normal(stream, self.centre.shape[1]) * jnp.sqrt(_FREEDOM / chi_squared)
        return self.centre[component] + self.covariance.at(component).unwhiten(standard)


def _neighbourhoods(
    rng: np.random.Generator, points: NDArray[Any], weights: NDArray[Any], count: int
) -> NDArray[Any]:
    """Cut the points into groups of equal weight, each around a random one, as tight as they lie."""
    members = np.zeros((count, len(points)))
    left = weights.copy()
    for group in members:
        if not left.any():
            break
        seed = points[rng.choice(len(points), p=left / left.sum())]
        nearest = np.argsort(((points - seed) ** 2).sum(axis=1))
        taken = nearest[: np.searchsorted(left[nearest].cumsum(), weights.sum() / count) + 1]
        group[taken], left[taken] = left[taken], 0.0
    return members


def _effective(weights: NDArray[Any]) -> NDArray[Any]:
    return weights.sum(axis=-1) ** 2 / ((weights**2).sum(axis=-1) + 1e-300)


def _cluster(
    rng: np.random.Generator, points: NDArray[Any], weights: NDArray[Any], most: int
) -> StudentMixture:
    """Normal components by a few rounds of EM, weighted by what they hold. Few points get few components."""
    size = points.shape[1]
    count = int(np.clip(_effective(weights) // (5 * size + 3), 1, most))
    members = _neighbourhoods(rng, points, weights, count)
    for _ in range(_ITERATIONS):
        members = members[_effective(members) >= min(size + 2, _effective(members).max())]
        mass, support = members.sum(axis=1), _effective(members)[:, None, None]
        centre = members @ points / mass[:, None]
        offsets = points - centre[:, None]
        scatter = (offsets.swapaxes(1, 2) * members[:, None]) @ offsets / mass[:, None, None]
        covariance = Covariance.of(scatter + scatter * np.eye(size) / support)
        standard = offsets @ (covariance.axes / covariance.spread[..., None]).swapaxes(1, 2)
        peak = np.log(mass) - np.log(covariance.spread).sum(axis=1)
        distance = np.einsum("cnd,cnd->cn", standard, standard)
        members = weights * special.softmax(peak[:, None] - distance / 2, axis=0)
    narrowed = covariance._replace(spread=0.92 * covariance.spread)  # a t is wider
    return StudentMixture(np.log(mass), centre, narrowed)


def fit_mixture(
    rng: np.random.Generator,
    points: NDArray[Any],
    components: int,
    weights: NDArray[Any] | None = None,
    groups: NDArray[Any] | None = None,
) -> StudentMixture:
    """A density for `points`, `(count, d)`. Those marked in `groups` get up to half of the components."""
    mixture = StudentMixture.broad(components, points.shape[1])
    parts: list[StudentMixture] = []
    weights = np.ones(len(points)) if weights is None else weights
    groups = np.zeros(len(points), bool) if groups is None else groups
    for chosen in (groups, ~groups):
        distinct, copies = np.unique(points[chosen], axis=0, return_inverse=True)
        mass = np.bincount(copies.ravel(), weights[chosen], len(distinct))
        room = components - 1 - sum([len(part.log_weight) for part in parts])
        if _effective(mass) >= 6:
            parts.append(
                _cluster(rng, distinct, mass, room // 2 if chosen is groups and not chosen.all() else room)
            )
    if not parts:
        return mixture
    fitted = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
    fitted.log_weight[:] += math.log((1 - _DEFENCE) / weights.sum())
    mixture.log_weight[-1] = math.log(1 - np.exp(fitted.log_weight).sum())
    return jax.tree.map(lambda used, rest: np.concatenate([used, rest[len(used) :]]), fitted, mixture)
