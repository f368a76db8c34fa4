"""What only a fit's kept draws can give: new observations, and who shares an atom."""

import functools
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxrj.jump import compiled
from jaxrj.jump.runtime import double_precision
from jaxrj.jump.stream import Stream
from jaxrj.measures.components import Component
from jaxrj.measures.components.base import MOST_RELATIVE
from jaxrj.measures.kept_draws import KeptDraws, levelled, pick, unheld_weight, weight
from jaxrj.measures.predictive import prior_terms

_ENTRIES = 2**21  # of a temporary array


@functools.partial(compiled.jit, static_argnums=2)
def _new_atoms(component: Component, seeds: Array, dimensions: int) -> Array:
    def one(component: Component, seed: Array) -> Array:
        own = jax.tree.map(lambda leaf: leaf.reshape(()), component)
        return own.draw(Stream(seed), own.no_statistics(dimensions))

    return jax.vmap(one, (jax.tree.map(lambda leaf: 0 if leaf.ndim == 2 else None, component), 0))(
        component, seeds
    )


def draw_observations(predictive: KeptDraws, rng: np.random.Generator, x: NDArray[Any]) -> NDArray[Any]:
    """One y for each x, each from a posterior draw of its own."""
    y, size, d = np.empty(len(x)), 1024, x.shape[1]
    for first in range(0, len(x), size):
        block = np.resize(x[first : first + size], (size, d))
        draws, where = rng.integers(len(predictive.atoms), size=size), block.T[:, :, None]
        process, component = pick((predictive.process, predictive.component), draws)
        atoms, spare = predictive.atoms[draws], process.dust + np.zeros((size, 1))
        if predictive.is_outside(block):
            spare = spare + unheld_weight(process, predictive.cloud[..., draws, None], where)
        totals = np.cumsum(np.hstack([weight(process, np.moveaxis(atoms, -1, 0), where), spare]), axis=1)
        chosen = (totals < rng.random((size, 1)) * totals[:, -1:]).sum(axis=1)
        with double_precision():
            new = np.asarray(_new_atoms(component, rng.integers(2**64, size=size, dtype=np.uint64), d))
        own = np.concatenate([atoms[..., d + 1 :], new[:, None]], axis=1)[np.arange(size), chosen].T
        values = component.location(own, levelled(process, block.T)) + np.exp(
            own[-1] / 2
        ) * rng.standard_normal(size)
        y[first : first + size] = values[: len(y) - first]
    return y


def coclustering(predictive: KeptDraws, y: NDArray[Any], x: NDArray[Any]) -> NDArray[Any]:
    """Given a draw, observations choose their atoms independently. A missing y chooses by weight alone."""
    (count, slots, _), (n, d) = predictive.atoms.shape, x.shape
    size, seen, total = min(max(_ENTRIES // (slots * n), 1), count), ~np.isnan(y), np.zeros((n, n))
    y, where = np.where(seen, y, np.nanmean(y)), x.T[:, None, :]
    for first in range(0, count, size):
        draws = np.minimum(np.arange(first, first + size), count - 1)
        process, component = pick((predictive.process, predictive.component), draws)
        atoms = predictive.atoms[draws].transpose(2, 1, 0)[..., None]
        [background] = prior_terms("density", component, y[None, :], where)
        relative = np.minimum(component.log_density(atoms[d + 1 :], y, where) - background, MOST_RELATIVE)
        terms = np.nan_to_num(weight(process, atoms, where) * np.exp(relative * seen))
        shares = (terms / (terms.sum(axis=0) + process.dust))[:, : count - first].reshape(-1, n)
        shares = shares[shares.max(axis=1) > 1e-6]
        total += shares.T @ shares
    np.fill_diagonal(total, count)
    return np.minimum(total / count, 1.0)
