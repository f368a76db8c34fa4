"""The compiled program: a loop of steps over blocks of chains, which may belong to different series."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from jaxrj.jump import compiled, padded
from jaxrj.jump.stream import key_of
from jaxrj.run.protocol import Sampler

_WORKING_COPIES = 8  # a guess at a program's memory, over that of its inputs and outputs


def size_of(tree: Any) -> int:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree) if hasattr(x, "dtype"))


class Block(NamedTuple):
    """Chains of one series that run together, and the steps that they are to take."""

    states: Any
    seeds: Any  # uint64, one for each chain
    rows: Any  # each chain's row of the tally; -1 for a copy that only fills the block
    first: Any  # the number of the first step
    steps: Any
    kept: Any  # (most steps + 1,): how many snapshots are kept before each step, which is where its own goes


class Output(NamedTuple):
    """Of a block. Entries past its steps, or past its kept snapshots, mean nothing."""

    states: Any
    scalars: dict[str, Any]  # (steps, chains, ...)
    snapshots: dict[str, Any]  # (kept, chains, ...)
    tally: Any  # (rows, events)
    moves: dict[str, Any]  # (accepted, proposed)
    overflow: Any
    invalid: Any


@dataclasses.dataclass(frozen=True)
class Program:
    """All that selects the compiled code, but for the shapes of its arguments."""

    sampler: Sampler
    snapshots: int  # the most that a call keeps
    rows: int  # of the tally
    shared: bool  # whether all the blocks have one series, so that data and tuning have no axis of blocks
    in_turn: bool  # whether a device takes its blocks one after another, as suits a CPU, or all at once
    mesh: Mesh | None = None  # the devices that the blocks are spread over, if there are several


def _count(tally: Array, rows: Array, events: Array) -> Array:
    """Add one step's events, `(chains, slots, kinds)`, visiting only the slots that some chain uses."""
    used = padded.in_any_chain(jnp.sum(jnp.any(events[:, :, 0] >= 0, axis=0)))

    def add(slot: Array, tally: Array) -> Array:
        return tally.at[rows[:, None], events[:, slot]].add(1, mode="drop", wrap_negative_indices=False)

    return lax.fori_loop(0, used, add, tally)


def _written(buffers: Any, values: Any, place: Array) -> Any:
    write = functools.partial(lax.dynamic_update_index_in_dim, axis=0, allow_negative_indices=False)
    return jax.tree.map(lambda buffer, value: write(buffer, value, place), buffers, values)


def _run_block(program: Program, block: Block, data: Any, tuning: Any) -> Output:
    sampler = program.sampler

    @jax.jit  # so that its shapes and its program come from one trace
    def advance(states: Any, step: Array) -> tuple[Any, Any, Any]:
        each = getattr(sampler, "step_chains", None) or jax.vmap(sampler.step, (0, 0, None, None, None))
        states, info = each(key_of(block.seeds, step), states, data, tuning, jnp.float64(1))
        return states, info, jax.vmap(sampler.observe, (0, None))(states, data)

    def body(index: Array, before: Output) -> Output:
        states, info, seen = advance(before.states, block.first + index)
        live = index < block.steps
        if not program.in_turn:  # a block goes on for as long as the others on its device
            states = jax.tree.map(functools.partial(jnp.where, live), states, before.states)
        rows = jnp.where(live, block.rows, -1)
        return Output(
            states,
            _written(before.scalars, seen.scalars, index),
            _written(before.snapshots, seen.snapshot, block.kept[index]),
            before.tally if seen.events is None else _count(before.tally, rows, seen.events),
            {name: before.moves[name] + jnp.stack(each) * (rows >= 0) for name, each in info.moves.items()},
            before.overflow | (info.overflow & live),
            before.invalid | (info.invalid & live),
        )

    def blank(shapes: Any, length: int) -> Any:
        return jax.tree.map(lambda x: jnp.zeros((length, *x.shape), x.dtype), shapes)

    _, info, seen = advance.eval_shape(block.states, block.first)
    chains = len(block.seeds)
    start = Output(
        block.states,
        blank(seen.scalars, len(block.kept) - 1),
        blank(seen.snapshot, program.snapshots + 1),
        jnp.zeros((program.rows, sampler.event_count(data)), jnp.int32),
        {name: jnp.zeros((2, chains), jnp.int64) for name in info.moves},
        *jnp.zeros((2, chains), bool),
    )
    end = padded.loop(lambda index, _: index < block.steps, body, start)
    moves = {name: counts.sum(axis=1) for name, counts in end.moves.items()}
    return end._replace(moves=moves, overflow=end.overflow.any(), invalid=end.invalid.any())


def _on_one_device(program: Program, blocks: Block, *inputs: Any) -> Output:
    def run(block: Block, own: tuple[Any, ...]) -> Output:
        return _run_block(program, block, *(inputs if program.shared else own))

    arguments = blocks, () if program.shared else inputs
    if len(blocks.seeds) == 1:
        return jax.tree.map(lambda x: x[None], run(*jax.tree.map(lambda x: x[0], arguments)))
    return lax.map(lambda each: run(*each), arguments) if program.in_turn else jax.vmap(run)(*arguments)


def run_blocks(program: Program, blocks: Block, data: Any, tuning: Any) -> Output:
    """Every array of `blocks` and of the result has a first axis of blocks."""
    run: Any = functools.partial(_on_one_device, program)
    if program.sampler.one_kernel:  # all of it, since any other work would queue for XLA's one thread
        run = compiled.as_one_kernel(run)
    if program.mesh is not None:
        split = PartitionSpec(*program.mesh.axis_names)
        inputs = PartitionSpec() if program.shared else split
        run = jax.shard_map(
            run, mesh=program.mesh, in_specs=(split, inputs, inputs), out_specs=split, check_vma=False
        )
    return run(blocks, data, tuning)


@functools.cache
def _compiled(one_kernel: bool, unrolls: bool) -> Any:
    return compiled.jit(run_blocks, one_kernel=one_kernel, unrolls=unrolls, static_argnums=0)


def _function(sampler: Sampler) -> Any:
    return _compiled(sampler.one_kernel, getattr(sampler, "unrolls", True))


def run_chunk(program: Program, *arguments: Any) -> Output:
    """`run_blocks`, compiled."""
    return _function(program.sampler)(program, *arguments)


def bytes_needed(program: Program, *arguments: Any) -> int:
    """What `run_chunk` takes on each device, by the compiler's own account."""
    executable = _function(program.sampler).lower(program, *arguments).compile()
    if (usage := executable.memory_analysis()) is None:  # some backends give no account
        return _WORKING_COPIES * size_of((arguments, executable.out_info))
    return usage.argument_size_in_bytes + usage.output_size_in_bytes + usage.temp_size_in_bytes
