"""A population of chains, split into blocks that run on every core, device and host."""

import copy
import dataclasses
import functools
import time
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.jump.runtime import double_precision
from jaxrj.results.record import Record
from jaxrj.run.chunk import Block, Output, bytes_needed, size_of
from jaxrj.run.machine import Machine, largest_batch
from jaxrj.run.protocol import NAN_REMEDY, Ensemble, Observation, Problem

_ROUND_SECONDS = 0.25  # how long blocks run between meetings, for progress, overflow and interrupts
_LONGEST_SECONDS = 2.0  # a chunk of slow steps is cut to about this


def _join(trees: list[Any], axis: int) -> Any:
    return trees[0] if len(trees) == 1 else jax.tree.map(lambda *parts: np.concatenate(parts, axis), *trees)


@functools.lru_cache(256)
def _shapes(sampler: Any, structure: Any, leaves: tuple[Any, ...]) -> Observation:
    arguments = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(*leaf) for leaf in leaves])
    return jax.eval_shape(sampler.observe, *arguments)


def observed_shapes(ensemble: Ensemble) -> Observation:
    state = jax.tree.map(lambda x: np.asarray(x)[0], ensemble.states)
    leaves, structure = jax.tree.flatten((state, ensemble.data))
    kinds: Any = tuple((np.shape(x), getattr(x, "dtype", type(x))) for x in leaves)
    return _shapes(ensemble.sampler, structure, kinds)


