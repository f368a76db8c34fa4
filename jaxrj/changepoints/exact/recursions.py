"""The posterior over segmentations at fixed shared parameters.

The prior on k is arbitrary, so the forward pass counts segments: step k holds, for every end, the total
weight of the ways to reach it with k changes. Usually one matrix serves every step. It is scaled by the
totals under a constant weight per segment, the tilt, and what it flushes to 0 is then bounded by those
totals. When that bound isn't negligible, the pass is repeated and rescales whenever a sum gets small.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.exact.links import FLUSH, Links, flushed_exp, tilted_totals

NEGLIGIBLE = 20.0  # a k this many powers of e under the total is left out
_ALWAYS_WHOLE = 48  # up to this many points, every k is computed to full relative precision
_SMALL_SUM = 1e-100
_RAISES = (0.0, 1.5, 3.0, 4.5, 6.0, 7.5, 9.0, 11.0, 13.0, 15.0, 18.0, 22.0, 30.0, 100.0)


class _Step(NamedTuple):
    before: NDArray[Any]  # of the links that made it
    at_starts: NDArray[Any]
    at_ends: NDArray[Any]


def tilt_at(log_weight: NDArray[Any], k: int) -> float:
    """The prior's log odds on one more change, near k."""
    allowed = np.flatnonzero(np.isfinite(log_weight))
    if len(allowed) < 2:
        return 0.0
    k = int(np.clip(k, allowed[0], allowed[-1] - 1))
    return float(log_weight[k + 1] - log_weight[k])


def upper_bounds(scores: NDArray[Any], log_weight: NDArray[Any], tilt: float) -> NDArray[Any]:
    """Chernoff's bounds on the log mass of every k, from tilts of `tilt` and more."""
    segments = np.arange(1, len(log_weight) + 1)
    bounds = [tilted_totals(scores, tilt + more)[-1] - (tilt + more) * segments for more in _RAISES]
    return log_weight + np.min(bounds, axis=0)


class Recursion:
    """`log_mass[k]` is the log of the total weight of the segmentations with k changes.

    It covers every k up to `horizon`, and goes on until the masses are falling and negligible beside their
    own total or beside `rival`, a log mass found elsewhere.
    """

    def __init__(
        self, scores: NDArray[Any], log_weight: NDArray[Any], tilt: float, horizon: int, rival: float
    ) -> None:
        self._scores, self._log_weight, self._rival = scores, log_weight, rival
        totals = tilted_totals(scores, tilt)
        self._bounds = totals[-1] - tilt * np.arange(1, len(log_weight) + 1)
        if len(scores) > _ALWAYS_WHOLE + 1:
            self._count(totals, horizon, rescale=False)
            known = len(self.log_mass)
            lost = np.max((self._bounds + log_weight)[:known]) - FLUSH + 3 * np.log(len(scores))
            if lost < max(self.log_total, rival) - NEGLIGIBLE:
                return
        else:
            horizon = len(log_weight)
        self._count(scores[:, 0], horizon, rescale=True)

    def _count(self, before: NDArray[Any], horizon: int, rescale: bool) -> None:
        self._links, self._steps = Links(self._scores, before), list[_Step]()
        reach = self._scores[:, 0]
        shortest = int(np.isfinite(reach).argmax())
        masses, covered = [reach[-1] + self._log_weight[0]], np.exp(reach[-1] - self._bounds[0])
        self.log_total = masses[0]
        for k in range(1, len(self._log_weight)):
            step, following = self._advance(reach)
            if rescale and step.at_ends[(k + 1) * shortest :].min() < _SMALL_SUM:
                self._links = Links(self._scores, reach)
                step, following = self._advance(reach)
            self._steps.append(step)
            reach = following
            masses.append(reach[-1] + self._log_weight[k])
            self.log_total = np.logaddexp(self.log_total, masses[-1])
            covered += np.exp(reach[-1] - self._bounds[k])  # the tilted distribution of k sums to 1
            # Changes may pay only in pairs, as a bump's do, so the masses are compared two at a time.
            if k >= max(horizon, 3) and covered > 0.999:
                last = max(masses[-2:])
                if last < min(max(masses[-4:-2]), max(self.log_total, self._rival) - NEGLIGIBLE):
                    break
        self.log_mass = np.array(masses)

    def _advance(self, reach: NDArray[Any]) -> tuple[_Step, NDArray[Any]]:
        links = self._links
        relative = np.where(np.isfinite(links.before), reach - links.before, -np.inf)
        relative[-1] = -np.inf  # no segment starts there
        top = np.nan_to_num(relative.max(), neginf=0.0)
        at_starts = flushed_exp(relative - top)
        at_ends = links.forward(at_starts)
        return _Step(links.before, at_starts, at_ends), links.after + top + np.log(at_ends)

    def _backwards(self, most: int) -> Iterator[tuple[int, Links, _Step]]:
        for k in range(most, 0, -1):
            step = self._steps[k - 1]
            if step.before is not self._links.before:
                self._links = Links(self._scores, step.before)
            yield k, self._links, step

    def look_back(self, rng: np.random.Generator, draws: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The probability of a change at each point, and `draws` rows of changes padded with -1."""
        n, chance = len(self._scores) - 1, np.exp(self.log_mass - self.log_total)
        chance[chance < 1e-14] = 0.0
        counts = rng.choice(len(chance), draws, p=chance / chance.sum())
        changes, ends = np.full((draws, counts.max(initial=0)), -1), np.full(draws, n)
        probability, here = np.zeros(n + 1), np.zeros(n + 1)
        for k, links, step in self._backwards(np.flatnonzero(chance)[-1]):
            here[n] = chance[k]  # `here` is the probability that segment k + 1 ends at each point
            flow = np.divide(here, step.at_ends, out=np.zeros(n + 1), where=here > 1e-30)
            here = step.at_starts * links.backward(flow)
            probability += here
            if (active := counts >= k).any():
                changes[active, k - 1] = ends[active] = links.draw_starts(rng, step.at_starts, ends[active])
        return probability[:n], changes
