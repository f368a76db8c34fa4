"""Passing results between the processes of a `jax.distributed` job, which all run the same program."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from jaxrj.run.inputs import bucket


def share(count: int) -> range:
    """Which of `count` pieces of work are this process's."""
    return range(jax.process_index(), count, jax.process_count())


def _whole(rows: Any) -> Any:
    return rows


def _all_gather(row: NDArray[Any]) -> NDArray[Any]:
    """Every process's row. It goes through one device of each, since JAX's `process_allgather` needs every
    process to have as many devices."""
    firsts = [jax.local_devices(process)[0] for process in range(jax.process_count())]
    mesh = Mesh(np.array(firsts), ("process",))
    own = jax.device_put(row[None], firsts[jax.process_index()])
    rows = jax.make_array_from_single_device_arrays(
        (len(firsts), len(row)), NamedSharding(mesh, PartitionSpec("process")), [own]
    )
    whole = jax.jit(_whole, out_shardings=NamedSharding(mesh, PartitionSpec()))(rows)
    return np.asarray(whole.addressable_data(0))


def gather[T](value: T, common: Sequence[Any] = ()) -> list[T]:
    """Every process's `value`, in every process. `common` lists objects that each process has its own copy
    of and that can't be sent, such as a user's functions."""
    if jax.process_count() == 1:
        return [value]
    places = {id(item): place for place, item in enumerate(common)}

    class Sender(pickle.Pickler):
        def persistent_id(self, item: Any) -> int | None:
            return places.get(id(item))

    class Receiver(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return common[place]

    Sender(stream := io.BytesIO()).dump(value)
    message = np.frombuffer(stream.getvalue(), np.uint8)
    longest = bucket(int(_all_gather(np.array([len(message)])).max()), 2**12)
    messages = _all_gather(np.pad(message, (0, longest - len(message))))
    return [Receiver(io.BytesIO(each.tobytes())).load() for each in messages]


def collect[T](own: list[T], common: Sequence[Any] = ()) -> list[T]:
    """The results of every process's `share`, in the order of the work."""
    shares = gather(own, common)
    return [shares[i % len(shares)][i // len(shares)] for i in range(sum(map(len, shares)))]
