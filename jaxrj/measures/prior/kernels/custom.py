"""A kernel of the user's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.jump import elementary, padded
from jaxrj.measures.prior.kernels.base import Kernel
from jaxrj.priors.settings import choice, settings, static

_POINTS = 2048
_DEEPEST = 300.0  # log K below this counts as K = 0
_FLAT = 1e-12


@settings
class Custom(Kernel):
    """profile(decay × ‖x - τ‖).

    Args:
        profile: maps a NumPy array of distances to weights. It is 1 at 0, never rises, and falls to 0. It is
            tabulated at once, so a saved fit doesn't need the function.
        decay: one over the length scale.
        one_sided: whether the weight is 0 until x has passed τ, as in `OrnsteinUhlenbeck`.
    """

    profile: Any = static(None)  # then the range of log distance, and log(-log K) at even steps across it
    decay: Any = None
    one_sided: bool = static(False)  # type: ignore[misc]

    def __post_init__(self) -> None:
        Kernel.__post_init__(self)
        choice("one_sided", self.one_sided, (True, False))
        if callable(self.profile):
            vars(self).update(profile=_tabulate(self.profile))
        elif not (isinstance(self.profile, tuple) and len(self.profile) == _POINTS + 2):
            raise ValueError(
                f"profile must be a function of distance, such as lambda r: np.exp(-r), not {self.profile!r}."
            )

    def __repr__(self) -> str:
        return f"Custom(<profile>, decay={self.decay!r}, one_sided={self.one_sided})"

    def log_profile(self, squared: Any) -> Any:
        xp, (low, high), table = elementary.namespace(squared), self.profile[:2], np.array(self.profile[2:])
        place = (elementary.log(xp.maximum(squared, 1e-300)) / 2 - low) * ((_POINTS - 1) / (high - low))
        index = xp.fmin(xp.fmax(place, 0), _POINTS - 2).astype(np.int32)  # padding is NaN
        log_depth = padded.take(table, index) + padded.take(np.diff(table), index) * (place - index)
        return xp.where(place <= _POINTS - 1, -elementary.exp(xp.minimum(log_depth, 10.0)), -np.inf)

    def reach(self, depth: Any) -> Any:
        xp, (low, high), table = elementary.namespace(depth), self.profile[:2], np.array(self.profile[2:])
        log_depth = elementary.log(xp.maximum(depth, 2 * _FLAT))
        return xp.exp(xp.interp(log_depth, table, np.linspace(low, high, _POINTS)))


def _tabulate(profile: Callable[[NDArray[Any]], Any]) -> tuple[float, ...]:
    def depth(distance: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            try:
                weight = np.broadcast_to(np.asarray(profile(distance), float), distance.shape)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"profile must map a NumPy array of distances to weights: {error}"
                ) from error
            if (bad := ~(weight >= 0)).any():
                raise ValueError(
                    f"profile({distance[bad][0]:.4g}) is {weight[bad][0]:.4g}. Return 0 beyond the edge."
                )
            return -np.log(weight)

    distance = np.concatenate([[0], np.geomspace(1e-9, 1e9, 4001)])
    coarse = depth(distance)
    if abs(coarse[0]) > 1e-6 or coarse[1] > 0.01:
        raise ValueError(
            f"profile must start from 1 at distance 0, not {np.exp(-coarse[1]):.4g}. Rescale it."
        )
    if (bad := np.diff(np.exp(-coarse)) > 1e-7).any():
        raise ValueError(f"profile rises at distance {distance[bad.argmax()]:.4g}. It must never rise.")
    if coarse[-1] < 15:
        raise ValueError("profile must fall to 0 at long distances, or every atom would reach every x.")
    scale = distance[np.argmax(coarse > 1)]
    inside, outside = 0.0, 1e4 * scale
    for _ in range(50):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if depth(np.array([middle]))[0] < _DEEPEST else (inside, middle)
    low, high = np.log(1e-5 * scale), np.log(inside)
    depths = np.clip(depth(np.minimum(np.exp(np.linspace(low, high, _POINTS)), inside)), _FLAT, _DEEPEST)
    table = np.maximum.accumulate(np.log(depths)) + 1e-10 * np.arange(_POINTS)  # strictly rising, to invert
    return tuple(np.concatenate([[low, high], table]).tolist())
