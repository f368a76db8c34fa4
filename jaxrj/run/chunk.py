"""The compiled program: a scan of steps over a block of vmapped chains."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrj.jump import compiled
from jaxrj.jump.stream import key_of
from jaxrj.run.protocol import Sampler

_WORKING_COPIES = 8  # a guess at a program's memory, over that of its inputs and outputs


def size_of(tree: Any) -> int:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree) if hasattr(x, "dtype"))


class Block(NamedTuple):
    """Chains that run together."""

    states: Any
    seeds: Any  # uint64, one for each chain
    rows: Any  # each chain's row of `tally`; -1 for a copy that only fills the block
    tally: Any  # (rows, events)


class Output(NamedTuple):
    scalars: dict[str, Any]  # (chains, steps, ...)
    snapshots: dict[str, Any]  # (steps, chains, ...)
    moves: dict[str, Any]  # (accepted, proposed)
    overflow: Any = None
    invalid: Any = None


def _count(tally: Array, rows: Array, events: Array) -> Array:
    """Add one step's events, `(chains, slots, kinds)`, visiting only the slots that some chain uses."""
    used = jnp.sum(jnp.any(events[:, :, 0] >= 0, axis=0))

    def add(slot: Array, tally: Array) -> Array:
        return tally.at[rows[:, None], events[:, slot]].add(1, mode="drop", wrap_negative_indices=False)

    return lax.fori_loop(0, used, add, tally)


def scan_steps(
    sampler: Sampler,
    length: int,
    one_kernel: bool,
    block: Block,
    data: Any,
    tuning: Any,
    first: Any,
    steps: Any,
) -> tuple[Block, Output]:
    """Take steps number `first` to `first + steps - 1`, for any `steps` up to `length`."""
    if one_kernel:  # all of it, since any other work would queue for the one thread of XLA's own
        whole = compiled.as_one_kernel(functools.partial(scan_steps, sampler, length, False))
        return whole(block, data, tuning, first, steps)

    @jax.jit  # so that its shapes and its program come from one trace
    def advance(states: Any, step: Array) -> tuple[Any, Any]:
        each = getattr(sampler, "step_chains", None) or jax.vmap(sampler.step, (0, 0, None, None, None))
        return each(key_of(block.seeds, step), states, data, tuning, jnp.float64(1))

    def body(carry: tuple[Any, Array], index: Array) -> tuple[tuple[Any, Array], Any]:
        states, tally = carry
        blank = jax.tree.map(
            lambda x: jnp.zeros(x.shape, x.dtype), advance.eval_shape(states, first + index)[1]
        )
        states, info = lax.cond(
            index < steps, advance, lambda states, _: (states, blank), states, first + index
        )
        seen = jax.vmap(sampler.observe, (0, None))(states, data)
        if seen.events is not None:
            tally = _count(tally, jnp.where(index < steps, block.rows, -1), seen.events)
        return (states, tally), (seen.scalars, seen.snapshot, info)

    (states, tally), (scalars, snapshots, info) = lax.scan(
        body, (block.states, block.tally), jnp.arange(length)
    )
    real = block.rows[None, :] >= 0
    moves = {
        name: jnp.sum(jnp.stack(counts) * real[None], axis=(1, 2)) for name, counts in info.moves.items()
    }
    scalars = {name: jnp.swapaxes(values, 0, 1) for name, values in scalars.items()}
    return block._replace(states=states, tally=tally), Output(
        scalars, snapshots, moves, jnp.any(info.overflow), jnp.any(info.invalid)
    )


@functools.cache
def _compiled(one_kernel: bool, unrolls: bool) -> Any:
    return compiled.jit(scan_steps, one_kernel=one_kernel, unrolls=unrolls, static_argnums=(0, 1, 2))


def _program(sampler: Sampler) -> Any:
    return _compiled(sampler.one_kernel, getattr(sampler, "unrolls", True))


def run_chunk(sampler: Sampler, length: int, *arguments: Any) -> tuple[Block, Output]:
    """`scan_steps`, compiled."""
    return _program(sampler)(sampler, length, sampler.one_kernel, *arguments)


def bytes_needed(sampler: Sampler, length: int, block: Block, data: Any, tuning: Any) -> int:
    """What `run_chunk` takes on the device, by the compiler's own account."""
    arguments = sampler, length, sampler.one_kernel, block, data, tuning, np.int64(0), np.int64(0)
    program = _program(sampler).lower(*arguments).compile()
    if (usage := program.memory_analysis()) is None:  # some backends give no account
        return _WORKING_COPIES * size_of((block, data, tuning, program.out_info))
    return usage.argument_size_in_bytes + usage.output_size_in_bytes + usage.temp_size_in_bytes
