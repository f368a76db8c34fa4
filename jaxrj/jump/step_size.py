"""Step sizes from warm-up: one step of Robbins and Monro (1951) on the log of the size, after each window.

A window pools all chains, so its acceptance rate is precise, and the gain needn't decay as dual averaging's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Adaptation(NamedTuple):
    acceptance: float  # the rate to aim for
    gain: float
    sizes: tuple[float, float]  # the least and the greatest
    factors: tuple[float, float] = (0.0, np.inf)  # the same, for the change after one window
    link: Callable[[Any], Any] = np.log  # the scale on which rates are compared

    def update(self, size: Any, acceptance: Any) -> Any:
        factor = np.exp(self.gain * (self.link(acceptance) - self.link(self.acceptance)))
        return np.clip(size * np.clip(factor, *self.factors), *self.sizes)
