"""The general model laid out on a series' times and covariates: its terms, regressors and priors.

The sampler and `simulate` both read their priors from here. Units are those of `state`.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import cycles
from jaxrj.changepoints.families.response import BOOLEAN
from jaxrj.changepoints.families.structural import Structural
from jaxrj.changepoints.structural.pilot import standardised
from jaxrj.changepoints.structural.state import BLOCK, NoisePrior, Terms

LEVEL_ODDS = 1.0  # of a mark of either size; every other mark's odds are beside these
_NOISE_ODDS = 0.1
_SMALL_JUMP = 0.2  # in spreads
_LARGEST_SHOCK = 0.04  # likewise
_FASTEST = 5.0  # in noises: with no noise at all, steps of a wander come to 2 or 3 of what is taken for it
_RARITY = 2.5  # see `_sparse`
_OFF = 1e-12, 1e-12  # the range of a standard deviation that is all but 0
_VARIANCES = 6  # the choices for a harmonic
# For each component: its concentration, its mean's sd in noises and in spreads, and its typical sd.
_COMPONENTS = np.array([[12.0, 1e-6, 0, 0.5], [0.15, 0, 1, 3.0], [0.15, 0, 1, 1.0], [0.15, 2, 0, 1.0]])


class Term(NamedTuple):
    name: str  # what a change in it is called
    odds: float
    jump_sd: Any
    first_sd: tuple[Any, Any]  # the range of a standard deviation that is learnt
    step_sd: tuple[Any, Any] = _OFF
    mean: float = 0.0
    regressor: Any = None  # (n,), where it is known in advance


class Block(NamedTuple):
    values: NDArray[Any]  # (n, BLOCK)
    owner: int
    variances: NDArray[Any]  # (_VARIANCES, columns)


def _blocks(values: NDArray[Any], owner: int, variances: NDArray[Any]) -> list[Block]:
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % BLOCK)))
    return [Block(padded[:, i : i + BLOCK], owner, variances) for i in range(0, padded.shape[1], BLOCK)]


def _sparse(unseen: Any, most: Any) -> tuple[Any, Any]:
    """A log-uniform range that reaches far below what could be seen, so the part is most likely absent."""
    return most * (unseen / most) ** _RARITY, most


class Design:
    """Its columns are those of y, and then one boolean for each whose zeros are a process of their own."""

    def __init__(
        self,
        family: Structural,
        periods: Sequence[float],
        breaking: Sequence[str] | None,
        x: NDArray[Any],
        covariates: dict[str, NDArray[Any]],
    ) -> None:
        self.family, self.x, self.n, self.names = family, x, len(x), list(covariates)
        self.with_zeros = [j for j, response in enumerate(family.responses) if response.zeros]
        self.responses = [*family.responses, *[BOOLEAN] * len(self.with_zeros)]
        self.boolean = np.array([response.link == "probit" for response in self.responses])
        self.spread = np.array([response.spread / response.noise for response in self.responses])
        self.unit_of_time = float(np.ptp(x)) / max(self.n - 1, 1) or 1.0
        self.elapsed = np.diff(x, prepend=x[0]) / self.unit_of_time
        self.covariates = np.array(list(covariates.values())).reshape(-1, self.n).T
        self.origins, self.units = standardised(self.covariates)
        self.breaking = [name for name in self.names if breaking is None or name in breaking]
        self.frequencies = cycles.frequencies(
            [cycles.Cycle(*c) for c in zip(periods, family.harmonics, strict=True)]
        )
        self.first_cycle = 1 + family.factors + len(self.breaking)
        self.terms, self.blocks = self.at(x, self.covariates)

    @classmethod
    def of(
        cls, model: Any, x: NDArray[Any], covariates: NDArray[Any] | None, names: Sequence[str]
    ) -> "Design":
        """For a `Changepoints` whose defaults are settled."""
        named = dict(zip(names, () if covariates is None else covariates.T, strict=True))
        return cls(model.family, model.period, model.breaking, x, named)

    def _slow(self, unseen: float, most: float) -> tuple[Any, Any]:
        """The range of a wander, from where it would go unseen in the whole series."""
        most = np.where(self.boolean, math.sqrt(unseen * most), most)
        return _sparse(unseen, most) if self.family.wander else _OFF

    def at(self, x: NDArray[Any], covariates: NDArray[Any]) -> tuple[list[Term], list[Block]]:
        """The terms and the blocks, with their regressors at any times."""
        n, spread, covariates = self.n, self.spread, (covariates - self.origins) / self.units
        slope = Term(
            "slope",
            0.3,
            4 * spread / n,
            _sparse(0.01 / n**1.5, 4 * spread / n),
            self._slow(0.01 / n**2, _FASTEST),
        )
        terms = [slope if self.family.trend else Term("slope", 0.0, 0.0, _OFF)]
        terms += [Term("correlation", 0.2, 1.0, (1.0, 1.0))] * self.family.factors
        for name in self.breaking:
            regressor = covariates[:, self.names.index(name)]
            terms.append(
                Term(name, 0.6 / len(self.breaking), spread / 2, (spread / 2,) * 2, regressor=regressor)
            )
        blocks = _blocks(covariates, 0, np.tile(4 * spread**2, (_VARIANCES, 1)))
        for frequencies in self.frequencies:
            waves = cycles.harmonics(x - self.x[0], frequencies)
            blocks += _blocks(waves, len(terms), np.geomspace(0.02, spread, _VARIANCES) ** 2)
            terms.append(Term("season", 0.04, 0.7, (0.1, 0.1), self._slow(0.003 / n, 0.03), mean=1.0))
            step_sd = self._slow(0.03 / n, 0.1)
            terms += [
                Term("season", 0.005, spread / 2, (0.3, 0.3), step_sd, regressor=wave) for wave in waves.T[:2]
            ]
        return terms, blocks

    def loadings(self, coefficients: NDArray[Any]) -> NDArray[Any]:
        """`State.loadings` for these coefficients, with the common factors at 0."""
        loadings = np.zeros((len(self.terms), self.n, len(self.responses)))
        for own, term in zip(loadings, self.terms, strict=True):
            own += 0.0 if term.regressor is None else term.regressor[:, None]
        for block, own in zip(self.blocks, coefficients, strict=False):
            loadings[block.owner] += block.values @ own
        return loadings

    def weights(self, data: dict[str, Any], usual: dict[str, Any] | None = None) -> NDArray[Any]:
        """`(points or 1, columns)`: the known factor in the noise's precision."""
        return np.column_stack(
            np.broadcast_arrays(*(np.ravel(r.weights(data, usual)) for r in self.responses))
        )

    def _by_column(self, values: Any) -> NDArray[Any]:
        return np.array([np.broadcast_to(value, self.spread.shape) for value in values], float)[..., None]

    @functools.cached_property
    def term_priors(self) -> Terms:
        def bounds(term: Term, end: int) -> NDArray[Any]:
            innovation = (0.02, np.where(self.boolean, 0.7, _FASTEST))[end]
            wander, *own = (
                np.log(each[end])
                for each in (self._slow(0.01 / self.n, _FASTEST), term.step_sd, term.first_sd)
            )
            tail = (-0.5, 1.5)[end] * self.family.wander
            return self._by_column([np.log(innovation), end, (-0.95, 0.6)[end], wander, tail, *own])

        return Terms(
            np.int32(len(self.terms)),
            np.array([term.mean for term in self.terms]),
            self._by_column(term.jump_sd**2 for term in self.terms),
            self._by_column(term.odds for term in self.terms),
            *(np.array([bounds(term, end) for term in self.terms]) for end in (0, 1)),
        )

    @property
    def level_variances(self) -> tuple[NDArray[Any], ...]:
        """Of the first level, of a small jump and of a large one."""
        return tuple((share * self.spread[:, None]) ** 2 for share in (2.0, _SMALL_JUMP, 1.0))

    @property
    def shock_variance(self) -> NDArray[Any]:
        return (_LARGEST_SHOCK * self.spread[:, None]) ** 2

    @functools.cached_property
    def noise_prior(self) -> NoisePrior:
        """A boolean shows nothing of its noise, which is therefore held to the standard normal."""
        concentration, noises, spreads, sd = _COMPONENTS[: self.family.components].T[..., None]
        first = np.arange(len(sd))[:, None] == 0
        free = concentration, noises + spreads * self.spread, 0.5, 0.5 * sd**2
        held = np.where(first, 1e9, 1.0), 1e-6, 1e6, 1e6
        parts = [np.where(self.boolean, a, b + 0 * sd)[..., None] for a, b in zip(held, free, strict=True)]
        odds = np.where(self.boolean, 0.0, _NOISE_ODDS * self.family.noise_changes)
        return NoisePrior._make([*parts, np.full((len(odds), 1), 0.1), odds[:, None]])

    @property
    def reach(self) -> NDArray[Any]:
        """What multiplies the odds of each mark, in the two equally likely classes of change."""
        return np.array([1.0, 0.3 / len(self.spread)] if len(self.spread) > 1 else [1.0])

    @functools.cached_property
    def odds(self) -> NDArray[Any]:
        """`(2 + terms, columns)`: of a mark in the level, the noise and each term."""
        level = np.full(self.spread.shape, 2 * LEVEL_ODDS)
        return np.vstack([level, self.noise_prior.odds[:, 0], self.term_priors.odds[..., 0]])

    @property
    def log_share(self) -> NDArray[Any]:
        logs = np.log1p(self.reach[:, None, None] * self.odds).sum(axis=(1, 2))
        return -math.log(len(logs)) - logs - np.log(-np.expm1(-logs))
