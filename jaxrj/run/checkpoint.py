"""A run's whole state in one file: NumPy's zip of arrays, whose checksums expose damage, with no pickle."""

import dataclasses
import functools
import hashlib
import json
import os
import time
import warnings
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrj.jump import compiled
from jaxrj.priors.settings import encode
from jaxrj.results import atomic
from jaxrj.results.record import Arrays, Record, Tally
from jaxrj.run.chains import Chains
from jaxrj.run.frames import as_pandas
from jaxrj.run.protocol import Ensemble
from jaxrj.run.schedule import Request, Stage

FORMAT = 1
_SECONDS = 1.0  # the least time between writes
_PATIENCE = 20  # and at least this many times as long as the last one took


def _feed(digest: Any, value: Any) -> None:
    """Equal numbers give equal digests, in a list or in any kind of array."""
    if isinstance(value, dict):
        value = sorted(value.items())
    if hasattr(value := as_pandas(value, in_time=True), "iloc"):
        _feed(digest, value.index)
    if isinstance(value, list | tuple) and not all(isinstance(item, int | float) for item in value):
        for item in value:
            _feed(digest, item)
        return
    array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
    array = array.astype(float) if array.dtype.kind in "biuf" else array
    digest.update(f"{array.shape}{array.dtype}".encode())
    digest.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())


def _outline(value: Any) -> Any:
    """A user's own object, such as a prior, without the address that its repr may hold."""
    fields = getattr(value, "__dict__", {}).items()
    return type(value).__name__, {name: x for name, x in fields if isinstance(x, int | float | str)}


def _stated(model: str) -> Any:
    """A model's fields that aren't None, so that a later release's new options don't make it another."""
    return json.loads(
        model, object_hook=lambda fields: {name: x for name, x in fields.items() if x is not None}
    )


def _plain(sampler: Any) -> dict[str, Any]:
    """The fields of a sampler that adaptation may have changed."""
    fields = {field.name: getattr(sampler, field.name) for field in dataclasses.fields(sampler)}
    nested = {name: _plain(value) for name, value in fields.items() if hasattr(value, "step")}
    return nested | {name: value for name, value in fields.items() if isinstance(value, int | float | str)}


def _restored(sampler: Any, saved: dict[str, Any]) -> Any:
    nested = {name: _restored(getattr(sampler, name), v) for name, v in saved.items() if isinstance(v, dict)}
    return dataclasses.replace(sampler, **saved | nested)


@functools.partial(compiled.jit, static_argnums=0)
def _first_loglikelihood(sampler: Any, states: Any, data: Any) -> Any:
    return sampler.loglikelihood(jax.tree.map(lambda x: x[0], states), data)


def _probe(ensemble: Ensemble) -> float:
    """A number that tells whether a user's function still does what it did."""
    return float(_first_loglikelihood(ensemble.sampler, ensemble.states, ensemble.data))


def _open(path: Path) -> tuple[dict[str, Any], Arrays]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
            if saved.zip.testzip():  # before any of it is parsed
                raise zipfile.BadZipFile
            arrays = dict(saved)
        header = json.loads(str(arrays["header"]))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError("is truncated, damaged or not a checkpoint") from error
    if header["format"] > FORMAT:
        raise ValueError("is from a newer jaxrj")
    return header, arrays


@dataclasses.dataclass(frozen=True)
class SavedDraws:
    """What a checkpoint holds, as the sampler keeps it: indices count observed points only. Padded states are
    thinned to the draws numbered in `kept`. `warming_up` says that these draws would have been discarded."""

    draws: Arrays
    kept: Any
    warming_up: bool

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "SavedDraws":
        try:
            header, arrays = _open(Path(path).expanduser())
        except ValueError as error:
            raise ValueError(f"{path} {error}.") from error
        draws = {
            name.partition(".")[2]: a
            for name, a in arrays.items()
            if name.startswith(("scalar.", "snapshot."))
        }
        return cls(draws, arrays.get("kept", np.zeros(0, int)), header["stage"][0] != "sampling")


