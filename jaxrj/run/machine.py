"""Where a run's chains go: cores, devices and hosts, in blocks that fit in memory."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_default_device
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxrj.jump import compiled
from jaxrj.results.diagnostics import SUPERCHAINS
from jaxrj.run import hosts
from jaxrj.run.limits import cores
from jaxrj.run.protocol import Plan, Sampler

_MOST_DEFAULT_BLOCKS = 16  # every chain pays for its own warm-up, so more would save no waiting


def local_devices() -> tuple[Any, ...]:
    """The one that the user has chosen, or else all. `(None,)` stands for the only one that there is."""
    devices = jax.local_devices()
    if len(devices) == 1 and get_default_device() == devices[0]:
        return (None,)
    return tuple(devices) if jax.default_device.value is None else (get_default_device(),)


def device_memory(device: Any) -> float:
    """The bytes that a program may take. A CPU's blocks are small, so it has no limit of its own."""
    stats = (device or jax.local_devices()[0]).memory_stats()
    return 0.7 * stats["bytes_limit"] if stats and "bytes_limit" in stats else float("inf")


@functools.cache
def _workers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, thread_name_prefix="jaxrj")


@dataclasses.dataclass(frozen=True)
class Machine:
    """What runs may use. A `whole` machine gives one series every core and every host. Otherwise they have
    the calling thread and this host's devices, each of which takes up to `width` blocks in a call."""

    devices: tuple[Any, ...]
    whole: bool = True
    width: int = 1
    layouts: dict[Any, Any] = dataclasses.field(default_factory=dict)  # those worked out so far

    @functools.cached_property
    def _shares(self) -> list[int]:
        """How many blocks each host takes for each turn of the others."""
        return self.gather(1 if compiled.on_cpu() else len(self.devices))

    @functools.cached_property
    def mesh(self) -> Mesh | None:
        return Mesh(np.array(self.devices), ("blocks",)) if len(self.devices) > 1 else None

    def put(self, tree: Any, sampler: Sampler, split: bool) -> Any:
        """On the devices, each with the whole of every array or with its part of the first axis."""
        if self.mesh is not None:
            return jax.device_put(tree, NamedSharding(self.mesh, PartitionSpec(*["blocks"] * split)))
        # A program that isn't one kernel needs the threads of JAX's own device.
        return jax.device_put(
            tree, self.devices[0] or (compiled.serial_device() if sampler.one_kernel else None)
        )

    def default_chains(self, plan: Plan) -> int:
        """Superchains of one size, which ArviZ requires."""
        chains = self._affordable_chains(plan)
        return chains // SUPERCHAINS * SUPERCHAINS or chains

    def _affordable_chains(self, plan: Plan) -> int:
        if not self.whole:
            return plan.series_chains or 2 * plan.block
        if not compiled.on_cpu():
            return plan.device_chains * sum(self._shares)
        return plan.block * sum(hosts.gather(min(max(2, cores()), _MOST_DEFAULT_BLOCKS)))

    def block_size(self, plan: Plan, chains: int) -> int:
        """On a CPU it doesn't depend on the number of cores, so that not even rounding does."""
        if compiled.on_cpu():
            return -(-chains // max(2 if self.whole and chains >= 4 else 1, -(-chains // plan.block)))
        return -(-chains // sum(self._shares)) if self.whole else chains

    def largest(self, size: int, needs: Callable[[int], float]) -> int:
        """`size`, or a smaller one whose `needs`, in bytes, fit on a device."""
        limit = device_memory(self.devices[0])
        while limit < float("inf") and (need := needs(size)) > limit:
            if size == 1:
                raise ValueError(
                    f"One chain needs {need / 2**30:.3g} GiB, and the device can spare {limit / 2**30:.3g}. "
                    "Use less data, a smaller k_max or a larger device."
                )
            size = max(1, min(size // 2, int(size * limit / need)))
        return min(self.gather(size))

    def _owners(self, blocks: int) -> list[int]:
        return np.resize(np.repeat(np.arange(len(self._shares)), self._shares), blocks).tolist()

    def share[T](self, blocks: list[T]) -> list[T]:
        """Those that are this host's."""
        if len(self._shares) == 1:
            return blocks
        owners = self._owners(len(blocks))
        return [block for block, owner in zip(blocks, owners, strict=True) if owner == jax.process_index()]

    def gather[T](self, value: T) -> list[T]:
        return hosts.gather(value) if self.whole else [value]

    def collect[T](self, own: list[T]) -> list[T]:
        """The results of every host's `share`, in the order of the blocks."""
        shares = self.gather(own)
        if len(shares) == 1:
            return own
        waiting = list(map(iter, shares))
        return [next(waiting[owner]) for owner in self._owners(sum(map(len, shares)))]

    def map[T, U](self, function: Callable[[T], U], calls: Sequence[T]) -> list[U]:
        if not self.whole:
            return list(map(function, calls))
        threads = max(1, cores() // len(self.devices)) if compiled.on_cpu() else 1
        return list(_workers(threads).map(function, calls))
