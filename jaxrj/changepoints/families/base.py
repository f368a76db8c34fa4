"""The contract between a family and the samplers, the exact solver and `simulate`."""

import abc
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jaxrj.jump.stream import Stream
from jaxrj.priors import Prior
from jaxrj.priors.learnable import Learnable


class Series(NamedTuple):
    """The observed points alone. `index` is each one's place in the user's array, for messages."""

    y: NDArray[Any]
    x: NDArray[Any]
    data: dict[str, NDArray[Any]]
    index: NDArray[Any]  # type: ignore[assignment]

    def part(self, chosen: Any) -> "Series":
        data = {name: values[chosen] for name, values in self.data.items()}
        return Series(self.y[chosen], self.x[chosen], data, self.index[chosen])

    def column(self, column: int) -> "Series":
        return self._replace(y=np.ascontiguousarray(self.y[:, column]))

    def columns(self) -> list["Series"]:
        return [self] if self.y.ndim == 1 else [self.column(j) for j in range(self.y.shape[1])]

    @property
    def rates(self) -> NDArray[Any]:
        """One column's y for each unit of exposure or trial."""
        return self.y / np.maximum(self.data.get("exposure", self.data.get("trials", 1.0)), 1e-100)

    def require(self, name: str, good: NDArray[Any], remedy: str) -> None:
        """Refuse y, or the array of that name in `data`, at the first point that isn't `good`."""
        if not good.all():
            values, label = (self.y, "y") if name == "y" else (self.data[name], f"data[{name!r}]")
            at = int(good.argmin())
            raise ValueError(f"{label}[{self.index[at]}] is {values[at]:.10g}, but {remedy}")


class Family(Learnable, abc.ABC):
    """A model of one segment, whose own parameters integrate out.

    Subclasses are decorated with `settings`. Fields that hold a prior are parameters shared by all segments
    and learnt; the segment methods are called on a copy in which they hold numbers, or arrays that broadcast
    against the segments. Those methods run on NumPy arrays and on JAX's alike.
    """

    data_names: ClassVar[tuple[str, ...]] = ()  # the per-observation arrays that it accepts
    segment_priors: ClassVar[tuple[str, ...]] = ()  # fields that hold the prior of a segment's own parameter
    independent: ClassVar[bool] = True  # whether segments are independent given the shared parameters
    # Whether several series' tables can be laid end to end, as `Stack` does. Subclasses don't inherit it.
    stacks: ClassVar[bool] = False

    # On the host

    @abc.abstractmethod
    def with_defaults(self, series: Series | None) -> Self:
        """Check the data and fill in what was left out: scaled to `series`, or at unit scale without one."""

    @abc.abstractmethod
    def tables(self, series: Series, size: int) -> Any:
        """Arrays from which any segment is summarised in constant time, padded to `size` points."""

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
        """Observations at `series.x`, given the parameters of each point's segment. `own["first"]` is the
        index of that segment's first point."""

    def log_density(self, own: dict[str, NDArray[Any]], series: Series) -> NDArray[Any]:
        """Of each of `series.y` given those before it, under the law that `draw_data` draws from."""
        raise ValueError(f"There is no pointwise log-likelihood, since {self.name} defines no log_density.")

    def residuals(self, series: Series, edges: NDArray[Any]) -> NDArray[Any] | None:
        """Scores that are independent and standard normal if the family suits the data, with segment i from
        `edges[i]` to `edges[i + 1]`. A family that gives none is never criticised."""
        return None

    @property
    def name(self) -> str:
        return type(self).__name__

    def describe(self) -> str:
        """The name, with any options that make it another model."""
        return self.name

    # Elementwise over segments

    @abc.abstractmethod
    def summarise(self, tables: Any, start: Any, end: Any) -> Any:
        """The statistics of y[start:end]."""

    @abc.abstractmethod
    def log_evidence(self, summary: Any) -> Any:
        """A segment's log marginal likelihood, less any terms that `log_common` holds."""

    def log_common(self, tables: Any) -> Any:
        """The terms whose sum over segments is the same for every segmentation."""
        return 0.0

    @abc.abstractmethod
    def draw_segment(self, stream: Stream, summary: Any) -> dict[str, Any]:
        """One segment's own parameters, given its data."""

    # Shared parameters

    def learnt(self) -> dict[str, Prior]:
        fields = sorted(vars(self).items())
        return {name: p for name, p in fields if isinstance(p, Prior) and name not in self.segment_priors}

    def first_position(self, series: Series) -> NDArray[Any]:
        """The guess at the learnt parameters, kept inside their priors and unconstrained."""
        return self.free_near(self.guess(series), tail=0.01)

    def _entry(self, free: Any, index: int) -> Any:
        """Many positions are `(..., d)`."""
        return free[..., index]


def segment_prior(name: str, value: Any, kind: type[Prior]) -> None:
    """Validate a field that holds the conjugate prior of each segment's own parameter."""
    if value is not None and not isinstance(value, kind):
        raise ValueError(
            f"{name} is the prior on each segment's own {name}, and must be a priors.{kind.__name__}, "
            f"not {value!r}. Pass one, or leave it out."
        )


def segment_sums(values: NDArray[Any], edges: NDArray[Any]) -> NDArray[Any]:
    """At each point, the sum of `values` over its segment."""
    return np.repeat(np.add.reduceat(values, edges[:-1]), np.diff(edges))


def segment_means(values: NDArray[Any], edges: NDArray[Any]) -> NDArray[Any]:
    return np.repeat(np.add.reduceat(values, edges[:-1]) / np.diff(edges), np.diff(edges))
