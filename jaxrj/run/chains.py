"""A population of chains, split into blocks that run on every core."""

import dataclasses
import functools
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.run.chunk import Block, Output, run_chunk
from jaxrj.run.protocol import Ensemble, Plan, Problem
from jaxrj.run.record import Record

SUPERCHAINS = 16
_ROUND_SECONDS = 0.25  # how long blocks run between meetings, for progress, overflow and interrupts


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_chains(plan: Plan) -> int:
    return plan.block * max(2, cores()) if jax.default_backend() == "cpu" else plan.device_chains


def _block_size(plan: Plan, chains: int) -> int:
    """Independent of the number of cores, so that results are too."""
    if jax.default_backend() != "cpu" or chains < 4:
        return chains
    return -(-chains // max(2, -(-chains // plan.block)))


@functools.cache
def _workers(process: int) -> ThreadPoolExecutor:
    """Threads don't survive a fork, so each process has its own."""
    return ThreadPoolExecutor(cores(), thread_name_prefix="jaxrj")


def _join(trees: list[Any], axis: int) -> Any:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis), *trees)


class Chains:
    """Runs a problem's chains. A draw depends on its chain's seed and its step number, and not on how steps
    are cut into chunks or chains into blocks."""

    def __init__(self, problem: Problem, ensemble: Ensemble, seeds: NDArray[Any], superchain: NDArray[Any]):
        self.problem = problem
        self.step = 0
        self._seeds = seeds
        self._superchain = superchain
        self._pace = 0.0  # seconds a step
        size = _block_size(problem.plan, len(seeds))
        self._members = np.arange(-(-len(seeds) // size) * size).reshape(-1, size)
        self._load(ensemble)

    def _load(self, ensemble: Ensemble, tallies: list[Any] | None = None) -> None:
        self._ensemble = ensemble = dataclasses.replace(
            ensemble, data=jax.device_put(ensemble.data), tuning=jax.device_put(ensemble.tuning)
        )
        members = np.minimum(self._members, len(self._seeds) - 1)
        rows = self._superchain[members] - self._superchain[members[:, :1]]
        blank = np.zeros((rows.max() + 1, ensemble.sampler.event_count(ensemble.data)), np.int32)
        rows = np.where(members == self._members, rows, -1).astype(np.int32)
        self._blocks = [
            Block(jax.tree.map(lambda x, own=own: x[own], ensemble.states), self._seeds[own], row, tally)
            for own, row, tally in zip(members, rows, tallies or [blank] * len(rows), strict=True)
        ]
        seen = _observed_shapes(ensemble.sampler, ensemble.states, ensemble.data)
        self._snapshot_bytes = max(1, sum(x.size * x.dtype.itemsize for x in seen.values()))

    @property
    def ensemble(self) -> Ensemble:
        states = _join([block.states for block in self._blocks], 0)
        return dataclasses.replace(
            self._ensemble, states=jax.tree.map(lambda x: x[: len(self._seeds)], states)
        )

    def new_record(self) -> Record:
        return Record(self._superchain, self.problem.plan.padding)

    def adapt(self, record: Record) -> Record:
        """End a window of warm-up, and return an empty record for what follows."""
        self._load(self.problem.adapt(self.ensemble, record))
        return self.new_record()

    def _run(self, block: Block, wanted: NDArray[Any]) -> tuple[Block, Output] | None:
        """One block's share of a round; `wanted` marks the steps whose snapshots are kept."""
        ensemble, length, outputs = self._ensemble, self.problem.plan.chunk, []
        with jax.enable_x64(True):  # the setting is per thread
            for done in range(0, len(wanted), length):
                keep = wanted[done : done + length]
                first, steps = np.int64(self.step + done), np.int64(len(keep))
                block, output = run_chunk(
                    ensemble.sampler, length, block, ensemble.data, ensemble.tuning, first, steps
                )
                if np.asarray(output.overflow):
                    return None
                snapshots = {
                    name: np.asarray(x)[: len(keep)][keep]
                    if keep.any()
                    else np.empty((0, *x.shape[1:]), x.dtype)
                    for name, x in output.snapshots.items()
                }
                outputs.append(
                    Output(
                        {name: np.asarray(x)[:, :steps] for name, x in output.scalars.items()},
                        {name: x.swapaxes(0, 1) for name, x in snapshots.items()},
                        {name: np.asarray(x)[None, None] for name, x in output.moves.items()},
                        None,
                    )
                )
        return block, _join(outputs, 1)

    def advance(self, record: Record, steps: int, report: Callable[[int], None]) -> None:
        """Add `steps` draws to `record`, growing the arrays and replaying whenever a chain overflows."""
        plan, chains, goal = self.problem.plan, len(self._seeds), record.draws + steps
        while record.draws < goal:
            chunks = int(_ROUND_SECONDS / self._pace / plan.chunk) if self._pace else 1
            steps = min(goal - record.draws, max(1, chunks) * plan.chunk)
            record.thin(goal, max(1, plan.snapshot_bytes // (self._snapshot_bytes * chains)))
            wanted = record.keeps(record.draws + np.arange(steps))
            began = time.perf_counter()
            results = list(
                _workers(os.getpid()).map(functools.partial(self._run, wanted=wanted), self._blocks)
            )
            finished = [result for result in results if result is not None]
            if len(finished) < len(results):
                self._load(self.problem.grow(self.ensemble), [block.tally for block in self._blocks])
                continue
            self._pace = (time.perf_counter() - began) / steps
            self._blocks = [block for block, _ in finished]
            scalars, snapshots, moves, _ = _join([output for _, output in finished], 0)
            scalars, snapshots = jax.tree.map(lambda x: x[:chains], (scalars, snapshots))
            record.append(steps, scalars, snapshots, {name: x.sum(axis=(0, 1)) for name, x in moves.items()})
            self.step += steps
            report(record.draws)
        record.events = self._events()

    def _events(self) -> NDArray[Any] | None:
        rows, events = self._blocks[0].tally.shape
        if not events:
            return None
        total = np.zeros((self._superchain[-1] + rows, events), np.int32)
        for members, block in zip(self._members, self._blocks, strict=True):
            total[self._superchain[members[0]] :][:rows] += np.asarray(block.tally)
        return total[: self._superchain[-1] + 1]


@functools.partial(jax.jit, static_argnums=0)
def _snapshot(sampler: Any, state: Any, data: Any) -> dict[str, Any]:
    return sampler.observe(state, data).snapshot


def _observed_shapes(sampler: Any, states: Any, data: Any) -> dict[str, Any]:
    return _snapshot.eval_shape(sampler, jax.tree.map(lambda x: x[0], states), data)
