"""The particles' predictive, on the host."""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.measures.components import Component
from jaxrj.measures.filtering.arrivals import retained
from jaxrj.measures.filtering.cloud import Cloud, Outcome
from jaxrj.measures.model import DensityRegression
from jaxrj.measures.predictive import Blocks, Kind, Predictive, atom_terms, prior_terms, sd_of

_BLOCK = 16  # values of y that are computed on together


def one_step_moments(component: Component, outcome: Outcome, x: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Of each observation given those before it. `component` has its parameters' estimates at each time."""
    origin, fresh = getattr(component, "origin", 0.0), np.maximum(outcome.fresh, 1e-300)
    prior_first, prior_second = prior_terms("moments", component, origin, [x])
    first, second = outcome.first + fresh * prior_first, outcome.second + fresh * prior_second
    return {"predictive_mean": origin + first, "predictive_sd": sd_of(first, second)}


class Forecast(Predictive):
    """At one time. Its laws are the distinct atoms, and then the particles' prior predictives."""

    def __init__(self, model: DensityRegression, cloud: Cloud, time: float, gap: float) -> None:
        """`model` is fixed at each particle's parameters."""
        self.component, self.time = model.component, time
        particles = np.exp(cloud.log_weight)
        kept = retained(model.marginal, cloud.log_total, model.kernel.rates(1)[0] * gap)
        held = np.where(cloud.statistics[0] > 0, cloud.shares, 0.0) * kept
        fresh = particles * np.maximum(1 - held.sum(axis=0), cloud.dust * kept)
        if not any(map(np.ndim, jax.tree.leaves(self.component))):  # the particles have one prior predictive
            fresh = fresh.sum(keepdims=True)
        held, self._is_fresh = held * particles, fresh > 0
        means = self.component.location(cloud.atoms, [time]) + np.zeros(held.shape)
        # Resampling leaves many copies of each atom.
        atoms, index = np.unique((means + 1j * cloud.atoms[-1])[held > 0], return_inverse=True)
        self._atoms = atoms.real[:, None], -2 * np.log(atoms.imag[:, None])
        weights = np.append(np.bincount(index, held[held > 0], len(atoms)), fresh[self._is_fresh])
        self.weights = weights / weights.sum()
        self.scale = float(1 / np.median(atoms.imag)) if len(atoms) else 1.0  # a typical atom's sd

    def blocks(self, kind: Kind, y: NDArray[Any], x: NDArray[Any]) -> Blocks:
        for index in np.split(np.arange(len(y)), range(_BLOCK, len(y), _BLOCK)):
            column = np.resize(y[index], _BLOCK if kind == "density" else len(index))[:, None]
            shape = len(column), len(self._is_fresh)
            fresh = [
                np.broadcast_to(term, shape)[: len(index), self._is_fresh].T
                for term in prior_terms(kind, self.component, column, [self.time])
            ]
            held = atom_terms(kind, *self._atoms, y[index])
            yield index, [np.vstack(pair) for pair in zip(held, fresh, strict=True)]
