"""The law of the jumps, as tables that compiled code can read at any mass and form.

At each x, weights J K(x, τ) under a cutoff ε are replaced by their expected total, the *dust*, whose atoms
are all distinct. Those weights have the marginal's own Lévy density, so ε depends on the marginal alone.
"""

import functools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray
from scipy import special

from jaxrj.jump.elementary import namespace
from jaxrj.jump.padded import take
from jaxrj.measures.prior.intensities import log_intensity
from jaxrj.measures.prior.kernels import Kernel
from jaxrj.measures.prior.marginals import Marginal
from jaxrj.priors.settings import replace

LOST_TIES = 1e-3  # the most prior probability that two draws at one x share an atom of the dust
LARGEST_SHARE = 2e-3  # the most that ε may be of a typical normaliser

TOP, _SPAN, _POINTS = 5.0, 235.0, 1024
_LEVELS = TOP - _SPAN * np.linspace(0, 1, _POINTS) ** 2  # of log J, falling
_LOG_MASSES = np.linspace(-6.0, 10.0, 161)
_LOGITS = np.linspace(-7.0, 5.0, 49)  # of the form, when it is learnt
_NOTHING = 1e-300


def _cell_masses(log_density: NDArray[Any]) -> NDArray[Any]:
    """Between neighbouring levels, for a log density that is linear there."""
    high = np.maximum(log_density[:-1], log_density[1:])
    return np.exp(high) * special.exprel(-np.abs(np.diff(log_density))) * -np.diff(_LEVELS)


def _log_means_below(log_levy: NDArray[Any]) -> NDArray[Any]:
    """log ∫ J w(J) dJ up to each level. Under the lowest, w goes on as a power."""
    terms = log_levy + _LEVELS
    rest = math.exp(terms[-1]) / max((terms[-2] - terms[-1]) / (_LEVELS[-2] - _LEVELS[-1]), 1e-3)
    return np.log(np.cumsum(np.append(_cell_masses(terms), rest)[::-1])[::-1] + _NOTHING)


class _Transforms:
    """Integrals against exp(-u J), on a grid of u."""

    def __init__(self) -> None:
        self.log_u = np.arange(-16.0, _SPAN - TOP, 0.25)
        scaled = np.exp(np.minimum(self.log_u[:, None] + (_LEVELS[1:] + _LEVELS[:-1])[None, :] / 2, 7.0))
        self.lost, self.squared = -np.expm1(-scaled), scaled**2 * np.exp(-scaled)

    def cutoffs(self, log_levy: NDArray[Any]) -> NDArray[Any]:
        """log ε at each mass. Two draws tie on a jump J with probability ∫ u J² exp(-u J - mass ψ(u)) du."""
        cells, masses = _cell_masses(log_levy), np.exp(_LOG_MASSES)
        exponent = self.lost @ cells
        ties = 0.25 * masses[:, None] * (np.exp(-np.outer(masses, exponent)) @ self.squared) * cells
        ties[:, -1] += np.exp(-masses * exponent[-1])
        below = np.log(np.cumsum(ties[:, ::-1], axis=1) + _NOTHING)
        by_ties = [np.interp(math.log(LOST_TIES), row, _LEVELS[-2::-1]) for row in below]
        typical = -np.interp(-_LOG_MASSES, np.log(exponent + _NOTHING), self.log_u)
        return np.clip(np.minimum(by_ties, typical + math.log(LARGEST_SHARE)), _LEVELS[-2], 0.0)


def _between(position: Any, length: int) -> tuple[Any, Any]:
    xp = namespace(position)
    position = xp.clip(position, 0, length - 1)
    index = xp.minimum(xp.asarray(position).astype(np.int32), length - 2)
    return index, position - index


def _read(table: Any, row: Any, column: Any) -> Any:
    """Interpolate at fractional indices."""
    rows, columns = table.shape
    flat, (at, along) = table.reshape(-1), _between(column, columns)

    def in_row(first: Any) -> Any:
        return (1 - along) * take(flat, first + at) + along * take(flat, first + at + 1)

    if rows == 1:
        return in_row(0)
    lower, up = _between(row, rows)
    return (1 - up) * in_row(lower * columns) + up * in_row((lower + 1) * columns)


def _column(level: Any) -> Any:
    xp = namespace(level)
    return xp.sqrt(xp.maximum(TOP - level, 0.0) * ((_POINTS - 1) ** 2 / _SPAN))


