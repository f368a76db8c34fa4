"""Passing results between the processes of a `jax.distributed` job, which all run the same program.

A message is a line of JSON that outlines a value, and then the value's arrays in NumPy's format. Reading one
imports nothing, and makes only plain values, settings, NamedTuples and fits.
"""

import dataclasses
import functools
import io
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from jaxrj.priors.settings import decode, encode
from jaxrj.results.diagnostics import Diagnostics
from jaxrj.results.fit import Fit
from jaxrj.run.inputs import bucket


def share(count: int) -> range:
    """Which of `count` pieces of work are this process's."""
    return range(jax.process_index(), count, jax.process_count())


def _fields(record: Any) -> list[Any]:
    return [getattr(record, field.name) for field in dataclasses.fields(record)]


def _within(common: Any) -> Iterator[Any]:
    """The objects in `common`, at any depth, in an order that every process agrees on."""
    if isinstance(common, dict | list | tuple):
        for part in common.values() if isinstance(common, dict) else common:
            yield from _within(part)
    elif not isinstance(common, str | int | float | None):
        yield common
        if dataclasses.is_dataclass(type(common)):
            yield from _within(_fields(common))


def _name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _subclasses(*bases: type) -> dict[str, Any]:
    return {
        _name(cls): cls for base in bases for cls in (base, *_subclasses(*base.__subclasses__()).values())
    }


def pack(value: Any, common: Sequence[Any] = ()) -> bytes:
    """The message for `value`. Of a fit it holds the fields, and nothing that was cached."""
    places, arrays = {id(item): place for place, item in enumerate(_within(common))}, io.BytesIO()

    def outline(item: Any) -> Any:
        if id(item) in places:
            return {"common": places[id(item)]}
        if isinstance(item, np.ndarray | np.generic | jax.Array):
            start = arrays.tell()
            np.save(arrays, item, allow_pickle=False)
            return {"scalar" if isinstance(item, np.generic) else "array": start}
        if isinstance(item, Fit | Diagnostics):
            return {"record": _name(type(item)), "values": encode(_fields(item), outline)}
        if isinstance(item, tuple) and hasattr(item, "_fields"):
            return {"record": _name(type(item)), "values": encode(tuple(item), outline)}
        if isinstance(item, dict):
            return {"dict": encode(list(item.items()), outline)}
        if isinstance(item, list):
            return {"list": encode(item, outline)}
        plain = encode(item, outline)
        if isinstance(item, tuple | str | int | float | None) or isinstance(plain, dict):
            return plain
        raise TypeError(f"{item!r} can't be sent to another process. Make it a part of the model.")

    line = json.dumps(outline(value))
    return b"\n".join([line.encode(), arrays.getbuffer()])


def unpack(message: bytes, common: Sequence[Any] = ()) -> Any:
    """Undo `pack`. Bytes after the message are ignored."""
    stream, own, classes = io.BytesIO(message), list(_within(common)), _subclasses(tuple, Fit, Diagnostics)
    line = stream.readline()

    def restore(outline: Any) -> Any:
        match outline:
            case {"common": place}:
                return own[place]
            case {"array": start} | {"scalar": start}:
                stream.seek(len(line) + start)
                array = np.load(stream, allow_pickle=False)
                return array if "array" in outline else array[()]
            case {"record": name, "values": values}:
                return classes[name](*decode(values, restore))
            case {"dict": pairs}:
                return dict(decode(pairs, restore))
            case {"list": items}:
                return list(decode(items, restore))
        return decode(outline, restore)

    return restore(json.loads(line))


@functools.cache
def _exchange() -> tuple[NamedSharding, Callable[[Any], Any]]:
    """It goes through one device of each process, since JAX's `process_allgather` needs every process to have
    as many devices."""
    firsts = [jax.local_devices(process)[0] for process in range(jax.process_count())]
    mesh, each = Mesh(np.array(firsts), ("process",)), PartitionSpec("process")
    all_rows = functools.partial(jax.lax.all_gather, axis_name="process", tiled=True)
    return NamedSharding(mesh, each), jax.jit(
        jax.shard_map(all_rows, mesh=mesh, in_specs=each, out_specs=each)
    )


def _all_gather(row: bytes) -> NDArray[Any]:
    """Every process's `row`, which are of one length, as `(processes, bytes)`."""
    sharding, exchange = _exchange()
    rows = jax.make_array_from_process_local_data(sharding, np.frombuffer(row, np.uint8)[None])
    return np.asarray(exchange(rows).addressable_data(0))


def gather[T](value: T, common: Sequence[Any] = ()) -> list[T]:
    """Every process's `value`, in every process. `common` lists objects that each process has its own copy
    of and that can't be sent, such as a user's functions and priors, or a model that holds them."""
    if jax.process_count() == 1:
        return [value]
    message = pack(value, common)
    longest = max(map(int.from_bytes, _all_gather(len(message).to_bytes(8))))
    return [unpack(row.tobytes(), common) for row in _all_gather(message.ljust(bucket(longest, 2**12)))]


def collect[T](own: list[T], common: Sequence[Any] = ()) -> list[T]:
    """The results of every process's `share`, in the order of the work."""
    shares = gather(own, common)
    return [shares[i % len(shares)][i // len(shares)] for i in range(sum(map(len, shares)))]
