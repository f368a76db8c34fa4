"""One step of the recursions, as a product of a matrix and a vector.

`scores[end, start]` is a segment's log weight. The scores span thousands of powers of e, so they are
exponentiated relative to a guess at the vector that they will meet, and each row relative to its largest.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FLUSH = 345.0  # anything this many powers of e under the largest is 0, so that no product is subnormal
_ROWS = 256


def flushed_exp(values: NDArray[Any]) -> NDArray[Any]:
    return np.exp(values, out=np.zeros(values.shape), where=values > -FLUSH)


def tilted_totals(scores: NDArray[Any], tilt: float) -> NDArray[Any]:
    """For each end, the log of the total weight of all ways to reach it, with `tilt` added per segment."""
    totals = np.full(len(scores), -np.inf)
    totals[0] = 0.0
    for end in range(1, len(scores)):
        terms = totals[:end] + scores[end, :end]
        if (top := terms.max()) > -np.inf:
            terms -= top
            totals[end] = tilt + top + np.log(np.exp(terms[terms > -50.0]).sum())
    return totals


class Links:
    """exp(scores[end, start] + before[start] - after[end]), in bands of rows less their leading zeros."""

    def __init__(self, scores: NDArray[Any], before: NDArray[Any]) -> None:
        self.before, self.after = before, np.zeros(len(scores))
        self._bands: list[tuple[slice, slice, NDArray[Any]]] = []
        reached = int(np.isfinite(before).argmax())
        for low in range(0, len(scores), _ROWS):
            ends = slice(low, min(low + _ROWS, len(scores)))
            first = min(reached, ends.stop - 1)
            terms = scores[ends, first : ends.stop] + before[first : ends.stop]
            self.after[ends] = np.nan_to_num(terms.max(axis=1), neginf=0.0)
            terms -= self.after[ends, None]
            zeros = int((terms.max(axis=0) > -FLUSH).argmax())
            self._bands.append((ends, slice(first + zeros, ends.stop), flushed_exp(terms[:, zeros:])))

    def forward(self, at_starts: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([band @ at_starts[starts] for _, starts, band in self._bands])

    def backward(self, at_ends: NDArray[Any]) -> NDArray[Any]:
        at_starts = np.zeros(len(at_ends))
        for ends, starts, band in self._bands:
            if at_ends[ends].any():
                at_starts[starts] += at_ends[ends] @ band
        return at_starts

    def draw_starts(
        self, rng: np.random.Generator, at_starts: NDArray[Any], ends: NDArray[Any]
    ) -> NDArray[Any]:
        """For each of `ends`, a start in proportion to its term in `forward(at_starts)`."""
        drawn = np.empty_like(ends)
        for index in np.unique(ends // _ROWS):
            rows, starts, band = self._bands[index]
            inside = ends // _ROWS == index
            distinct, which = np.unique(ends[inside], return_inverse=True)
            shares = np.cumsum(band[distinct - rows.start] * at_starts[starts], axis=1)
            # Raising each row by its number makes one increasing list, for one search.
            shares = shares / shares[:, -1:] + np.arange(len(distinct))[:, None]
            wanted = which + rng.uniform(1e-12, 1 - 1e-12, len(which))
            drawn[inside] = starts.start + np.searchsorted(shares.ravel(), wanted) - which * band.shape[1]
        return drawn
