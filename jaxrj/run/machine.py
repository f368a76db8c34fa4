"""Where a run's chains go: cores, devices and hosts, in blocks that fit in memory."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
from jax.extend.backend import get_default_device

from jaxrj.jump.compiled import serial_device
from jaxrj.results.diagnostics import SUPERCHAINS
from jaxrj.run import hosts
from jaxrj.run.chunk import run_chunk
from jaxrj.run.limits import cores
from jaxrj.run.protocol import Plan, Sampler

_MOST_DEFAULT_BLOCKS = 16  # every chain pays for its own warm-up, so more would save no waiting


def on_cpu() -> bool:
    return get_default_device().platform == "cpu"


def local_devices() -> list[Any]:
    """The one that the user has chosen, or else all. `[None]` stands for the only one that there is."""
    devices = jax.local_devices()
    if len(devices) == 1 and get_default_device() == devices[0]:
        return [None]
    return list(devices) if jax.default_device.value is None else [get_default_device()]


def device_memory(device: Any) -> float:
    """The bytes that a program may take. A CPU's blocks are small, so it has no limit of its own."""
    stats = (device or jax.local_devices()[0]).memory_stats()
    return 0.7 * stats["bytes_limit"] if stats and "bytes_limit" in stats else float("inf")


def largest_batch(size: int, needs: Callable[[int], float], device: Any) -> int:
    """`size`, or a smaller one whose `needs`, in bytes, fit on the device."""
    limit = device_memory(device)
    while limit < float("inf") and (need := needs(size)) > limit:
        if size == 1:
            raise ValueError(
                f"One chain needs {need / 2**30:.3g} GiB, and the device can spare {limit / 2**30:.3g}. "
                "Use less data, a smaller k_max or a larger device."
            )
        size = max(1, min(size // 2, int(size * limit / need)))
    return size


@functools.cache
def _workers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, thread_name_prefix="jaxrj")


@dataclasses.dataclass(frozen=True)
class Machine:
    """What one run may use: everything, or with `whole=False` just the calling thread and its device, as
    when each series of many has its own."""

    devices: Sequence[Any]
    whole: bool = True
    run_chunk: Callable[..., Any] = run_chunk

    def devices_for(self, sampler: Sampler) -> list[Any]:
        """A program that isn't one kernel needs the threads of JAX's own device."""
        return [device or (serial_device() if sampler.one_kernel else None) for device in self.devices]

    def default_chains(self, plan: Plan) -> int:
        """Superchains of one size, which ArviZ requires."""
        chains = self._affordable_chains(plan)
        return chains // SUPERCHAINS * SUPERCHAINS or chains

    def _affordable_chains(self, plan: Plan) -> int:
        if not self.whole:
            return plan.series_chains or 2 * plan.block
        if not on_cpu():
            return plan.device_chains * sum(hosts.gather(len(self.devices)))
        return plan.block * sum(hosts.gather(min(max(2, cores()), _MOST_DEFAULT_BLOCKS)))

    def block_size(self, plan: Plan, chains: int) -> int:
        """On a CPU it doesn't depend on the number of cores, so that not even rounding does."""
        if on_cpu():
            return -(-chains // max(2 if self.whole and chains >= 4 else 1, -(-chains // plan.block)))
        return -(-chains // sum(self.gather(len(self.devices))))

    def share(self, blocks: int) -> range:
        return hosts.share(blocks) if self.whole else range(blocks)

    def gather[T](self, value: T) -> list[T]:
        return hosts.gather(value) if self.whole else [value]

    def collect[T](self, own: list[T]) -> list[T]:
        return hosts.collect(own) if self.whole else own

    def map[T](self, function: Callable[[int], T], count: int) -> list[T]:
        if not self.whole:
            return [function(index) for index in range(count)]
        threads = max(cores(), len(self.devices)) if on_cpu() else len(self.devices)
        return list(_workers(threads).map(function, range(count)))
