"""A marginal of the user's own."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.measures.prior.marginals.base import Marginal
from jaxrj.priors.continuous import parameter
from jaxrj.priors.settings import settings, static

_GRID = 1 + np.sinh(np.linspace(math.asinh(-232), math.asinh(4.5), 1200))
_FLOOR = -600.0
_RARE = math.log(1e-9)


@settings
class Custom(Marginal):
    """w(J) = mass × levy(J).

    Args:
        levy: maps a NumPy array of jumps to their Lévy density. It is smooth, with infinitely many small
            jumps of finite sum. It is tabulated at once, so a saved fit doesn't need the function.
        mass: a multiplier, which may be given a prior.
        unit: is set to the size of jump that counts as 1 inside. Normalising makes it immaterial.
    """

    levy: Any = static(default=None)  # then log(J levy(J)) on the grid of log(J / unit)
    mass: Any = 1.0
    unit: float = static(default=1.0)

    def __post_init__(self) -> None:
        vars(self).update(mass=parameter("mass", self.mass, 0))
        if callable(self.levy):
            table, unit = _tabulate(self.levy)
            vars(self).update(levy=table, unit=unit)
        elif not (isinstance(self.levy, tuple) and len(self.levy) == len(_GRID)):
            raise ValueError(
                f"levy must be a function of the jump, such as lambda j: np.exp(-j) / j, not {self.levy!r}."
            )

    def __repr__(self) -> str:
        return f"Custom(<levy>, mass={self.mass!r})"

    def log_levy(self, log_jump: NDArray[Any]) -> NDArray[Any]:
        inside = np.clip(log_jump, _GRID[0], _GRID[-1])
        return np.where(log_jump > _GRID[-1], _FLOOR, _spline(self.levy)(inside))

    def levy_decline(self, log_jump: NDArray[Any]) -> NDArray[Any]:
        return -_spline(self.levy)(np.clip(log_jump, _GRID[0], _GRID[-1]), 1)


@functools.lru_cache(8)
def _spline(table: tuple[float, ...]) -> Any:
    from scipy import interpolate

    return interpolate.CubicSpline(_GRID, table)


def _tabulate(levy: Callable[[NDArray[Any]], Any]) -> tuple[tuple[float, ...], float]:
    def log_levy(log_jump: NDArray[Any]) -> NDArray[Any]:
        jump = np.exp(log_jump)
        with np.errstate(all="ignore"):
            try:
                density = np.broadcast_to(np.asarray(levy(jump), float), jump.shape)
            except (TypeError, ValueError) as error:
                raise ValueError(f"levy must map a NumPy array of jumps to densities: {error}") from error
            if (bad := ~((density >= 0) & (density < np.inf))).any():
                raise ValueError(
                    f"levy({jump[bad][0]:.4g}) is {density[bad][0]:.4g}. It must be finite and not negative."
                )
            return np.maximum(np.log(density) + log_jump, _FLOOR)

    wide = np.arange(-40, 100, 0.125)
    common = np.flatnonzero(log_levy(wide) > _RARE)
    if not len(common) or common[-1] == len(wide) - 1:
        raise ValueError("levy must have its largest jumps between 1e-17 and 1e43. Rescale it, or temper it.")
    largest = wide[common[-1]]
    shift = 0.0 if 2 < largest < 4 else largest - 3
    table = log_levy(_GRID + shift)
    deepest, deep = np.interp([-230, -115], _GRID, table)
    if deepest < deep - 2 or deepest == _FLOOR:
        raise ValueError(
            "levy has finitely many jumps, so there may be no atom to normalise. It must grow at least as "
            "fast as 1 / J near 0."
        )
    if deepest - deep > 0.99 * 115:
        raise ValueError(
            "levy's small jumps have an infinite sum. It must grow more slowly than 1 / J² near 0."
        )
    kinks = np.abs(np.diff(np.diff(table) / np.diff(_GRID)))
    if (bad := (kinks > 2) & (table[:-2] > _RARE)).any():
        at = math.exp(_GRID[1:-1][bad][0] + shift)
        raise ValueError(f"levy changes abruptly near {at:.3g}. It must be smooth, so taper it there.")
    return tuple(table.tolist()), math.exp(shift)
