"""The draws of one stretch of a run, on the host."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.jump.padded import widen

Arrays = dict[str, NDArray[Any]]


@dataclasses.dataclass(frozen=True)
class Record:
    """Every draw's scalars, every `stride`-th draw's snapshot, and running counts of events and moves."""

    superchain: NDArray[Any]  # of each chain
    padding: dict[str, Any]
    draws: int = 0
    stride: int = 1
    events: NDArray[Any] | None = None  # (superchains, events)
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
        self, steps: int, scalars: Arrays, snapshots: Arrays, moves: Arrays, events: NDArray[Any] | None
    ) -> "Record":
        index = self.draws + np.arange(steps)
        kept = index[self.keeps(index)]
        return dataclasses.replace(
            self,
            draws=self.draws + steps,
            events=events if self.events is None else self.events + events,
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

    def event_probability(self, count: int | None = None) -> NDArray[Any]:
        """Of the first `count` events, or of all."""
        assert self.events is not None
        return self.events[:, :count].sum(axis=0) / (self.draws * len(self.superchain))
