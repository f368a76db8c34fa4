"""Convergence diagnostics for many short chains.

Nested R-hat (Margossian and others 2024) compares superchains: groups of chains that share a start. It nears
1 only when chains forget their starts, however short each chain is. Draws are rank-normalised, split and
folded as in Vehtari and others (2021), so that it sees differences in scale as well as in location.
"""

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.results.record import Record

SUPERCHAINS = 16
MAX_RHAT = 1.01
MIN_ESS = 400
MAX_ERROR = 0.01
_MAX_DRIFT = 4.0
_SLAB = 2**15  # draws judged at a time, so that temporary arrays stay in the cache
_RARE = 0.01  # an event nearer than this to never or always can't be far wrong, and is judged by its error


@dataclasses.dataclass(frozen=True)
class Diagnostics:
    """How far a run can be trusted. Vector quantities and events are represented by their worst entry."""

    nested_rhat: dict[str, float]
    ess: dict[str, float]
    acceptance: dict[str, float]
    probability_error: float  # the largest Monte Carlo standard error of an event's probability
    drift: dict[str, float]  # the shift between the run's halves, in standard errors
    chains: int
    draws: int
    warmup: int
    exact: bool = False  # the draws are independent, and from the posterior itself
    stopped: str = ""  # what cut the run short: "time limit" or "interrupt"
    warming_up: bool = False  # it was cut short in warm-up, and these draws would have been discarded

    @property
    def problems(self) -> list[str]:
        """Why the run has not converged, worst case of each kind; empty when it has."""
        found: list[str] = []
        if self.exact:
            return found
        if self.warming_up:
            found.append("these draws are from warm-up")
        if self.chains < 2:
            found.append("one chain can't be compared with another")
        elif self.nested_rhat:
            name = max(self.nested_rhat, key=self.nested_rhat.__getitem__)
            if not self.nested_rhat[name] < MAX_RHAT:
                found.append(
                    f"nested R-hat of {name} is {self.nested_rhat[name]:.3f} (want under {MAX_RHAT})"
                )
        name = min(self.ess, key=self.ess.__getitem__)
        if not self.ess[name] >= MIN_ESS:
            found.append(f"{name} has {self.ess[name]:.0f} effective draws (want {MIN_ESS})")
        if self.probability_error >= MAX_ERROR:
            found.append(f"a probability's error is {self.probability_error:.3f} (want under {MAX_ERROR})")
        if self.drifting:
            found.append(f"{max(self.drift, key=self.drift.__getitem__)} is still drifting")
        return found

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def drifting(self) -> bool:
        return max(self.drift.values(), default=0.0) > _MAX_DRIFT

    @property
    def shortfall(self) -> float:
        """How many times more draws the chains would need, if they are stationary."""
        return max(
            (max(self.nested_rhat.values(), default=1.0) ** 2 - 1) / (MAX_RHAT**2 - 1),
            MIN_ESS / max(min(self.ess.values()), 1e-9),
            (self.probability_error / MAX_ERROR) ** 2,
        )


def _ratio(top: Any, bottom: Any) -> Any:
    """top / bottom, where nothing over nothing is 0: a constant quantity is no sign of trouble."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(top == 0, 0.0, top / bottom)


def superchains(chains: int) -> NDArray[Any]:
    """The group that each chain shares its start with."""
    return np.arange(chains) * min(chains, SUPERCHAINS) // chains


@functools.lru_cache(8)
def _quantiles(count: int) -> NDArray[Any]:
    """The normal score of each whole or half rank, by twice the number of values below it."""
    return special.ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))


def _normal_scores(values: NDArray[Any]) -> NDArray[Any]:
    """The ranks of `(chains, draws, ...)` among all draws, as standard normal quantiles. Ties share one."""
    count = values.shape[0] * values.shape[1]
    rows = np.ascontiguousarray(values.reshape(count, -1).T)
    order = (np.argsort(rows) + np.arange(0, rows.size, count)[:, None]).ravel()
    ordered, is_first = rows.take(order), np.ones(rows.size + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:-1])
    is_first[::count] = True
    firsts = np.flatnonzero(is_first)
    ties, scores = np.diff(firsts), np.empty(rows.size)
    scores[order] = _quantiles(count).take(2 * (firsts[:-1] % count) + ties - 1).repeat(ties)
    return scores.reshape(rows.shape).T.reshape(values.shape)


def _superchain_means(values: NDArray[Any], superchain: NDArray[Any]) -> NDArray[Any]:
    """Of one value for each chain, with chains in order of `superchain`."""
    sizes = np.bincount(superchain)
    return (np.add.reduceat(values, sizes.cumsum() - sizes).T / sizes).T


def _rhat(scores: NDArray[Any], superchain: NDArray[Any]) -> NDArray[Any]:
    chain_means, sizes = scores.mean(axis=1), np.bincount(superchain)
    means = _superchain_means(chain_means, superchain)
    spread = _superchain_means((chain_means - means[superchain]) ** 2, superchain)
    within = (spread.T * sizes / np.maximum(sizes - 1, 1)).T
    if scores.shape[1] > 1:
        within += _superchain_means(scores.var(axis=1, ddof=1), superchain)
    return np.sqrt(1 + _ratio(means.var(axis=0, ddof=1), within.mean(axis=0)))


def nested_rhat(values: NDArray[Any], superchain: NDArray[Any], scores: Any = None) -> NDArray[Any]:
    """For draws `(chains, draws, ...)`: the worse of that of their ranks and that of the ranks of their
    distances from the median. It equals ArviZ's `rhat_nested`. `scores` are their ranks', if at hand."""
    if not superchain[-1]:
        return np.ones(values.shape[2:])
    if (draws := values.shape[1]) > 1 and draws % 2:
        values, scores = np.delete(values, draws // 2, axis=1), None
    bulk = _normal_scores(values) if scores is None else scores
    tails = _normal_scores(np.abs(values - np.median(values, axis=(0, 1))))
    halves = min(draws, 2)
    shape = halves * len(values), -1, *values.shape[2:]
    return np.maximum(*(_rhat(each.reshape(shape), superchain.repeat(halves)) for each in (bulk, tails)))


def batch_means_ess(values: NDArray[Any]) -> NDArray[Any]:
    """The effective draws of independent chains, from the variance of their means, which sees autocorrelation
    at every lag. Fewer than 32 chains are cut into that many batches. At most the number of draws."""
    chains, draws = values.shape[:2]
    pieces = min(-(-32 // chains), max(1, draws // 8))
    batches = (values - values[:1, :1])[:, draws % pieces :].reshape(chains * pieces, -1, *values.shape[2:])
    if len(batches) < 2:
        return np.ones(values.shape[2:])
    share = _ratio(batches.mean(axis=1).var(axis=0, ddof=1), batches.var(axis=(0, 1)))
    return len(batches) / np.maximum(share, len(batches) / (chains * draws))


def _ess(scores: NDArray[Any], superchain: NDArray[Any]) -> NDArray[Any]:
    found = batch_means_ess(scores)
    if not superchain[-1]:
        return found
    means = _superchain_means(scores.mean(axis=1), superchain)
    return 1 / np.maximum(1 / found, _ratio(means.var(axis=0, ddof=1) / len(means), scores.var(axis=(0, 1))))


def effective_sample_size(values: NDArray[Any], superchain: NDArray[Any]) -> NDArray[Any]:
    """Of the ranks of draws `(chains, draws, ...)`. Only superchains are independent of each other, but there
    are too few to go by alone: this is the lesser of what their means and the chains' means imply."""
    return _ess(_normal_scores(values), superchain)


