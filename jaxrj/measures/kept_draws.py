"""A fit's predictive: the law of y at any x under each kept draw.

A draw's weight at x lies on the atoms that it holds, and on *spare* atoms that no observation has touched:
the dust, and past the data the atoms too far out to have been held. Those predict as a new atom does.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from jaxrj.jump import compiled
from jaxrj.jump.elementary import namespace
from jaxrj.jump.padded import widen
from jaxrj.jump.runtime import double_precision
from jaxrj.measures.components import Component
from jaxrj.measures.predictive import Blocks, Kind, Predictive, atom_terms, prior_terms
from jaxrj.measures.prior.jumps import TOP, Jumps
from jaxrj.measures.prior.process import Process
from jaxrj.run.inputs import bucket

_DRAWS, _POINTS = 256, 128  # that are computed on together
_TREND = 0.5  # an atom's line goes on for this share of the data's range past each edge, and is then level


def weight(process: Process, atom: Any, x: Any) -> Any:
    """0 under the cutoff, and for padding."""
    log_weight = atom[len(x)] + process.log_kernel(x, atom)
    xp = namespace(log_weight)
    return xp.where(log_weight > process.cutoff, xp.exp(log_weight), 0.0)


def unheld_weight(process: Process, cloud: Any, x: Any) -> Any:
    """Of the atoms in a prior `cloud` moved to x, `(atoms, entries, ...)`, that miss the data."""
    offsets, log_jump = [cloud[:, i] for i in range(len(x))], cloud[:, -1]
    xp = namespace(cloud)
    misses = process.peak([a + b for a, b in zip(x, offsets, strict=True)], log_jump) <= process.cutoff
    return xp.where(misses, weight(process, [*offsets, log_jump], [0.0] * len(x)), 0.0).sum(axis=0)


def levelled(process: Process, x: Any) -> list[Any]:
    """The covariates that components see."""
    margins = _TREND * (process.high - process.low)
    return [
        namespace(v).clip(v, process.low[i] - margins[i], process.high[i] + margins[i])
        for i, v in enumerate(x)
    ]


@functools.partial(compiled.jit, static_argnums=0)
def _held(
    kind: Kind, process: Process, component: Component, atoms: Array, count: Array, y: Array, x: Array
) -> Any:
    """The total weight, then the weighted sum of each term, as `(draws, points)`."""
    y, where = y[None, :], [row[None, :] for row in x]

    def terms(slot: Any) -> list[Array]:
        atom = atoms[slot][:, :, None]
        share = weight(process, atom, where)
        mean = component.location(atom[len(x) + 1 :], levelled(process, where))
        values = atom_terms(kind, mean, atom[-1], y)
        values = [jnp.exp(values[0])] if kind == "density" else values
        return [share, *(jnp.where(share > 0, share * value, 0.0) for value in values)]

    start = [jnp.zeros(t.shape) for t in jax.eval_shape(terms, 0)]
    return lax.fori_loop(0, count, lambda slot, totals: list(map(jnp.add, totals, terms(slot))), start)


@compiled.jit
def _unheld(process: Process, cloud: Array, x: Array) -> Array:
    return unheld_weight(process, cloud[..., None], [row[None, :] for row in x])


def pick(tree: Any, draws: Any) -> Any:
    """Parameters that differ between draws are columns `(draws, 1)`."""
    return jax.tree.map(lambda leaf: leaf[draws] if np.ndim(leaf) == 2 else leaf, tree)


class KeptDraws(Predictive):
    def __init__(self, model: Any, jumps: Jumps, box: Any, atoms: NDArray[Any], seed: int) -> None:
        """`model` is fixed at columns of draws; `atoms` is `(draws, slots, entries)` padded with NaN."""
        self.jumps, self.atoms, self.seed, self.component = jumps, atoms, seed, model.component
        self.process = Process.of(model.kernel, model.marginal, jumps, *box)._replace(jumps=None)  # type: ignore[arg-type]
        self.weights = np.full(len(atoms), 1 / len(atoms))
        reach = self.process.reach(np.nan_to_num(atoms[..., len(box[0])])) / self.process.rates[0]
        self._begins, self._ends = atoms[..., 0] - reach * (not model.kernel.one_sided), atoms[..., 0] + reach

    @functools.cached_property
    def cloud(self) -> NDArray[Any]:
        """For each draw, prior atoms that reach the origin: `(atoms, entries, draws)` padded with NaN."""
        rng, shape, origin = np.random.default_rng(self.seed), (len(self.atoms), 1), 0 * self.process.low
        process = self.process._replace(jumps=self.jumps, low=origin, high=origin)
        tail, log_jump, rounds = np.zeros(shape), np.full(shape, TOP), []
        while (log_jump > process.cutoff).any():
            margin = np.maximum(process.reach(log_jump), 1e-9)
            tail = tail + rng.standard_exponential(shape) / (process.mass * process.volume(margin))
            log_jump = self.jumps.invert_tail(process.row, np.log(tail))
            rounds.append(np.hstack([*process.scatter(rng.random((len(origin), *shape)), margin), log_jump]))
        atoms = np.stack(rounds, axis=1)
        reaches = weight(process, np.moveaxis(atoms, -1, 0), origin) > 0
        return _compact(atoms, reaches).transpose(1, 2, 0)

    def is_outside(self, x: NDArray[Any]) -> bool:
        return bool(((x < self.process.low) | (x > self.process.high)).any())

    def near(self, x: NDArray[Any]) -> NDArray[Any]:
        """Each draw's atoms that may reach these points."""
        return _compact(self.atoms, (self._begins <= x[:, 0].max()) & (self._ends >= x[:, 0].min()))

    def blocks(self, kind: Kind, y: NDArray[Any], x: NDArray[Any]) -> Blocks:
        """Neighbours go together, so a long series costs only its local atoms."""
        order, size = np.argsort(x[:, 0], kind="stable"), 8 if len(y) <= 16 else _POINTS
        for first in range(0, len(y), size):
            index = order[first : first + size]
            full = np.resize(index, size)
            with double_precision(), np.errstate(divide="ignore", invalid="ignore"):
                values = self._block(kind, y[full], x[full], len(index))
            yield index, values

    def _block(self, kind: Kind, y: NDArray[Any], x: NDArray[Any], used: int) -> list[NDArray[Any]]:
        atoms, outside = self.near(x), self.is_outside(x)
        counts = np.isfinite(atoms[..., 0]).sum(axis=1)
        order, parts = np.argsort(counts, kind="stable"), []
        where = levelled(self.process, x.T[:, None, :])
        for first in range(0, len(order), _DRAWS):
            draws = np.resize(order[first : first + _DRAWS], _DRAWS)
            process, component = pick((self.process, self.component), draws)
            own = widen(atoms[draws].transpose(1, 2, 0), bucket(atoms.shape[1], 64), np.nan, axis=0)
            totals = _held(kind, process, component, own, counts[draws].max(), y, x.T)
            unheld = _unheld(process, self.cloud[..., draws], x.T) if outside else 0.0
            if kind == "density":  # which is compiled, and so takes blocks of one shape
                totals += prior_terms(kind, component, y[None, :], where)
            stacked = np.stack(np.broadcast_arrays(process.dust + np.asarray(unheld), *totals))
            parts.append(stacked[..., :used])
        spare, held, *sums = np.concatenate(parts, axis=1)[:, np.argsort(order)]
        if kind == "density":
            density, log_prior = sums
            return [np.logaddexp(np.log(density), np.log(spare) + log_prior) - np.log(held + spare)]
        prior = prior_terms(kind, self.component, y[None, :used], [row[:, :used] for row in where])
        return [(total + spare * term) / (held + spare) for total, term in zip(sums, prior, strict=True)]


def _compact(atoms: NDArray[Any], wanted: NDArray[Any]) -> NDArray[Any]:
    """Each draw's wanted atoms first, then NaN."""
    draws, slots = np.nonzero(wanted)
    counts = np.bincount(draws, minlength=len(atoms))
    packed = np.full((len(atoms), max(counts.max(), 1), atoms.shape[2]), np.nan)
    packed[draws, np.arange(len(draws)) - (np.cumsum(counts) - counts)[draws]] = atoms[draws, slots]
    return packed
