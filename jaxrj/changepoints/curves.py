"""Draws of the signal, held as their segments: nothing here is of size draws × n."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.results.record import Arrays

_OWN = {"slopes": "slope", "sds": "noise", "roughness": "noise", "before": "", "after": "", "touched": ""}
_MOST_SEGMENTS = 2**21
_BAND_DRAWS = 1000
_BLOCK = 2**22  # values in hand at once


class Curves:
    """Every draw's segments, end to end. `heights` is a segment's level at its first index, and `slopes`,
    where a family has them, its rise per unit of x. Levels have a last axis of columns.

    The general model's states say themselves which of its `aspects` each change "touched", and what they were
    "before" and "after" it."""

    def __init__(
        self, states: Arrays, x: NDArray[Any], most: int | None = None, aspects: Sequence[str] = ()
    ) -> None:
        chains, kept, slots = states["heights"].shape[:3]
        self.draws = min(chains * kept, most or max(_BAND_DRAWS, _MOST_SEGMENTS // slots))
        chosen = np.unravel_index(np.linspace(0, chains * kept - 1, self.draws).astype(int), (chains, kept))
        begins = np.pad(states["locations"][chosen], ((0, 0), (1, 0)))
        active = begins >= 0
        self._states, self.x, self.n = states, x - x[0], len(x)
        self.start = begins[active]
        self.end = np.where(np.roll(self.start, -1) == 0, self.n, np.roll(self.start, -1))
        self.height = states["heights"][chosen][active].reshape(len(self.start), -1)
        self._own = {name: states[name][chosen][active] for name in _OWN if name in states}
        self.slope = self._own["slopes"].reshape(self.height.shape) if "slopes" in states else None
        self.touched = self._own.get("touched")
        self.aspects = list(aspects) or ["level", *(_OWN[name] for name in self._own)]

    def after(self, segment: NDArray[Any]) -> NDArray[Any]:
        """`(segments, aspects, columns)`, as each segment starts."""
        if "after" in self._own:
            return self._own["after"][segment]
        level = self.height.take(segment, axis=0)
        return np.stack([level, *(own[segment].reshape(level.shape) for own in self._own.values())], axis=1)

    def before(self, segment: NDArray[Any]) -> NDArray[Any]:
        """As `after`, just before each segment."""
        if "before" in self._own:
            return self._own["before"][segment]
        values = self.after(segment - 1)
        values[:, 0] = self.level(segment - 1, self.start[segment])
        return values

    def level(self, segment: NDArray[Any], index: NDArray[Any]) -> NDArray[Any]:
        if self.slope is None:
            return self.height.take(segment, axis=0)
        return (
            self.height[segment]
            + self.slope[segment] * (self.x[index] - self.x[self.start[segment]])[..., None]
        )

    def _spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """At each index, the mean over draws of its segment's value."""
        count = functools.partial(np.bincount, minlength=self.n + 1)
        steps = [count(self.start, column) - count(self.end, column) for column in values.T]
        return np.cumsum(steps, axis=1).T[: self.n] / self.draws

    def mean(self) -> NDArray[Any]:
        base = np.median(self.height, axis=0)  # so that a large offset costs no precision
        if self.slope is None:
            return base + self._spread(self.height - base)
        intercept = self.height - base - self.slope * self.x[self.start, None]
        return base + self._spread(intercept) + self._spread(self.slope) * self.x[:, None]

    def quantiles(self, p: list[float]) -> NDArray[Any]:
        """`(len(p), n, columns)`, from at most a thousand draws. They are computed where some draw turns a
        corner, and are straight in between."""
        few = Curves(self._states, self.x, _BAND_DRAWS)
        grid = np.linspace(0, self.n - 1, 2 if few.slope is None else 4096).astype(int)
        knots = np.unique(np.concatenate([grid, few.start, few.end - 1]))
        first, last = np.searchsorted(knots, few.start), np.searchsorted(knots, few.end)
        width, parts = max(1, _BLOCK // (few.draws * few.height.shape[1])), []
        for low in range(0, len(knots), width):
            covered = last.clip(low, low + width) - first.clip(low, low + width)
            segment = np.repeat(np.arange(len(first)), covered).reshape(few.draws, -1).T
            values = np.sort(few.level(segment, knots[low : low + width, None]), axis=1)
            parts.append(np.quantile(values, p, axis=1))
        at_knots = np.concatenate(parts, axis=1)
        left = np.repeat(np.arange(len(knots)), np.diff(knots, append=self.n))
        right = np.minimum(left + 1, len(knots) - 1)
        span = self.x[knots[right]] - self.x[knots[left]]
        share = np.divide(self.x - self.x[knots[left]], span, out=np.zeros(self.n), where=span > 0)
        return at_knots[:, left] + share[:, None] * (at_knots[:, right] - at_knots[:, left])
