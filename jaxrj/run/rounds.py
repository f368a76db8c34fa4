"""A round of steps: chains are cut into blocks, and blocks go in calls to every core, device and host.

A draw depends on its chain's seed and its step number. It doesn't depend on how steps are cut into rounds or
chains into blocks, nor on which other series share the round.
"""

import dataclasses
import functools
import itertools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.jump import compiled
from jaxrj.jump.runtime import double_precision
from jaxrj.results.record import Record, Tally
from jaxrj.run import chunk
from jaxrj.run.chains import Chains
from jaxrj.run.chunk import Block, Output, Program, size_of
from jaxrj.run.machine import Machine

ENOUGH_SNAPSHOTS = 6144  # kept over all chains, when the user asked for no particular number of draws
_ROUND_SECONDS = 1.0  # a round of slow steps is cut to about this, for progress and interrupts
_CHUNKS = 8  # the most in a round
_STACKED_BYTES = {True: 2**24, False: 2**30}  # the most that the blocks of one call hold, by `on_cpu`


class Goal(NamedTuple):
    chains: Chains
    draws: int  # that they are to reach
    snapshots: float = ENOUGH_SNAPSHOTS  # the most that they may keep


class _Layout(NamedTuple):
    """How chains of one kind are cut into blocks and calls."""

    program: Program
    length: int  # the most steps in a call
    members: NDArray[Any]  # (blocks, size): the chains of each. The last is filled with copies
    rows: NDArray[Any]  # as `Block.rows`
    width: int  # blocks in a call


def _affordable_snapshots(chains: Chains) -> int:
    return chains.problem.plan.snapshot_bytes // max(1, size_of(chains.setup.observed.snapshot))