class Jumps(NamedTuple):
    """Tables with a row for each form. Methods take a fixed marginal's `row`, and work on the host too.
    Intensities are at unit mass, per unit of standardised volume."""

    densities: Any  # of log J
    moments: tuple[Any, ...]  # entry m is log ∫ reach(log J - level)^m w*(J) dJ above each level
    means: Any
    cutoffs: Any

    @classmethod
    def of(cls, kernel: Kernel, marginal: Marginal, dimensions: int) -> "Jumps":
        """Raises ValueError if no intensity gives this marginal under this kernel."""
        return cls._at_unit_scale(
            replace(kernel, **{kernel.field: 1.0}), replace(marginal, mass=1.0), dimensions
        )

    @classmethod
    @functools.lru_cache(16)  # the tables take longer than a small fit, and many series share them
    def _at_unit_scale(cls, kernel: Kernel, marginal: Marginal, dimensions: int) -> "Jumps":
        forms = [marginal]
        if marginal.form is not None and marginal.form in marginal.learnt():
            low, high = marginal.learnt()[marginal.form].support
            forms = [replace(marginal, **{marginal.form: f}) for f in special.expit(_LOGITS).clip(low, high)]
        floor = math.log(_NOTHING)
        densities = [log_intensity(kernel, form, dimensions, _LEVELS[::-1])[::-1] for form in forms]
        densities = [np.maximum(density, floor) for density in densities]
        levies = [np.maximum(form.log_levy(_LEVELS), floor) for form in forms]
        depths = (_LEVELS[1:] + _LEVELS[:-1])[:, None] / 2 - _LEVELS[None, :]
        reach = np.asarray(kernel.reach(np.maximum(depths, 0.0)))
        cells, transforms = np.array([_cell_masses(density) for density in densities]), _Transforms()
        return cls(
            np.array(densities),
            tuple(np.log(cells @ ((depths > 0) * reach**m) + _NOTHING) for m in range(dimensions + 1)),
            np.array([_log_means_below(levy) for levy in levies]),
            np.array([transforms.cutoffs(levy) for levy in levies]),
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        """For a file."""
        return {f"jump_{name}": np.array(table) for name, table in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> "Jumps":
        densities, moments, means, cutoffs = (arrays[f"jump_{name}"] for name in cls._fields)
        return cls(densities, tuple(moments), means, cutoffs)

    def row(self, marginal: Marginal) -> Any:
        if len(self.densities) == 1:
            return 0.0
        form = vars(marginal)[str(marginal.form)]
        return (namespace(form).log(form / (1 - form)) - _LOGITS[0]) / (_LOGITS[1] - _LOGITS[0])

    def cutoff(self, row: Any, mass: Any) -> Any:
        """log ε."""
        column = (namespace(mass).log(mass) - _LOG_MASSES[0]) / (_LOG_MASSES[1] - _LOG_MASSES[0])
        return _read(self.cutoffs, row, column)

    def dust(self, row: Any, mass: Any, cutoff: Any) -> Any:
        return mass * namespace(cutoff).exp(_read(self.means, row, _column(cutoff)))

    def log_density(self, row: Any, log_jump: Any) -> Any:
        value = _read(self.densities, row, _column(log_jump))
        return namespace(value).where(log_jump < TOP, value, -np.inf)

    def log_tail(self, row: Any, level: Any, moment: int = 0) -> Any:
        """The log of the expected number of jumps with log J above `level`."""
        return _read(self.moments[moment], row, _column(level))

    def invert_tail(self, row: Any, log_tail: Any) -> Any:
        xp, tails = namespace(row, log_tail, self.means), self.moments[0]

        def halve(turn: Any, column: Any) -> Any:
            further = column + (_POINTS // 2 >> turn)
            return xp.where(_read(tails, row, further) <= log_tail, further, column)

        column = xp.zeros(np.broadcast_shapes(np.shape(row), np.shape(log_tail)), np.int32)
        turns = _POINTS.bit_length() - 1
        if xp is jnp:
            column = lax.fori_loop(np.int32(0), np.int32(turns), halve, column)
        else:
            for turn in range(turns):
                column = halve(turn, column)
        low, high = _read(tails, row, column), _read(tails, row, column + 1)
        along = xp.clip((log_tail - low) / xp.maximum(high - low, _NOTHING), 0.0, 1.0)
        return TOP - _SPAN * ((column + along) / (_POINTS - 1)) ** 2