def _drift(values: NDArray[Any]) -> NDArray[Any]:
    """Chains that all lag on the same side agree with each other, so R-hat can't see them. Shifts under a
    twentieth of a standard deviation are too small to matter."""
    chains, half = values.shape[0], values.shape[1] // 2
    if chains < 8 or not half:
        return np.zeros(values.shape[2:])
    shifts = values[:, -half:].mean(axis=1) - values[:, :half].mean(axis=1)
    shift = np.abs(shifts.mean(axis=0))
    matters = shift > 0.05 * values.std(axis=(0, 1))
    errors = _ratio(shift * matters, shifts.std(axis=0, ddof=1) / math.sqrt(chains))
    # Fewer chains give a rougher standard error, so restate it as one from 16 that is as unlikely.
    return errors if chains >= 16 else -special.stdtrit(15, special.stdtr(chains - 1, -errors) + 1e-300)


def _events(record: Record) -> tuple[float, float, float]:
    """Worst nested R-hat, effective sample size and standard error, from each superchain's counts."""
    assert record.events is not None
    total = float(record.draws * len(record.superchain))
    counts = record.events.counts
    if len(counts) < 2 or not counts.size:
        return 1.0, total, 0.0
    shares = counts / (record.draws * np.bincount(record.superchain)[:, None])
    between, pooled = shares.var(axis=0, ddof=1), shares.mean(axis=0)
    error = math.sqrt(between.max() / len(shares))
    open_ = (pooled > _RARE) & (pooled < 1 - _RARE)
    shares, between, pooled = shares[:, open_], between[open_], pooled[open_]
    rhat = math.sqrt(1 + _ratio(between, (shares * (1 - shares)).mean(axis=0)).max(initial=0.0))
    return rhat, 1 / (between / len(shares) / (pooled * (1 - pooled))).max(initial=1 / total), error


def _judged(quantities: list[NDArray[Any]], superchain: NDArray[Any]) -> NDArray[Any]:
    """The nested R-hat, effective sample size and drift of each, `(chains, draws)`, in three rows."""
    found, width = [], max(1, _SLAB // quantities[0].size)
    for first in range(0, len(quantities), width):
        values = np.array(quantities[first : first + width], float)
        finite = np.isfinite(values).all(axis=(1, 2))
        values[~finite] = 0.0
        scores = _normal_scores(values := np.moveaxis(values, 0, -1))
        own = nested_rhat(values, superchain, scores), _ess(scores, superchain), _drift(scores)
        found.append(np.where(finite, own, [[np.inf], [0.0], [0.0]]))
    return np.hstack(found)


def diagnose(runs: Sequence[tuple[Record, int, str]]) -> list[Diagnostics]:
    """Each run is a record, its steps of warm-up, and the name of its events. The quantities of all the runs
    that are equally long are judged together."""
    alike = collections.defaultdict(list)
    for record, *_ in runs:
        for draws in record.scalars.values():
            alike[draws.shape[:2]].extend(np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0))
    judged = {shape: iter(_judged(each, superchains(shape[0])).T.tolist()) for shape, each in alike.items()}
    found = []
    for record, warmup, events in runs:
        rhat, ess, drift, error = {}, {}, {}, 0.0
        for name, draws in record.scalars.items():
            each = list(zip(*itertools.islice(judged[draws.shape[:2]], draws[0, 0].size), strict=True))
            rhat[name], ess[name], drift[name] = max(each[0]), min(each[1]), max(each[2])
        if record.events is not None:
            rhat[events], ess[events], error = map(float, _events(record))
        acceptance = {name: float(accepted / max(all_, 1)) for name, (accepted, all_) in record.moves.items()}
        found.append(
            Diagnostics(rhat, ess, acceptance, error, drift, len(record.superchain), record.draws, warmup)
        )
    return found