def _cut(machine: Machine, chains: Chains, size: int, width: int) -> _Layout:
    """With `size` chains in a block and `width` blocks on a device."""
    superchain, plan = chains.record.superchain, chains.problem.plan
    places = np.arange(-(-len(superchain) // size) * size).reshape(-1, size)
    members = np.minimum(places, len(superchain) - 1)
    rows = np.where(members == places, superchain[members] - superchain[members[:, :1]], -1).astype(np.int32)
    length = _CHUNKS * plan.chunk
    width *= len(machine.devices)
    program = Program(
        chains.ensemble.sampler,
        snapshots=int(np.clip(min(ENOUGH_SNAPSHOTS, _affordable_snapshots(chains)) // size, 1, length)),
        rows=int(rows.max()) + 1,
        shared=machine.whole or width == 1,
        in_turn=compiled.on_cpu(),
        mesh=machine.mesh,
    )
    return _Layout(program, length, members, rows, width)


def _layout(machine: Machine, chains: Chains) -> _Layout:
    def needs(size: int, width: int = 1) -> int:
        layout = _cut(machine, chains, size, width)
        block = _blocks(chains, layout, np.zeros(0, bool))[0]
        return chunk.bytes_needed(*_arguments(machine, layout, [(chains, block)]))

    plan = chains.problem.plan
    if (key := (chains.setup.kind, plan.block, plan.chunk, plan.snapshot_bytes)) not in machine.layouts:
        size = machine.largest(machine.block_size(plan, len(chains.seeds)), needs)
        one, seen = _cut(machine, chains, size, 1), chains.setup.observed
        held = size * (one.length * size_of(seen.scalars) + one.program.snapshots * size_of(seen.snapshot))
        room = max(1, _STACKED_BYTES[compiled.on_cpu()] // (held + size_of(vars(chains.ensemble))))
        width = machine.largest(min(machine.width, room), functools.partial(needs, size))
        machine.layouts[key] = _cut(machine, chains, size, width)
    return machine.layouts[key]


def _next_steps(goal: Goal, layout: _Layout, seconds: float) -> tuple[Record, NDArray[Any]]:
    """The record, thinned to make room, and for each step of the round whether its snapshot is kept."""
    chains = goal.chains
    affordable = chains.problem.plan.chunk if seconds == np.inf else 1
    if chains.pace:
        affordable = max(1, int(min(min(seconds, _ROUND_SECONDS) / chains.pace, layout.length)))
    most = max(1, int(min(_affordable_snapshots(chains), goal.snapshots) // len(chains.seeds)))
    steps = min(goal.draws - chains.draws, affordable)
    while True:
        record = chains.record.thinned(chains.draws + steps, most)
        keeps = record.keeps(chains.draws + np.arange(steps))
        if keeps.sum() <= layout.program.snapshots:
            return record, keeps
        steps = int(np.flatnonzero(keeps)[layout.program.snapshots])


def _blocks(chains: Chains, layout: _Layout, keeps: NDArray[Any]) -> list[Block]:
    kept = np.full(layout.length + 1, keeps.sum(), np.int32)
    kept[: len(keeps)] = np.cumsum(keeps) - keeps
    blocks = []
    for own, rows in zip(layout.members, layout.rows, strict=True):
        states = jax.tree.map(lambda x, own=own: np.asarray(x)[own], chains.states)
        blocks.append(Block(states, chains.seeds[own], rows, chains.step, len(keeps), kept))
    return blocks


def _stacked(trees: Sequence[Any]) -> Any:
    leaves = zip(*map(jax.tree.leaves, trees), strict=True)
    return jax.tree.unflatten(jax.tree.structure(trees[0]), [np.array(each) for each in leaves])


def _arguments(machine: Machine, layout: _Layout, work: Sequence[tuple[Chains, Block]]) -> list[Any]:
    """Of one call, which is filled up with blocks that take no step."""
    chains, block = work[0]
    owners, blocks = zip(
        *work, *[(chains, block._replace(steps=0))] * (layout.width - len(work)), strict=True
    )
    if layout.program.shared:
        return [layout.program, _stacked(blocks), *chains.setup.on_devices(machine)]
    inputs = _stacked([(each.setup.ensemble.data, each.setup.ensemble.tuning) for each in owners])
    return [layout.program, _stacked(blocks), *machine.put(inputs, layout.program.sampler, split=True)]


def _call(machine: Machine, arguments: list[Any]) -> list[Output]:
    """The output of each block that took steps, cut to those."""
    with double_precision(None if machine.mesh else machine.devices[0]):
        leaves, structure = jax.tree.flatten(chunk.run_chunk(*arguments))
    leaves, blocks, outputs = list(map(np.asarray, leaves)), arguments[1], []
    for index in np.flatnonzero(blocks.steps):
        output = jax.tree.unflatten(structure, [leaf[index] for leaf in leaves])
        scalars = {name: x[: blocks.steps[index]] for name, x in output.scalars.items()}
        snapshots = {name: x[: blocks.kept[index, -1]] for name, x in output.snapshots.items()}
        outputs.append(output._replace(scalars=scalars, snapshots=snapshots))
    return outputs


def _after(chains: Chains, layout: _Layout, record: Record, outputs: Sequence[Output], pace: float) -> Chains:
    """`outputs` are those of the chains' blocks."""
    if any(output.invalid for output in outputs):
        return dataclasses.replace(chains, invalid=True)
    if any(output.overflow for output in outputs):
        return chains.moved(chains.problem.grow(chains.ensemble), chains.record)

    def joined(parts: list[Any], axis: int) -> Any:
        """With the chains first."""
        count = len(chains.seeds)
        return jax.tree.map(lambda *own: np.concatenate([x.swapaxes(0, axis) for x in own])[:count], *parts)

    states, scalars, snapshots, tallies, moves, *_ = map(list, zip(*outputs, strict=True))
    steps, firsts = len(scalars[0]["k"]), record.superchain[layout.members[:, 0]]
    events = [Tally.of(*each) for each in zip(tallies, firsts, strict=True) if each[0].size]
    counts = {name: sum(each[name] for each in moves) for name in moves[0]}
    record = record.plus(steps, joined(scalars, 1), joined(snapshots, 1), counts, events)
    return dataclasses.replace(
        chains, states=joined(states, 0), record=record, step=chains.step + steps, pace=pace
    )


def advance(machine: Machine, goals: Sequence[Goal], seconds: float = np.inf) -> list[Chains]:
    """One round, within about `seconds`, for the first few of `goals`: as many as fit in one call. Their
    chains are all of one kind. Any that overflow get longer arrays instead, and their next round replays the
    steps."""
    layout = _layout(machine, goals[0].chains)
    goals = goals[: max(1, layout.width // len(layout.members))]
    records, keeps = zip(*(_next_steps(goal, layout, seconds) for goal in goals), strict=True)
    work = [
        (goal.chains, block)
        for goal, own in zip(goals, keeps, strict=True)
        for block in _blocks(goal.chains, layout, own)
    ]
    began, parts = time.perf_counter(), itertools.batched(machine.share(work), layout.width)
    calls = [_arguments(machine, layout, part) for part in parts]
    outputs = machine.collect([*itertools.chain(*machine.map(functools.partial(_call, machine), calls))])
    pace = max(machine.gather((time.perf_counter() - began) / max(map(len, keeps))))
    each = zip(goals, records, itertools.batched(outputs, len(layout.members)), strict=True)
    return [_after(goal.chains, layout, record, own, pace) for goal, record, own in each]
