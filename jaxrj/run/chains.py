"""One problem's chains between rounds of steps, on the host."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.results.record import Record
from jaxrj.run.machine import Machine
from jaxrj.run.protocol import Ensemble, Observation, Problem


def _kind(tree: Any, lead: int = 0) -> Any:
    """What a compiled program sees of these arrays, less `lead` first axes."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((np.shape(x)[lead:], getattr(x, "dtype", type(x))) for x in leaves)


@functools.lru_cache(256)
def _observed(sampler: Any, *kinds: Any) -> Observation:
    arguments = [jax.tree.unflatten(tree, [jax.ShapeDtypeStruct(*x) for x in own]) for tree, own in kinds]
    return jax.eval_shape(sampler.observe, *arguments)


@dataclasses.dataclass(frozen=True)
class Setup:
    """What chains keep from one adaptation or growth to the next."""

    ensemble: Ensemble  # as it was then
    placed: dict[int, Any]  # the devices' copies of its data and tuning, by the `id` of each

    @functools.cached_property
    def kind(self) -> tuple[Hashable, ...]:
        """Equal for chains that one program can run."""
        own = self.ensemble
        count = len(jax.tree.leaves(own.states)[0])
        return own.sampler, _kind(own.states, 1), _kind(own.data), _kind(own.tuning), count

    @property
    def observed(self) -> Observation:
        """The shapes of what is kept of a draw."""
        return _observed(*self.kind[:3])

    def on_devices(self, machine: Machine) -> list[Any]:
        inputs = self.ensemble.data, self.ensemble.tuning
        for tree in inputs:
            if id(tree) not in self.placed:
                self.placed[id(tree)] = machine.put(tree, self.ensemble.sampler, split=False)
        return [self.placed[id(tree)] for tree in inputs]


@dataclasses.dataclass(frozen=True)
class Chains:
    problem: Problem
    seeds: NDArray[Any]
    setup: Setup
    states: Any
    record: Record  # since the last adaptation
    step: int = 0
    pace: float = 0.0  # seconds a step, in the last round
    invalid: bool = False  # whether that round met a likelihood of NaN or +inf

    @classmethod
    def of(cls, problem: Problem, seeds: NDArray[Any], ensemble: Ensemble, record: Record, step: int) -> Self:
        return cls(problem, seeds, Setup(ensemble, {}), ensemble.states, record, step)

    @property
    def ensemble(self) -> Ensemble:
        return dataclasses.replace(self.setup.ensemble, states=self.states)

    @property
    def draws(self) -> int:
        return self.record.draws

    def moved(self, ensemble: Ensemble, record: Record) -> Self:
        """After adaptation or growth."""
        kept = {key: tree for key, tree in self.setup.placed.items() if key == id(ensemble.data)}
        return dataclasses.replace(self, setup=Setup(ensemble, kept), states=ensemble.states, record=record)
