"""All that the driver knows of a model.

A `Model` is what a user writes down. Bound to data it is a `Problem`, which lives on the host and makes
starts, tuning and the fit. Its `Sampler` is the pure, compiled part, for one chain.
"""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrj.jump.accept import JumpInfo
from jaxrj.jump.stream import Stream

if TYPE_CHECKING:
    from jaxrj.results.diagnostics import Diagnostics
    from jaxrj.results.record import Record

NAN_REMEDY = (
    "Return -inf where a state is impossible, and guard each division and logarithm, k = 0 included "
    "(or rule that out, as count=priors.UniformCount(1) does)."
)


class StepInfo(NamedTuple):
    """`moves` maps a move's name to how many were (accepted, proposed). `overflow` says that the step needed
    more capacity: the driver then drops the chunk, calls `Problem.grow` and replays it. `invalid` says
    that a user's likelihood was NaN or +inf, which ends the run."""

    moves: dict[str, tuple[Array, Array]]
    overflow: Array
    invalid: Any = np.False_

    @classmethod
    def empty(cls) -> "StepInfo":
        return cls({}, jnp.bool_(False))

    @classmethod
    def of(cls, move: str, jump: JumpInfo) -> "StepInfo":
        """Of one proposal."""
        return cls({move: (jump.is_accepted.astype(jnp.int32), jnp.int32(1))}, jump.overflow)

    def plus(self, other: "StepInfo") -> "StepInfo":
        """With the counts of other moves."""
        return StepInfo(
            self.moves | other.moves, self.overflow | other.overflow, self.invalid | other.invalid
        )

    def summed(self) -> "StepInfo":
        """Over the steps of a scan."""
        return StepInfo(
            jax.tree.map(lambda x: x.sum(dtype=jnp.int32), self.moves),
            self.overflow.any(),
            self.invalid.any(),
        )


class Observation(NamedTuple):
    """What is kept of a draw.

    `scalars` are kept and monitored for every draw, and include "k". `snapshot` holds arrays that are
    thinned to a memory budget; only their first axis may change with capacity. `events` is
    `(slots, kinds)`: the distinct indices, below `Sampler.event_count`, of yes-or-no events that hold in
    this draw, with -1 for none and empty slots last. They are counted on the device and monitored too.
    """

    scalars: dict[str, Array]
    snapshot: dict[str, Array]
    events: Array | None = None


class Sampler(Protocol):
    """Hashable, and equal to any sampler that would compile to the same program.

    One that has a better layout for many chains than `vmap` gives also has `step_chains`, which is `step`
    with a first axis of chains on the keys and the states.
    """

    def __hash__(self) -> int: ...

    @property
    def one_kernel(self) -> bool:
        """Whether `step` and `observe` keep to what `jump.compiled.as_one_kernel` accepts."""

    def step(
        self, key: Array, state: Any, data: Any, tuning: Any, inverse_temperature: Array
    ) -> tuple[Any, StepInfo]:
        """One step that leaves prior × likelihood^inverse_temperature invariant. The draws must not depend
        on the capacity."""

    def loglikelihood(self, state: Any, data: Any) -> Array:
        """What the inverse temperature multiplies."""

    def observe(self, state: Any, data: Any) -> Observation: ...

    def event_count(self, data: Any) -> int:
        """From the shapes of `data` alone; 0 when there are no events."""


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """Chains between steps. `data` (padded, with its length), `tuning` and `states` are pytrees of arrays,
    and `states` has a leading axis of chains."""

    sampler: Sampler
    data: Any
    tuning: Any
    states: Any


@dataclasses.dataclass(frozen=True)
class Plan:
    """A problem's advice on running it. Lengths are in steps."""

    block: int = 64  # chains vectorised together on one CPU core
    device_chains: int = 4096  # default number of chains on an accelerator
    series_chains: int | None = None  # default number for each series of many, if not two blocks
    chunk: int = 16  # a run's first round of steps, and what the lengths of its stretches are multiples of
    warmup: tuple[int, ...] = (16, 16)  # first windows, each followed by adaptation
    first_check: int = 48
    first_draws: int = 0  # over all chains: with few of them, the first check waits for this many
    work: float = 2.0**20  # a run gives up after work / (mean k + 1) steps
    most_steps: int | None = None  # or after this many, where a step's cost doesn't depend on k
    cost: float = 0.0  # of a step, over what those limits allow for. Above 1 it divides them
    whole_states: int = 0  # how many `finish` needs, from further steps, if snapshots hold too little
    snapshot_bytes: int = 2**24
    padding: dict[str, Any] = dataclasses.field(default_factory=dict)  # the fill of each snapshot that grows
    tempers: bool = False  # whether to turn to parallel tempering unasked, when plain chains disagree
    events: str = "events"  # their name in the diagnostics


class Problem(Protocol):
    """It keeps no state of a run. `adapt` and `grow` keep the structure of the ensemble's pytrees, and change
    only plain fields of its sampler, so that a checkpoint is arrays put back into a fresh start.

    One that pads its data generously to save compilations may have `pad_less()`, called among many series.
    Its class may have `start_many`, `adapt_many` and `finish_many`, which take a list of problems and a list
    for each argument, and give each problem what it would have got alone.
    """

    @property
    def plan(self) -> Plan: ...

    def start(self, rng: np.random.Generator, superchains: int) -> Ensemble:
        """One state for each superchain. They must lie apart, and at different k where the prior allows."""

    def adapt(self, ensemble: Ensemble, record: "Record") -> Ensemble:
        """Retune from a window of warm-up."""

    def grow(self, ensemble: Ensemble) -> Ensemble:
        """The same states with more capacity."""

    def position(self, stream: Stream, seen: Observation, data: Any) -> dict[str, Array]:
        """What `finish` makes of one draw, as a pure function: `fit.draws`, at full capacity."""

    def finish(
        self, rng: np.random.Generator, ensemble: Ensemble, record: "Record", diagnostics: "Diagnostics"
    ) -> Any:
        """The fit."""


class Model(Protocol):
    """One whose `bind` is costly also has `check`, with the same arguments, which only validates; and
    `bind_many`, which takes a list of them and gives a list of problems."""

    def bind(self, y: Any, x: Any, data: Any) -> Problem:
        """Validate the data, raising ValueError before anything compiles, and settle the defaults."""
