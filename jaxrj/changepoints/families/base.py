"""The contract between a family and the samplers, the exact solver and `simulate`."""

import abc
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxrj.jump.stream import Stream
from jaxrj.priors import Prior
from jaxrj.priors.settings import replace


class Series(NamedTuple):
    """The observed points alone. `index` is each one's place in the user's array, for messages."""

    y: NDArray[Any]
    x: NDArray[Any]
    data: dict[str, NDArray[Any]]
    index: NDArray[Any]


class Family(abc.ABC):
    """A model of one segment, whose own parameters integrate out.

    Subclasses are decorated with `settings`. Fields that hold a prior are parameters shared by all segments
    and learnt; the device methods are called on a copy in which they hold numbers.
    """

    data_names: ClassVar[tuple[str, ...]] = ()  # the per-observation arrays that it accepts

    # On the host

    @abc.abstractmethod
    def with_defaults(self, series: Series | None) -> Self:
        """Check the data and fill in what was left out: scaled to `series`, or at unit scale without one."""

    @abc.abstractmethod
    def tables(self, series: Series, size: int) -> Any:
        """Arrays from which any segment is summarised in constant time. Shapes depend on `size` alone."""

    def guess(self, series: Series) -> dict[str, float]:
        """Rough values of shared parameters, to start from. The prior's median serves for any left out."""
        return {}

    @abc.abstractmethod
    def draw_prior(self, rng: np.random.Generator, segments: int) -> dict[str, NDArray[Any]]:
        """Each segment's own parameters, "heights" among them."""

    @abc.abstractmethod
    def draw_data(
        self, rng: np.random.Generator, own: dict[str, NDArray[Any]], series: Series
    ) -> NDArray[Any]:
        """Observations at `series.x`, given the parameters of each point's segment."""

    # On the device, elementwise over segments

    @abc.abstractmethod
    def summarise(self, tables: Any, start: Array, end: Array) -> Any:
        """The statistics of y[start:end]."""

    @abc.abstractmethod
    def log_evidence(self, summary: Any) -> Array:
        """A segment's log marginal likelihood, less any terms that `log_common` holds."""

    def log_common(self, tables: Any) -> Array | float:
        """The terms whose sum over segments is the same for every segmentation."""
        return 0.0

    @abc.abstractmethod
    def draw_segment(self, stream: Stream, summary: Any) -> dict[str, Array]:
        """One segment's own parameters, given its data."""

    # Shared parameters

    def learnt(self) -> dict[str, Prior]:
        return {name: value for name, value in sorted(vars(self).items()) if isinstance(value, Prior)}

    def values(self, free: Any) -> dict[str, Any]:
        """The learnt parameters at unconstrained positions `(..., d)`."""
        return {name: prior.constrain(free[..., i]) for i, (name, prior) in enumerate(self.learnt().items())}

    def at(self, free: Any) -> Self:
        return replace(self, **self.values(free))

    def log_prior(self, free: Any) -> Any:
        return sum(prior.free_logdensity(free[..., i]) for i, prior in enumerate(self.learnt().values()))
