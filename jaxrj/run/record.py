"""The draws of one stretch of a run, on the host."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.jump.padded import widen

Arrays = dict[str, NDArray[Any]]


@dataclasses.dataclass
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

    def thin(self, draws: int, most: int) -> None:
        """Widen the stride so that `draws` draws would leave at most `most` snapshots a chain."""
        if draws <= self.stride * most:
            return
        while draws > self.stride * most:
            self.stride *= 2
        self.snapshot_parts = [
            (index[kept], {name: array[:, kept] for name, array in part.items()})
            for index, part in self.snapshot_parts
            if (kept := self.keeps(index)).any()
        ]

    def keeps(self, index: NDArray[Any]) -> NDArray[Any]:
        return index % self.stride == 0

    def append(self, steps: int, scalars: Arrays, snapshots: Arrays, moves: Arrays) -> None:
        index = self.draws + np.arange(steps)
        self.draws += steps
        self.scalar_parts.append(scalars)
        if self.keeps(index).any():
            self.snapshot_parts.append((index[self.keeps(index)], snapshots))
        self.moves = {name: self.moves.get(name, 0) + counts for name, counts in moves.items()}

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

    def event_probability(self) -> NDArray[Any]:
        assert self.events is not None
        return self.events.sum(axis=0) / (self.draws * len(self.superchain))
