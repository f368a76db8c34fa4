"""Proposals learnt from a window of warm-up, pooled over the chains."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxrj.custom.jumps import Splits
from jaxrj.custom.probe import scores
from jaxrj.custom.sampler import ModelSampler, Tuning
from jaxrj.custom.target import Data, Position, Target
from jaxrj.custom.updates import Guide, Leap
from jaxrj.jump.mixture import Ellipse, Mixture, fit_mixture
from jaxrj.jump.stream import Stream
from jaxrj.run.record import Record

_POINTS = 1536  # the most that a mixture is fitted to
_SURVEYED = 512  # deaths, and merges, tried at each adaptation
_LEAST_FRAILTY = 0.05
_SHARED_COMPONENTS, _GAP_COMPONENTS = 4, 9


def _item_components(target: Target) -> int:
    return min(target.k_max, 48) + 8


def _repeats(target: Target, data: Data, k: float, splitting: bool, has_gradient: bool) -> NDArray[Any]:
    jumps = np.isfinite(data.log_count).sum() > 1
    updates = 1 if has_gradient else 3
    shared = updates * min(2 * target.shared.size, 8)
    return np.array(
        [jumps * (10 + k), jumps * (8 + k if splitting else 2), updates * (2 + k), shared], np.int32
    )


def first_tuning(sampler: ModelSampler, data: Data, k: float, is_mass: NDArray[Any]) -> Tuning:
    """Proposals that know only the prior."""
    target = sampler.target
    item = Mixture.broad(_item_components(target), target.item.size)
    item.log_weight[-1] = np.log(max(k, 1.0))
    shared = Mixture.broad(_SHARED_COMPONENTS, target.shared.size)
    gaps = Mixture.broad(_GAP_COMPONENTS, target.item.size)
    gaps.log_weight[:2], gaps.ellipse.spread[:2] = 0.0, np.where(is_mass, 0.25, [[0.2], [0.04]])
    return Tuning(
        Guide(item, item.ellipse),
        Guide(shared, shared.ellipse),
        np.ones(len(item.log_weight)),
        Splits(gaps, np.full(target.item.size, 0.2), is_mass),
        Leap(np.float64(0.02), np.int32(2)),
        _repeats(target, data, 2 * k, True, False),
    )


def _some(rng: np.random.Generator, count: int, most: int) -> NDArray[Any]:
    return rng.permutation(count)[:most]


def _guide(
    rng: np.random.Generator, components: int, points: NDArray[Any], slopes: tuple[Any, Any] | None
) -> Guide:
    """`slopes` holds points and the gradients there. A gradient's mean square is the mean curvature, which
    sees how tightly a point is held even where a component is broad."""
    mixture = fit_mixture(rng, points[_some(rng, len(points), _POINTS)], components)
    if slopes is None:
        return Guide(mixture, mixture.ellipse)
    chosen = _some(rng, len(slopes[0]), _POINTS)
    shares, gradient = mixture.weigh(slopes[0][chosen])[1].T, np.clip(slopes[1][chosen], -1e12, 1e12)
    curvature = (gradient.T * shares[:, None]) @ gradient / (shares.sum(axis=1) + 0.1)[:, None, None]
    inverse = Ellipse.of(0.8 * curvature + 0.2 * mixture.ellipse.precision())
    return Guide(mixture, inverse._replace(spread=1 / inverse.spread))


@functools.partial(jax.jit, static_argnums=0)
def _merges(target: Target, splits: Splits, positions: Position, seeds: Array) -> Any:
    def one(given: tuple[Position, Array]) -> Any:
        return splits.propose(Stream(given[1]), target.item, given[0], jnp.bool_(False))

    return jax.vmap(one)((positions, seeds))


def _without(positions: Position, slots: NDArray[Any]) -> Position:
    index = np.arange(positions.items.shape[1])
    source = np.minimum(index + (index >= slots[:, None]), index[-1])
    return Position(
        np.take_along_axis(positions.items, source[..., None], 1), positions.k - 1, positions.shared
    )


class _Survey:
    """Tries removals and merges on states from warm-up, to see which would be accepted."""

    def __init__(
        self, rng: np.random.Generator, target: Target, data: Data, seen: Position, intensity: Mixture
    ):
        self.rng, self.target, self.data, self.intensity = rng, target, data, intensity
        chosen = rng.choice(len(seen.k), _SURVEYED, p=seen.k / seen.k.sum())
        self.positions = jax.tree.map(lambda x: x[chosen], seen)
        self.before = scores(target, self.positions, data)[0].at(1.0)

    def _chance(self, candidates: Position, log_ratio: Any) -> NDArray[Any]:
        change = scores(self.target, candidates, self.data)[0].at(1.0) - self.before
        return np.nan_to_num(np.exp(np.minimum(change + log_ratio, 0.0)))

    def _death(self, slots: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        log_intensity, shares = self.intensity.weigh(self.positions.items[np.arange(_SURVEYED), slots])
        return self._chance(_without(self.positions, slots), log_intensity - np.log(self.positions.k)), shares

    def frailty(self) -> NDArray[Any]:
        chance, shares = self._death(self.rng.integers(self.positions.k))
        return np.maximum((chance @ shares + 0.5) / (shares.sum(axis=0) + 0.5), _LEAST_FRAILTY)

    def splits(self, old: Splits) -> Splits:
        """Fitted to the pairs that can merge, and above all to those that a death can't part as well."""
        seeds = self.rng.integers(2**63, size=_SURVEYED, dtype=np.uint64)
        merge, gaps, slots = jax.tree.map(np.asarray, _merges(self.target, old, self.positions, seeds))
        parted = np.maximum(*(self._death(np.minimum(x, self.positions.k - 1))[0] for x in slots.T))
        weights = np.sqrt(self._chance(merge.position, merge.log_ratio)) * (1.05 - np.sqrt(parted))
        gaps, weights = gaps[weights > 1e-6], weights[weights > 1e-6]
        if weights.sum() ** 2 < 8 * (weights**2).sum() + 1e-12:
            return old
        reach = np.exp(weights @ np.log(np.abs(gaps) + 1e-12) / weights.sum()) * 2
        mixture = fit_mixture(self.rng, np.concatenate([gaps, -gaps]), _GAP_COMPONENTS, np.tile(weights, 2))
        return Splits(mixture, reach, old.is_mass)