class Chains:
    """Runs a problem's chains. A draw depends on its chain's seed and its step number, and not on how steps
    are cut into chunks or chains into blocks.

    Attributes are replaced and never changed in place, so a shallow copy is a moment of the run.
    """

    def __init__(
        self,
        problem: Problem,
        machine: Machine,
        seeds: NDArray[Any],
        ensemble: Ensemble,
        record: Record,
        step: int = 0,
    ) -> None:
        self.problem, self.machine, self.step = problem, machine, step
        self._seeds = seeds
        self._pace = 0.0  # seconds a step
        self._data: list[Any] = []  # a copy on each device
        self._load(ensemble, record)

    def _cut(self, states: Any, size: int, events: int) -> list[Block]:
        """Blocks of `size` chains; the last is filled with copies."""
        superchain = self._record.superchain
        places = np.arange(-(-len(superchain) // size) * size).reshape(-1, size)
        members = np.minimum(places, len(superchain) - 1)
        rows = superchain[members] - superchain[members[:, :1]]
        blank = np.zeros((rows.max() + 1, events), np.int32)
        rows = np.where(members == places, rows, -1).astype(np.int32)
        return [
            Block(jax.tree.map(lambda x, own=own: np.asarray(x)[own], states), self._seeds[own], row, blank)
            for own, row in zip(members, rows, strict=True)
        ]

    def _load(self, ensemble: Ensemble, record: Record) -> None:
        """Put the chains on the devices. Events counted from here on add to those in `record`."""
        machine, plan, sampler = self.machine, self.problem.plan, ensemble.sampler
        self._record, self._devices = record, machine.devices_for(sampler)
        if not self._data or ensemble.data is not self._data[0]:
            self._data = [jax.device_put(ensemble.data, device) for device in self._devices]
        tunings = [jax.device_put(ensemble.tuning, device) for device in self._devices]
        self._inputs = list(zip(self._data, tunings, strict=True))
        self._ensemble = Ensemble(sampler, self._data[0], tunings[0], None)
        events = sampler.event_count(ensemble.data)

        def needs(size: int) -> int:
            return bytes_needed(
                sampler, plan.chunk, self._cut(ensemble.states, size, events)[0], *self._inputs[0]
            )

        size = largest_batch(machine.block_size(plan, len(self._seeds)), needs, machine.devices[0])
        self._size = min(machine.gather(size))
        blocks = self._cut(ensemble.states, self._size, events)
        self._blocks = [blocks[index] for index in machine.share(len(blocks))]
        self._tally_shape = blocks[0].tally.shape
        seen = observed_shapes(dataclasses.replace(self._ensemble, states=ensemble.states))
        self._snapshot_bytes = max(1, size_of(seen.snapshot))

    @property
    def ensemble(self) -> Ensemble:
        own = [jax.tree.map(np.asarray, block.states) for block in self._blocks]
        states = jax.tree.map(lambda x: x[: len(self._seeds)], _join(self.machine.collect(own), 0))
        return dataclasses.replace(self._ensemble, states=states)

    @property
    def draws(self) -> int:
        return self._record.draws

    @functools.cached_property
    def record(self) -> Record:
        """The draws since the last adaptation, with their events brought from the devices."""
        superchain, (rows, events) = self._record.superchain, self._tally_shape
        if not events:
            return self._record
        total = np.zeros((superchain[-1] + rows, events), np.int32)
        for index, tally in enumerate(self.machine.collect([np.asarray(b.tally) for b in self._blocks])):
            total[superchain[index * self._size] :][:rows] += tally
        total = total[: superchain[-1] + 1]
        if self._record.events is not None:
            total += self._record.events
        return dataclasses.replace(self._record, events=total)

    def continued(self, count: int) -> Ensemble:
        """The ensemble, with the states of as many further steps as make at least `count` in all."""
        further, states = copy.copy(self), [self.ensemble.states]
        while len(states) * len(self._seeds) < count:
            further.advance(self.draws + len(states), 1)
            if further.draws == self.draws + len(states):
                states.append(further.ensemble.states)
        return dataclasses.replace(self._ensemble, states=_join(states, 0))

    def adapt(self) -> None:
        """End a window of warm-up: retune, and start an empty record."""
        ensemble = self.problem.adapt(self.ensemble, self.record)
        self._load(ensemble, Record(self._record.superchain, self._record.padding))
        del self.record

    def _run(self, index: int, wanted: NDArray[Any]) -> tuple[Block, Output | str]:
        """One block's part of a round, or why it has none. `wanted` marks the steps whose
        snapshots are kept."""
        place, length, outputs = index % len(self._inputs), self.problem.plan.chunk, []
        block, device = self._blocks[index], self._devices[place]
        with double_precision(device):
            block = block if device is None else jax.device_put(block, device)
            for done in range(0, len(wanted), length):
                keep = wanted[done : done + length]
                first, steps = np.int64(self.step + done), np.int64(len(keep))
                block, output = self.machine.run_chunk(
                    self._ensemble.sampler, length, block, *self._inputs[place], first, steps
                )
                if np.asarray(output.overflow) or np.asarray(output.invalid):
                    return block, "invalid" if np.asarray(output.invalid) else "overflow"
                scalars = {name: np.asarray(x)[:, :steps] for name, x in output.scalars.items()}
                snapshots = {name: _kept(x, keep).swapaxes(0, 1) for name, x in output.snapshots.items()}
                moves = {name: np.asarray(x)[None, None] for name, x in output.moves.items()}
                outputs.append(Output(scalars, snapshots, moves))
        return block, _join(outputs, 1)

    def _affordable_steps(self, seconds: float) -> int:
        chunk = self.problem.plan.chunk
        if not self._pace:
            return chunk if seconds == np.inf else 1
        whole = max(1, int(_ROUND_SECONDS / self._pace / chunk)) * chunk
        return int(np.clip(min(seconds, _LONGEST_SECONDS) / self._pace, 1, whole))

    def advance(self, goal: int, most_snapshots: float = np.inf, seconds: float = np.inf) -> None:
        """Run one round towards `goal` draws, within about `seconds`. If a chain overflows, grow the arrays
        instead: the next round replays the steps."""
        plan, chains = self.problem.plan, len(self._seeds)
        steps = min(goal - self.draws, self._affordable_steps(seconds))
        snapshots = min(plan.snapshot_bytes // self._snapshot_bytes, most_snapshots)
        record = self._record.thinned(self.draws + steps, max(1, int(snapshots // chains)))
        wanted = record.keeps(record.draws + np.arange(steps))
        began = time.perf_counter()
        results = self.machine.map(functools.partial(self._run, wanted=wanted), len(self._blocks))
        outputs = self.machine.collect([output for _, output in results])
        faults = {output for output in outputs if isinstance(output, str)}
        if "invalid" in faults:
            raise ValueError(
                "loglikelihood returned NaN (or +inf) during sampling, at values that the priors allow. "
                + NAN_REMEDY
            )
        if faults:
            self._load(self.problem.grow(self.ensemble), self.record)
        else:
            self._pace = max(self.machine.gather((time.perf_counter() - began) / steps))
            self._blocks = [block for block, _ in results]
            scalars, states, moves, *_ = _join(outputs, 0)
            scalars, states = jax.tree.map(lambda x: x[:chains], (scalars, states))
            moves = {name: counts.sum(axis=(0, 1)) for name, counts in moves.items()}
            self._record, self.step = record.plus(steps, scalars, states, moves), self.step + steps
        vars(self).pop("record", None)


def _kept(snapshots: Any, keep: NDArray[Any]) -> NDArray[Any]:
    """Snapshots leave the device only if some are wanted."""
    if keep.any():
        return np.asarray(snapshots)[: len(keep)][keep]
    return np.empty((0, *snapshots.shape[1:]), snapshots.dtype)