class Checkpoint:
    """`header` describes the saved run, and is None if there is none. Opening refuses any other file."""

    def __init__(self, path: str | os.PathLike[str], model: Any, inputs: Any, request: Request) -> None:
        self.path, self.request = atomic.destination(path), request
        _feed(digest := hashlib.sha256(), inputs)
        self._identity = {"data": digest.hexdigest(), "model": json.dumps(encode(model), default=_outline)}
        self._identity |= {name: value for name, value in vars(request).items() if name != "draws"}
        self._due = 0.0
        self._arrays: Arrays = {}
        self.header = self._read() if self.path.exists() else None

    def _refuse(self, reason: str) -> ValueError:
        return ValueError(
            f"checkpoint {self.path} {reason}. It is left as it is: give another path, or delete it."
        )

    def _read(self) -> dict[str, Any]:
        try:
            header, self._arrays = _open(self.path)
        except ValueError as error:
            raise self._refuse(str(error)) from error
        for name, value in self._identity.items():
            was = header["identity"][name]
            if _stated(was) != _stated(value) if name == "model" else was != value:
                other = {"data": "other data", "model": "another model"}.get(name, f"{name}={was}")
                raise self._refuse(f"belongs to a run with {other}")
        if (draws := self.request.draws) != header["asked"]:
            if header["stage"][0] != "sampling" or not (header["asked"] or header["finished"]):
                raise self._refuse(f"belongs to an unfinished run with draws={header['asked']}")
            if draws is None or draws < header["draws"]:
                raise self._refuse(f"holds {header['draws']} draws; to extend it, ask for more than that")
            header["stage"] = ["sampling", draws]
        return header

    def restore(self, start: Ensemble, blank: Record) -> tuple[Ensemble, Record, int, Stage]:
        """The saved run, in the structure of its `start`."""
        assert self.header is not None
        header, arrays, self._arrays = self.header, self._arrays, {}

        def named(prefix: str) -> Arrays:
            return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}

        leaves, structure = jax.tree.flatten((start.data, start.tuning, start.states))
        ranks = all(
            arrays.get(f"leaf.{place}", leaf).ndim == np.ndim(leaf)
            for place, leaf in enumerate(map(np.asarray, leaves))
        )
        if (
            len(leaves) != header["leaves"]
            or not ranks
            or header["sampler"].keys() != _plain(start.sampler).keys()
        ):
            raise self._refuse("is from a sampler that this jaxrj doesn't have. jaxrj.load opens its draws")
        leaves = [arrays.get(f"leaf.{place}", leaf) for place, leaf in enumerate(leaves)]
        ensemble = Ensemble(
            _restored(start.sampler, header["sampler"]), *jax.tree.unflatten(structure, leaves)
        )
        if not np.isclose(_probe(ensemble), header["probe"], rtol=1e-6, atol=1e-6, equal_nan=True):
            raise self._refuse("belongs to a run with another likelihood. jaxrj.load opens its draws")
        record = blank
        if header["draws"]:
            parts = [named("scalar.")], [(arrays["kept"], named("snapshot."))]
            events = Tally.of(arrays["events"]) if "events" in arrays else None
            saved = header["draws"], header["stride"], events, named("move."), *parts
            record = Record(blank.superchain, blank.padding, *saved)
        return ensemble, record, header["step"], Stage(*header["stage"])

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def write(self, chains: Chains, stage: Stage, start: Ensemble, tempered: bool, finished: bool) -> None:
        """Replace the file once the new one is whole. If that fails, the last good one stays."""
        began, ensemble, record = time.monotonic(), chains.ensemble, chains.record
        leaves = jax.tree.leaves((ensemble.data, ensemble.tuning, ensemble.states))
        arrays = {f"leaf.{place}": np.asarray(leaf) for place, leaf in enumerate(leaves)}
        for place, leaf in enumerate(jax.tree.leaves(start.data)):  # what a new start rebuilds is left out
            if np.array_equal(leaf, arrays[f"leaf.{place}"]):
                del arrays[f"leaf.{place}"]
        if record.draws:
            groups = {"scalar": record.scalars, "snapshot": record.snapshots(), "move": record.moves}
            arrays |= {f"{kind}.{name}": a for kind, group in groups.items() for name, a in group.items()}
            arrays["kept"] = record.kept
            if record.events:
                arrays["events"] = record.events.dense(ensemble.sampler.event_count(ensemble.data))
        header = {
            "format": FORMAT,
            "identity": self._identity,
            "asked": self.request.draws,
            "chains": len(record.superchain),
            "tempered": tempered,
            "finished": finished,
            "stage": stage,
            "step": chains.step,
            "draws": record.draws,
            "stride": record.stride,
            "sampler": _plain(ensemble.sampler),
            "leaves": len(leaves),
            "probe": _probe(ensemble),
        }
        try:
            with atomic.replacing(self.path, repeated=True) as file:
                np.savez(file, allow_pickle=False, header=json.dumps(header), **arrays)
        except OSError as error:
            if not self.path.exists():
                raise ValueError(f"checkpoint {self.path} can't be written: {error.strerror}.") from error
            warnings.warn(f"checkpoint {self.path} is not up to date: {error.strerror}.", stacklevel=2)
        self._due = time.monotonic() + max(_SECONDS, _PATIENCE * (time.monotonic() - began))
