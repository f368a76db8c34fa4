"""The recursions at each position of the shared parameters, and the mixture of their posteriors."""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.exact.recursions import NEGLIGIBLE, Recursion, tilt_at, upper_bounds
from jaxrj.changepoints.posterior import Posterior
from jaxrj.changepoints.stack import in_blocks
from jaxrj.changepoints.target import Target
from jaxrj.jump import compiled
from jaxrj.jump.padded import widen

_COMPILED_FROM = 400  # points; below this, compiling would cost more than it saves
_BLOCK = 2**15


@compiled.jit
def _compiled_scores(target: Target, free: Any, start: Any, end: Any) -> Any:
    return target.at(free).score(start, end)


class Nodes:
    """Solves one posterior at any position. Each answer tells the next where k is and what is negligible."""

    def __init__(self, posterior: Posterior) -> None:
        self._target, self._n = posterior.target, posterior.n
        self._log_weight = posterior.model.log_weight(posterior.n, posterior.most + 1)
        self._below = np.tri(self._n + 1, k=-1, dtype=bool)
        end, start = np.nonzero(self._below)
        self._segments: Any = start, end
        if self._compiled:
            shape = -(-len(start) // _BLOCK), _BLOCK
            blocks = zip(*(np.resize(a.astype(np.int32), shape) for a in (start, end)), strict=True)
            self._on_device, self._segments = jax.device_put((self._target, list(blocks)))
        self._tilt = tilt_at(self._log_weight, 4)
        self.horizon = posterior.fewest  # the largest k that has mattered anywhere
        self.highest = -np.inf
        self._last: tuple[bytes, Recursion] | None = None

    @property
    def _compiled(self) -> bool:
        return self._n >= _COMPILED_FROM and bool(self._target.family.learnt())

    def _weights(self, free: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Every segment's score by (end, start), and the log weight of each k with the parameters' terms."""
        if self._compiled:
            flat = np.concatenate([_compiled_scores(self._on_device, free, *part) for part in self._segments])
        else:
            flat = in_blocks(self._target.at(free).score, *self._segments)
        scores = np.full(self._below.shape, -np.inf)
        scores[self._below] = np.fmax(flat[: self._n * (self._n + 1) // 2], -np.inf)  # NaN counts as -inf
        family = self._target.family
        common = family.at(free).log_common(self._target.tables) + family.log_prior(free)
        return scores, self._log_weight + np.fmax(float(common), -np.inf)

    def solve(self, free: NDArray[Any], survey: bool = False) -> Recursion | None:
        """None where there is no mass worth counting. A survey bounds every k that it leaves out."""
        scores, log_weight = self._weights(free)
        tilt, horizon = self._tilt, self.horizon
        if survey:
            bounds = upper_bounds(scores, log_weight, min(tilt, tilt_at(self._log_weight, 0)))
            open_ = np.flatnonzero(bounds > self.highest - NEGLIGIBLE)
            if not len(open_):
                return None
            tilt, horizon = tilt_at(self._log_weight, int(bounds.argmax())), int(open_[-1])
        if self._last and self._last[0] == free.tobytes() and len(self._last[1].log_mass) > horizon:
            return self._last[1]
        self._last = None  # its matrices are large
        found = Recursion(scores, log_weight, tilt, horizon, self.highest)
        if not np.isfinite(found.log_total):
            return None
        self._last = free.tobytes(), found
        if found.log_total > self.highest:
            if found.log_total > self.highest + NEGLIGIBLE:
                self.horizon = 0
            self.highest, self._tilt = (
                found.log_total,
                tilt_at(self._log_weight, int(found.log_mass.argmax())),
            )
        self.horizon = np.flatnonzero(found.log_mass > self.highest - NEGLIGIBLE).max(initial=self.horizon)
        return found


class NodeAverage:
    """Averages nodes as they come. A node takes over each draw with probability its share of the mass so far,
    which leaves independent draws from the whole mixture with no second pass."""

    def __init__(self, nodes: Nodes, rng: np.random.Generator, n: int, size: int, draws: int) -> None:
        self._nodes, self._rng, self._log_total = nodes, rng, -np.inf
        self.probability = np.zeros(n)
        self.changes, self.free = np.full((draws, 1), -1), np.zeros((draws, size))

    def add(self, free: NDArray[Any]) -> NDArray[Any]:
        """Returns the node's log mass at each k."""
        found = self._nodes.solve(free)
        if found is None:
            return np.array([-np.inf])
        self._log_total = np.logaddexp(self._log_total, found.log_total)
        if found.log_total > self._nodes.highest - NEGLIGIBLE:
            share = np.exp(found.log_total - self._log_total)
            taken = self._rng.random(len(self.free)) < share
            probability, changes = found.look_back(self._rng, int(taken.sum()))
            self.probability += share * (probability - self.probability)
            slots = max(self.changes.shape[1], changes.shape[1] + 1)
            self.changes = widen(self.changes, slots, -1)
            self.changes[taken], self.free[taken] = widen(changes, slots, -1), free
        return found.log_mass
