"""The draws of one stretch of a run, on the host."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrj.jump.padded import widen

Arrays = dict[str, NDArray[Any]]


class Tally(NamedTuple):
    """How often each superchain has had each event, for those that any has had."""

    ids: NDArray[Any]  # in order
    counts: NDArray[Any]  # (superchains, len(ids))

    @classmethod
    def of(cls, counts: NDArray[Any], first: int = 0) -> "Tally":
        """From `counts` of every event, for the superchains from `first` on."""
        ids = np.flatnonzero(counts.any(axis=0))
        return cls(ids, np.concatenate([np.zeros((first, len(ids)), counts.dtype), counts[:, ids]]))

    @classmethod
    def total(cls, each: Sequence["Tally"], superchains: int) -> "Tally":
        ids = np.unique(np.concatenate([tally.ids for tally in each]))
        counts = np.zeros((superchains, len(ids)), np.int32)
        for tally in each:
            counts[: len(tally.counts), ids.searchsorted(tally.ids)] += tally.counts[:superchains]
        return cls(ids, counts)

    def dense(self, events: int) -> NDArray[Any]:
        """The counts of the first so many."""
        counts, end = np.zeros((len(self.counts), events), np.int32), self.ids.searchsorted(events)
        counts[:, self.ids[:end]] = self.counts[:, :end]
        return counts


@dataclasses.dataclass(frozen=True)
class Record:
    """Every draw's scalars, every `stride`-th draw's snapshot, and running counts of events and moves."""

    superchain: NDArray[Any]  # of each chain
    padding: dict[str, Any]
    draws: int = 0
    stride: int = 1
    events: Tally | None = None
    moves: dict[str, NDArray[Any]] = dataclasses.field(default_factory=dict)  # (accepted, proposed)
    scalar_parts: list[Arrays] = dataclasses.field(default_factory=list)  # each (chains, draws, ...)
    snapshot_parts: list[tuple[NDArray[Any], Arrays]] = dataclasses.field(default_factory=list)

    def thinned(self, draws: int, most: int) -> "Record":
        """With a stride at which `draws` draws would leave at most `most` snapshots a chain."""
        stride = self.stride
        while draws > stride * most:
            stride *= 2
        if stride == self.stride:
            return self
        parts = [
            (index[kept], {name: array[:, kept] for name, array in part.items()})
            for index, part in self.snapshot_parts
            if (kept := index % stride == 0).any()
        ]
        return dataclasses.replace(self, stride=stride, snapshot_parts=parts)

    def keeps(self, index: NDArray[Any]) -> NDArray[Any]:
        return index % self.stride == 0

    def plus(
        self, steps: int, scalars: Arrays, snapshots: Arrays, moves: Arrays, events: list[Tally]
    ) -> "Record":
        index, events = self.draws + np.arange(steps), [*events, self.events] if self.events else events
        kept = index[self.keeps(index)]
        return dataclasses.replace(
            self,
            draws=self.draws + steps,
            events=Tally.total(events, self.superchain[-1] + 1) if events else None,
            moves={name: self.moves.get(name, 0) + counts for name, counts in moves.items()},
            scalar_parts=[*self.scalar_parts, scalars],
            snapshot_parts=self.snapshot_parts + [(kept, snapshots)] * bool(len(kept)),
        )

    @property
    def scalars(self) -> Arrays:
        """Each `(chains, draws, ...)`."""
        parts = self.scalar_parts
        if len(parts) > 1:
            parts[:] = [{name: np.concatenate([part[name] for part in parts], 1) for name in parts[0]}]
        return parts[0]

    @property
    def kept(self) -> NDArray[Any]:
        """The draws that have snapshots."""
        return np.concatenate([index for index, _ in self.snapshot_parts])

    def snapshots(self) -> Arrays:
        """Each `(chains, kept, ...)`, at the latest capacity."""

        def joined(name: str, last: NDArray[Any]) -> NDArray[Any]:
            arrays = [part[name] for _, part in self.snapshot_parts]
            if name in self.padding:
                arrays = [widen(array, last.shape[2], self.padding[name], axis=2) for array in arrays]
            return np.concatenate(arrays, axis=1)

        return {name: joined(name, last) for name, last in self.snapshot_parts[-1][1].items()}

    def event_probability(self, count: int) -> NDArray[Any]:
        """Of the first `count` events."""
        assert self.events is not None
        pooled = Tally(self.events.ids, self.events.counts.sum(axis=0, keepdims=True))
        return pooled.dense(count)[0] / (self.draws * len(self.superchain))
