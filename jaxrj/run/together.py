"""Runs of many series, each in its own thread, whose chunks go to an accelerator as one vmapped call."""

import functools
import threading
from collections import defaultdict
from concurrent.futures import Future
from typing import Any

import jax
import jax.numpy as jnp

from jaxrj.run import chunk
from jaxrj.run.machine import largest_batch
from jaxrj.run.protocol import Sampler


@functools.partial(jax.jit, static_argnums=(0, 1))
def run_stacked(sampler: Sampler, length: int, calls: list[Any]) -> list[Any]:
    """`run_chunk` for each set of arguments, with series as one more `vmap` axis."""
    stacked = jax.tree.map(lambda *arrays: jnp.stack(arrays), *calls)
    results = jax.vmap(lambda arguments: chunk.scan_steps(sampler, length, False, *arguments))(stacked)
    return [jax.tree.map(lambda x, i=i: x[i], results) for i in range(len(calls))]


class Together:
    """Holds each thread's chunk until all `threads` have one or have left. A thread whose series is done
    takes the next, so a hard series keeps only its own place busy."""

    def __init__(self, threads: int, device: Any) -> None:
        self._threads, self._device, self._lock = threads, device, threading.Lock()
        self._waiting: list[tuple[Any, Any, Future[Any]]] = []

    def run_chunk(self, sampler: Sampler, length: int, *arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        kind = sampler, length, structure, tuple((x.shape, x.dtype) for x in leaves)
        result: Future[Any] = Future()
        with self._lock:
            self._waiting.append((kind, arguments, result))
            self._dispatch()
        return result.result()

    def leave(self) -> None:
        with self._lock:
            self._threads -= 1
            self._dispatch()

    def _dispatch(self) -> None:
        if len(self._waiting) < self._threads:
            return
        groups = defaultdict(list)
        for kind, arguments, result in self._waiting:
            groups[kind].append((arguments, result))
        self._waiting = []
        for (sampler, length, *_), group in groups.items():
            try:
                outputs = self._run(sampler, length, [arguments for arguments, _ in group])
            except Exception as error:
                for _, result in group:
                    result.set_exception(error)
            else:
                for (_, result), output in zip(group, outputs, strict=True):
                    result.set_result(output)

    def _run(self, sampler: Sampler, length: int, calls: list[Any]) -> list[Any]:
        width = 4 ** (((len(calls) - 1).bit_length() + 1) // 2)  # few widths, so few compilations

        def needs(width: int) -> int:
            return 2 * width * chunk.bytes_needed(sampler, length, *calls[0][:3])

        width, outputs = largest_batch(width, needs, self._device), []
        for first in range(0, len(calls), width):
            outputs += run_stacked(
                sampler, length, (calls[first : first + width] + calls[:1] * width)[:width]
            )
        return outputs[: len(calls)]
