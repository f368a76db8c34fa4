"""Atoms that are local regressions."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxrj import priors
from jaxrj.jump import elementary, padded
from jaxrj.jump.stream import Stream
from jaxrj.measures.components.base import Vector
from jaxrj.measures.components.normal import Normal
from jaxrj.priors.continuous import parameter
from jaxrj.priors.settings import number, replace, settings

# An atom is ordinary, steep or quiet: its probability, and its factors on `scale` and on the precisions.
GRADES = ((0.6, 1.0, 1.0), (0.2, 1.0, 0.04), (0.2, 0.01, 0.01))


def _log_sum(terms: Array) -> Array:
    top = functools.reduce(jnp.maximum, terms)
    return top + elementary.log(sum(elementary.exp(terms - top[None])))


@settings
class Linear(Normal):
    """Each atom a regression: y ~ N(μ + β · (x - centre) / spread, s²).

    For an ordinary atom μ and s² are as in `Normal`, and each slope is N(0, s² / slope_precision). That ties
    a line's size to its noise, and alone would rule out a sharp rise or a calm stretch beside noisy ones. So
    one atom in five is steep, with coefficients 5 times as large, and one in five is quiet, with a tenth of
    the noise. `centre` and `spread` have a number for each covariate: by default its mean and its sd.
    """

    slope_precision: Any = None
    centre: Any = None
    spread: Any = None

    def __post_init__(self) -> None:
        Normal.__post_init__(self)
        vars(self).update(slope_precision=parameter("slope_precision", self.slope_precision, 0))
        for name, above in (("centre", -math.inf), ("spread", 0)):
            if (value := vars(self)[name]) is not None:
                vars(self)[name] = tuple(number(name, entry, above) for entry in np.atleast_1d(value))

    def with_defaults(self, dimensions: int, y: NDArray[Any] | None, x: NDArray[Any] | None) -> Self:
        # Quiet atoms supply the contrast in noise, so the rest may be much alike.
        settled = (
            self
            if y is None
            else self.filled(shape=None if self.shared_variance else priors.LogUniform(2, 32))
        )
        settled = Normal.with_defaults(settled, dimensions, y, x)  # type: ignore[assignment]
        settled = settled.filled(
            slope_precision=priors.Gamma(4, 4) if x is None else priors.LogUniform(1e-4, 10),
            centre=(0.0,) * dimensions if x is None else tuple(x.mean(axis=0).tolist()),
            spread=(1.0,) * dimensions if x is None else tuple(s or 1.0 for s in x.std(axis=0).tolist()),
        )
        if not len(settled.centre) == len(settled.spread) == dimensions:
            raise ValueError(f"centre and spread need one entry for each of x's {dimensions} columns.")
        return settled

    def guess(self, y: NDArray[Any]) -> dict[str, Any]:
        return super().guess(y) | {"slope_precision": 0.1}

    def regressors(self, x: Vector) -> list[Any]:
        return [(x[i] - self.centre[i]) * (1 / self.spread[i]) for i in range(len(self.centre))]

    def precisions(self) -> list[Any]:
        return [self.precision] + [self.slope_precision] * len(self.centre)

    def _graded(self, noise: Any, size: Any) -> Self:
        precisions = {"precision": self.precision * size, "slope_precision": self.slope_precision * size}
        return replace(self, scale=self.scale * noise, **precisions)

    def _logs(self, method: Callable[..., Array], *arguments: Any) -> Array:
        """The log of each grade's share of one of `Normal`'s densities, along a new first axis."""
        axes = max(map(np.ndim, jax.tree.leaves((self, arguments))))
        shares, *factors = np.transpose(GRADES).reshape(3, -1, *[1] * axes)
        return np.log(shares) + method(self._graded(*factors), *arguments)

    def log_evidence(self, statistics: Vector) -> Array:
        return _log_sum(self._logs(Normal.log_evidence, list(statistics)))

    def log_base(self, atom: Vector) -> Array:
        return _log_sum(self._logs(Normal.log_base, list(atom)))

    def log_prior_predictive(self, y: Any, x: Vector) -> Array:
        return _log_sum(self._logs(Normal.log_prior_predictive, y, list(x)))

    def draw(self, stream: Stream, statistics: Vector) -> Array:
        logs = self._logs(Normal.log_evidence, list(statistics))
        totals = list(itertools.accumulate(jnp.exp(logs - logs.max())))
        point = stream.uniform() * totals[-1]
        grade = sum((total < point).astype(jnp.int32) for total in totals[:-1])
        factors = (padded.take(jnp.asarray(column), grade) for column in np.transpose(GRADES)[1:])
        return Normal.draw(self._graded(*factors), stream, statistics)

    def prior_cdf(self, y: Any, x: Vector) -> NDArray[Any]:
        return np.sum([share * Normal.prior_cdf(self._graded(*own), y, x) for share, *own in GRADES], axis=0)

    def prior_moments(self, x: Vector) -> tuple[Any, Any]:
        return self.mean, sum(
            share * Normal.prior_moments(self._graded(*own), x)[1] for share, *own in GRADES
        )
