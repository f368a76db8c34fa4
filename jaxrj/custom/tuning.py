"""Proposals learnt from a window of warm-up, pooled over the chains."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxrj.custom.jumps import Births, Splits
from jaxrj.custom.probe import scores
from jaxrj.custom.sampler import SNAPSHOTS, ModelSampler, Tuning
from jaxrj.custom.target import Data, Position, Target
from jaxrj.custom.updates import HMCParameters, MixtureProposal
from jaxrj.jump import compiled
from jaxrj.jump.mixture import Covariance, StudentMixture, fit_mixture
from jaxrj.jump.step_size import Adaptation
from jaxrj.jump.stream import Stream
from jaxrj.results.diagnostics import batch_means_ess
from jaxrj.results.record import Record

_POINTS = 1536  # the most that a mixture is fitted to
_MERGES = 384  # tried at each adaptation
_FIRST_HMC = HMCParameters(np.float64(0.2), np.int32(2))
_HMC_STEPS = Adaptation(acceptance=0.7, gain=2.0, sizes=(1e-4, 1.0), link=lambda rate: rate)
_SHARED_COMPONENTS, _GAP_COMPONENTS = 4, 9


def _item_components(target: Target) -> int:
    return min(target.k_max, 48) + 8


def _repeats(target: Target, data: Data, k: float, splitting: float, updates: int) -> NDArray[Any]:
    """How often a step makes each move. `splitting` is the acceptance of splits over that of births."""
    jumps = (np.isfinite(data.log_count).sum() > 1) * (14 + 2 * k)
    splits = jumps * np.clip(splitting**2 / (1 + splitting**2), 0.12, 0.75)
    return np.array(
        [jumps - splits, splits, updates * (2 + k / 2), updates * min(target.shared.size, 6)], np.int32
    )


def first_tuning(sampler: ModelSampler, data: Data, k: float, is_mass: NDArray[Any]) -> Tuning:
    """Proposals that know only the prior."""
    target = sampler.target
    item = StudentMixture.broad(_item_components(target), target.item.size)
    item.log_weight[-1] = np.log(max(k, 1.0))
    shared = StudentMixture.broad(_SHARED_COMPONENTS, target.shared.size)
    gaps = StudentMixture.broad(_GAP_COMPONENTS, target.item.size)
    gaps.log_weight[:2], gaps.covariance.spread[:2] = 0.0, np.where(is_mass, 0.25, [[0.2], [0.04]])
    narrow = [x.covariance._replace(spread=0.1 * x.covariance.spread) for x in (item, shared)]
    return Tuning(
        MixtureProposal.of(item)._replace(metric=narrow[0]),
        MixtureProposal.of(shared)._replace(metric=narrow[1]),
        np.ones(len(item.log_weight)),
        Splits(gaps, np.full(target.item.size, 0.2), is_mass),
        _FIRST_HMC,
        _repeats(target, data, k, 1.0, 4),
    )


def _some(rng: np.random.Generator, count: int, most: int) -> NDArray[Any]:
    return rng.permutation(count)[:most]


def _proposal(
    rng: np.random.Generator, mixture: StudentMixture, slopes: tuple[Any, Any] | None
) -> MixtureProposal:
    """`slopes` holds points and the gradients there. A gradient's variance is the mean curvature, which
    sees how tightly a point is held even where a component is broad."""
    if slopes is None:
        return MixtureProposal.of(mixture)
    chosen = _some(rng, len(slopes[0]), _POINTS)
    shares, gradient = mixture.weigh(slopes[0][chosen])[1].T, np.clip(slopes[1][chosen], -1e12, 1e12)
    shares /= shares.sum(axis=1, keepdims=True) + 0.1
    offsets = gradient - (shares @ gradient)[:, None]
    curvature = (offsets.swapaxes(1, 2) * shares[:, None]) @ offsets
    precision = 0.8 * curvature + 0.2 * mixture.covariance.precision()
    family = _families(precision, mixture.log_weight)
    weights = (family[:, None] == family) * np.exp(mixture.log_weight)
    inverse = Covariance.of(np.tensordot(weights / weights.sum(axis=1, keepdims=True), precision, 1))
    return MixtureProposal(mixture, inverse._replace(spread=1 / inverse.spread), family)


def _families(precision: NDArray[Any], log_weight: NDArray[Any]) -> NDArray[Any]:
    """For each component, the heaviest that has a like metric."""
    ratio = np.einsum("aij,bji->ab", precision, Covariance.of(precision).precision()) / precision.shape[1]
    alike = (np.maximum(ratio, ratio.T) < 3) | np.eye(len(ratio), dtype=bool)
    family = np.full(len(ratio), -1)
    for head in np.argsort(-log_weight):
        if family[head] < 0:
            family[alike[head] & (family < 0)] = head
    return family


@functools.partial(compiled.jit, static_argnums=0)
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
    """Tries deaths and merges on states from warm-up, to see which would be accepted."""

    def __init__(self, rng: np.random.Generator, target: Target, data: Data, seen: Position) -> None:
        self.rng, self.target, self.data, self.k = rng, target, data, seen.k.mean()
        rows, slots = np.nonzero(np.arange(target.k_max) < seen.k[:, None])
        chosen = np.resize(_some(rng, len(rows), _POINTS), _POINTS)
        used, rows = np.unique(rows[chosen], return_inverse=True)
        states = jax.tree.map(lambda x: x[used], seen)
        self.positions, self.slots = jax.tree.map(lambda x: x[rows], states), slots[chosen]
        self.before = scores(target, states, data)[0].posterior[rows]
        self.components = _item_components(target)

    def _change(self, candidates: Position) -> NDArray[Any]:
        after = scores(self.target, candidates, self.data)[0].posterior
        return np.nan_to_num(after - self.before[: len(after)], nan=-np.inf)

    def _deaths(self, slots: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The items in the first states' `slots`, and the log ratio of their deaths less the intensity."""
        positions = jax.tree.map(lambda x: x[: len(slots)], self.positions)
        change = self._change(_without(positions, slots))
        return positions.items[np.arange(len(slots)), slots], change - np.log(positions.k)

    def births(self, least_death_rate: float) -> Births:
        """Half the components go to the items that come and go, however few they are."""
        items, gain = self._deaths(self.slots)
        rough = fit_mixture(self.rng, items[: _POINTS // 3], self.components)
        dispensable = _chance(gain + rough.weigh(items)[0] + np.log(self.k)) > 0.02
        mixture = fit_mixture(self.rng, items, self.components, groups=dispensable)
        mixture.log_weight[:] += np.log(self.k)
        log_intensity, shares = mixture.weigh(items)
        death_rate = (_chance(gain + log_intensity) @ shares + 0.2) / (shares.sum(axis=0) + 0.2)
        return Births(mixture, np.maximum(death_rate, least_death_rate))

    def splits(self, old: Splits, intensity: StudentMixture) -> Splits:
        """Fitted to the pairs that can merge, and above all to those that a death can't part as well."""
        positions = jax.tree.map(lambda x: x[:_MERGES], self.positions)
        seeds = self.rng.integers(2**63, size=_MERGES, dtype=np.uint64)
        merge, made = jax.tree.map(np.asarray, _merges(self.target, old, positions, seeds))
        deaths = [self._deaths(np.minimum(x, positions.k - 1)) for x in made.pair_slots.T]
        parted = np.maximum(*(_chance(gain + intensity.weigh(items)[0]) for items, gain in deaths))
        weights = np.sqrt(_chance(self._change(merge.position) + merge.log_ratio)) * (1.05 - np.sqrt(parted))
        gaps, weights = made.gap[weights > 1e-6], weights[weights > 1e-6]
        if weights.sum() ** 2 < 8 * (weights**2).sum() + 1e-12:
            return old
        reach = np.exp(weights @ np.log(np.abs(gaps) + 1e-12) / weights.sum()) * 2
        mixture = fit_mixture(self.rng, np.concatenate([gaps, -gaps]), _GAP_COMPONENTS, np.tile(weights, 2))
        return Splits(mixture, reach, old.is_mass)


def _chance(log_ratio: NDArray[Any]) -> NDArray[Any]:
    return np.nan_to_num(np.exp(np.minimum(log_ratio, 0.0)))


def _recent(record: Record) -> list[Position]:
    """The later states of a window; where gradients were taken; and those gradients."""
    later = {name: np.concatenate(x[:, len(record.kept) // 3 :]) for name, x in record.snapshots().items()}
    return [Position(*(later[label + name] for name in Position._fields)) for label in SNAPSHOTS]


def _pooled(positions: Position) -> NDArray[Any]:
    return positions.items[np.arange(positions.items.shape[1]) < positions.k[:, None]]


def _hmc_parameters(old: HMCParameters, acceptance: float, record: Record) -> HMCParameters:
    """The metric sees one item at a time, so items that trade off leave ridges. Chains that mix slowly get
    longer paths, which follow a ridge where short ones only diffuse along it."""
    size = 0.5 if old == _FIRST_HMC else _HMC_STEPS.update(old.step_size, acceptance)
    later = [values[:, record.draws // 3 :].astype(float) for values in record.scalars.values()]
    memory = later[0].size / min(np.nan_to_num(batch_means_ess(x), nan=np.inf).min() for x in later)
    count = np.clip(2.6 / size * max(memory / 12, 1), 3, 10 if record.draws < 32 else 32)
    return HMCParameters(np.float64(size), np.int32(round(count)))


def retune(sampler: ModelSampler, data: Data, old: Tuning, record: Record) -> Tuning:
    target, rng = sampler.target, np.random.default_rng(record.draws)
    seen, measured, gradient = _recent(record)
    acceptance = {name: accepted / max(proposed, 1) for name, (accepted, proposed) in record.moves.items()}
    tuning, is_early = old, record.draws < 8
    if target.shared.size:
        mixture = fit_mixture(rng, seen.shared[_some(rng, len(seen.k), _POINTS)], _SHARED_COMPONENTS)
        slopes = (measured.shared, gradient.shared) if sampler.has_gradient else None
        tuning = tuning._replace(shared=_proposal(rng, mixture, slopes))
    if sampler.has_gradient:
        tuning = tuning._replace(hmc=_hmc_parameters(old.hmc, acceptance["hmc"], record))
    if seen.k.any():
        survey = _Survey(rng, target, data, seen)
        # Early on, chains still lack items that others have found, and births are how they get them.
        mixture, death_rate = survey.births(least_death_rate=0.1 if is_early else 0.01)
        slopes = (_pooled(measured), _pooled(gradient)) if sampler.has_gradient else None
        item, splits = _proposal(rng, mixture, slopes), survey.splits(old.splits, mixture)
        tuning = tuning._replace(item=item, death_rate=death_rate, splits=splits)
    splitting = 1.0 if record.draws < 16 else acceptance["split/merge"] / max(acceptance["birth/death"], 1e-9)
    updates = 1 if sampler.has_gradient and not is_early else 4  # HMC is no use until it is scaled
    return tuning._replace(repeats=_repeats(target, data, seen.k.mean(), splitting, updates))
