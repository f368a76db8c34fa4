"""The posterior over segmentations, for the compiled code and the host alike."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrj.changepoints.families import Family
from jaxrj.jump import padded
from jaxrj.jump.accept import tempered
from jaxrj.jump.elementary import namespace
from jaxrj.run.protocol import Observation

_EVENT_SHIFTS = (0, 4, 8)  # changes are monitored in windows of 1, 16 and 256 points


class State(NamedTuple):
    ends: Any  # (capacity + 1,) int32: each segment's end, so the k changes and then n, n, …
    k: Any
    free: Any  # (d,): the learnt shared parameters, unconstrained
    heights: Any = None  # (capacity + 1,) above the origin, for the moves that don't integrate them out


class Target(NamedTuple):
    family: Family
    tables: Any
    n: Any
    min_length: Any
    log_length: Any  # (size + 1,): the location prior's log weight on a segment of each length
    log_weight: Any  # (capacity + 3,): log P(k), less the log normaliser of the locations given k

    def at(self, free: Any) -> "Target":
        """With the learnt parameters fixed."""
        return self._replace(family=self.family.at(free))

    def summarise(self, start: Array, end: Array) -> Any:
        return self.family.summarise(self.tables, start, end)

    def log_spacing(self, start: Array, end: Array) -> Array:
        return padded.take(self.log_length, end - start)

    def score(self, start: Array, end: Array, inverse_temperature: Any = 1.0) -> Array:
        """A segment's whole share of the log posterior."""
        evidence = self.family.log_evidence(self.summarise(start, end))
        value = tempered(inverse_temperature, evidence) + self.log_spacing(start, end)
        return namespace(value).where(end - start >= self.min_length, value, -jnp.inf)

    def count_ratio(self, new: Array, old: Array) -> Array:
        return padded.take(self.log_weight, new) - padded.take(self.log_weight, old)

    def fits(self, k: Array, state: State) -> Array:
        """Whether both the state's arrays and `log_weight` have room for k changes."""
        return k < min(len(state.ends), len(self.log_weight) - 2)

    def total(self, state: State, term: Callable[[Any, Array], Array]) -> Array:
        """The sum over segments of `term(summary, slot)`."""

        def add(slot: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            start, total = carry
            end = state.ends[slot]
            return end, total + jnp.where(slot <= state.k, term(self.summarise(start, end), slot), 0.0)

        return padded.loop(lambda slot, _: slot <= state.k, add, (jnp.int32(0), jnp.float64(0)))[1]

    def log_evidence(self, state: State, free: Array) -> Array:
        """log p(y | segmentation, shared parameters)."""
        family = self.family.at(free)
        return self.total(state, lambda summary, _: family.log_evidence(summary)) + family.log_common(
            self.tables
        )

    def parameter_density(self, state: State, inverse_temperature: Any = 1.0) -> Callable[[Array], Array]:
        return lambda free: (
            self.family.log_prior(free) + tempered(inverse_temperature, self.log_evidence(state, free))
        )


@dataclasses.dataclass(frozen=True)
class Observing:
    """What the samplers keep of a draw."""

    size: int  # the padded length of the series
    one_kernel = True

    def _offset(self, kind: int) -> int:
        return sum(self.size >> shift for shift in _EVENT_SHIFTS[:kind])

    def event_count(self, data: Any) -> int:
        return self._offset(len(_EVENT_SHIFTS))

    def events(self, locations: Array) -> Array:
        events = []
        for kind, shift in enumerate(_EVENT_SHIFTS):
            window = locations >> shift
            first = window != padded.insert(window, 0, -1)
            events.append(jnp.where((locations >= 0) & first, self._offset(kind) + window, -1))
        return jnp.stack(events, axis=1)

    def observe(self, state: Any, data: Any) -> Observation:
        snapshot = {"locations": jnp.where(state.ends < data.n, state.ends, -1), "free": state.free}
        if state.heights is not None:
            snapshot["heights"] = state.heights
        scalars = {"k": state.k} | data.family.values(state.free)
        return Observation(scalars, snapshot, self.events(snapshot["locations"]))
