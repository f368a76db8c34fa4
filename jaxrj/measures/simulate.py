"""Measures and data drawn from a density regression's prior."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxrj.jump import compiled
from jaxrj.jump.runtime import double_precision
from jaxrj.jump.stream import Stream
from jaxrj.measures.components import Component
from jaxrj.measures.description import DensityDescription, covariates
from jaxrj.measures.prior import scatter
from jaxrj.priors import Prior
from jaxrj.priors.settings import integer
from jaxrj.run import inputs
from jaxrj.run.simulation import Truth, check_given, design

_BLOCK = 4096  # atoms drawn by one call, so that one compiled program serves every size


class Measure(NamedTuple):
    """G_x as a mixture of normal laws, largest weight first. What the weights lack of 1 is spread over
    infinitely many atoms too small to list."""

    weights: NDArray[Any]
    means: NDArray[Any]
    sds: NDArray[Any]


class _Recipe(NamedTuple):
    """What redraws any replicate's measures, which would be too large to keep."""

    model: DensityDescription
    values: dict[str, NDArray[Any]]
    places: NDArray[Any]
    place: NDArray[Any]  # of each observation
    batches: list[tuple[scatter.Batch, int]]  # with their seeds

    def component(self, rows: NDArray[Any]) -> Component:
        return self.model.component.given({name: values[rows] for name, values in self.values.items()})

    def atoms(self, rng: np.random.Generator, rows: NDArray[Any]) -> NDArray[Any]:
        """One draw from H for each replicate in `rows`, `(entries, len(rows))`."""
        blocks = np.resize(rows, (len(rows) // _BLOCK + 1, _BLOCK))
        seeds: Any = rng.integers(2**63, size=blocks.shape, dtype=np.uint64)
        component, drawn = self.model.component, []
        empty = np.zeros(len(component.statistics(0.0, [0.0] * self.places.shape[1])))
        for block, seed in zip(blocks, seeds, strict=True):
            values = {name: self.values[name][block] for name in component.learnt()}
            drawn.append(np.asarray(_draw_atoms(component, values, seed, empty)))
        return np.concatenate(drawn)[: len(rows)].T

    def measures(
        self, batch: scatter.Batch, rng: np.random.Generator
    ) -> tuple[scatter.Weights, NDArray[Any]]:
        weights = scatter.draw_weights(self.model.kernel, batch, rng, self.places)
        return weights, self.atoms(rng, batch.rows[np.append(weights.owner, 0)])  # dust indexes the spare one


@dataclasses.dataclass(frozen=True)
class DensityTruth(Truth):
    """`signal` is the mean of y under G_x. Besides "k" and the learnt parameters, `parameters` has each
    observation's atom: its number in "labels", and its "atom_mean" and "atom_sd"."""

    recipe: Any = dataclasses.field(default=None, repr=False)

    def measure(self, index: int, replicate: int = 0) -> Measure:
        """G at `x[index]`."""
        recipe, found = self.recipe, integer("replicate", replicate)
        for batch, seed in recipe.batches:
            for row in np.flatnonzero(batch.rows == found):
                with double_precision():
                    weights, atoms = recipe.measures(batch, np.random.default_rng(seed))
                place = recipe.place[index]
                entries = np.flatnonzero(weights.cell == row * len(recipe.places) + place)[1:]
                entries = entries[np.argsort(-weights.share[entries])]
                atoms = atoms[:, weights.atom[entries]]
                means = recipe.model.component.location(atoms, recipe.places[place]) + np.zeros(len(entries))
                return Measure(weights.share[entries], means, np.exp(atoms[-1] / 2))
        raise ValueError(f"replicate is {replicate}, but fewer were drawn.")


@compiled.jit
def _draw_atoms(component: Component, values: dict[str, Array], seeds: Array, empty: Array) -> Array:
    return jax.vmap(lambda own, seed: component.given(own).draw(Stream(seed), empty))(values, seeds)


def _draw_parameters(
    model: DensityDescription, rng: np.random.Generator, count: int, given: dict[str, Any]
) -> dict[str, NDArray[Any]]:
    def draw(entry: Any) -> NDArray[Any]:
        return entry.sample(rng, count) if isinstance(entry, Prior) else np.full(count, entry)

    check_given(given, list(model.learnt()) or ["no parameter"])
    values = {}
    for part in model.parts:
        for name, prior in part.learnt().items():
            if name in given:
                checked = vars(type(part)(**vars(part) | {name: given[name]}))[name]
                if checked is None or np.shape(checked) not in ((), np.shape(prior)):
                    raise ValueError(
                        f"given[{name!r}] must have shape {np.shape(prior)}, not {given[name]!r}."
                    )
                prior = (checked,) * len(prior) if np.ndim(prior) > np.ndim(checked) else checked
            values[name] = np.stack([*map(draw, prior)], -1) if isinstance(prior, tuple) else draw(prior)
    return values


def _observe(recipe: _Recipe, batch: scatter.Batch, rng: np.random.Generator) -> dict[str, NDArray[Any]]:
    weights, atoms = recipe.measures(batch, rng)
    places, component, rows = recipe.places, recipe.model.component, np.arange(len(batch.rows))[:, None]
    cell = rows * len(places) + recipe.place
    entry = np.searchsorted(np.cumsum(weights.share), cell + rng.random(cell.shape))
    ends = np.append(weights.starts[1:], len(weights.cell)) - 1
    label = weights.atom[np.clip(entry, weights.starts[cell], ends[cell])]

    at = places[weights.cell % len(places)].T
    means = component.location(atoms[:, weights.atom], at) + np.zeros(len(weights.cell))
    owners = np.repeat(batch.rows, len(places))
    means[weights.starts] = recipe.component(owners).prior_moments(at[:, weights.starts])[0]
    signal = np.add.reduceat(weights.share * means, weights.starts)[cell]

    lone = label < 0  # an observation that falls in the dust has an atom of its own
    label[lone] = atoms.shape[1] + np.arange(lone.sum())
    own = np.concatenate([atoms, recipe.atoms(rng, owners[cell[lone]])], axis=1)[:, label]
    mean, sd = component.location(own, places[recipe.place].T) + np.zeros(cell.shape), np.exp(own[-1] / 2)
    _, first, index = np.unique(label.ravel(), return_index=True, return_inverse=True)
    opened = np.cumsum(np.bincount(first, minlength=label.size).reshape(label.shape), axis=1)
    return {
        "y": mean + sd * rng.standard_normal(cell.shape),
        "signal": signal,
        "k": opened[:, -1],
        "labels": opened.ravel()[first][index].reshape(label.shape) - 1,
        "atom_mean": mean,
        "atom_sd": sd,
    }


def simulate_measures(
    model: DensityDescription, rng: np.random.Generator, x: Any, count: int, given: dict[str, Any], data: Any
) -> Truth:
    where = design(x)
    inputs.further(data, (), len(where))
    places, place = np.unique(covariates(where), axis=0, return_inverse=True)
    model = model.with_defaults(places.shape[1])
    values = _draw_parameters(model, rng, count, given)
    batches = list(
        scatter.batches(model.kernel.given(values), model.marginal.given(values), rng, places, count)
    )
    seeds = rng.integers(2**63, size=len(batches)).tolist()
    recipe = _Recipe(model, values, places, place.ravel(), list(zip(batches, seeds, strict=True)))
    parts = [_observe(recipe, batch, np.random.default_rng(seed)) for batch, seed in recipe.batches]
    order = np.argsort(np.concatenate([batch.rows for batch in batches]))
    drawn = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    y, signal = drawn.pop("y"), drawn.pop("signal")
    return DensityTruth(y, where, drawn | values, signal, recipe=recipe)