def _recent(record: Record, label: str) -> Position:
    snapshots = record.snapshots()
    fields = (snapshots[label + name][:, len(record.kept) // 3 :] for name in Position._fields)
    return Position(*(x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for x in fields))


def _pooled(positions: Position) -> NDArray[Any]:
    return positions.items[np.arange(positions.items.shape[1]) < positions.k[:, None]]


def _leap(old: Leap, acceptance: float, is_first: bool) -> Leap:
    size = 0.5 if is_first else np.clip(old.size * np.exp(2.0 * (acceptance - 0.7)), 1e-4, 1.0)
    return Leap(np.float64(size), np.int32(np.clip(round(1.4 / size), 2, 10)))


def retune(sampler: ModelSampler, data: Data, old: Tuning, record: Record) -> Tuning:
    target, rng = sampler.target, np.random.default_rng(record.draws)
    seen, measured, gradient = (_recent(record, label) for label in ("", "measured ", "gradient "))
    acceptance = {name: accepted / max(proposed, 1) for name, (accepted, proposed) in record.moves.items()}
    tuning, k = old, float(seen.k.mean())
    if target.shared.size:
        slopes = (measured.shared, gradient.shared) if sampler.has_gradient else None
        tuning = tuning._replace(shared=_guide(rng, _SHARED_COMPONENTS, seen.shared, slopes))
    if sampler.has_gradient:
        tuning = tuning._replace(
            leap=_leap(old.leap, acceptance["hmc"], old.frailty.min() == 1 and old.leap.size == 0.02)
        )
    if k:
        slopes = (_pooled(measured), _pooled(gradient)) if sampler.has_gradient else None
        item = _guide(rng, _item_components(target), _pooled(seen), slopes)
        item.mixture.log_weight[:] += np.log(k)
        survey = _Survey(rng, target, data, seen, item.mixture)
        tuning = tuning._replace(item=item, frailty=survey.frailty(), splits=survey.splits(old.splits))
    splitting = acceptance["split/merge"] > 0.002
    return tuning._replace(repeats=_repeats(target, data, k, splitting, sampler.has_gradient))
