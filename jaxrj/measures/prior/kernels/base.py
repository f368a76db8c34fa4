"""What the sampler, the filter and the solver know of a kernel."""

import abc
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxrj.jump.elementary import namespace
from jaxrj.priors import Gamma, LogUniform, PowerLaw
from jaxrj.priors.continuous import parameter
from jaxrj.priors.learnable import Learnable
from jaxrj.priors.settings import replace


def ball_volume(dimensions: int) -> float:
    return math.pi ** (dimensions / 2) / math.gamma(dimensions / 2 + 1)


class Kernel(Learnable, abc.ABC):
    """K(x, τ): 1 at x = τ, and never rising with the length of the standardised offset (x - τ) × rate.

    One field sets the rates. It is a number or a prior that all covariates share, or a tuple with one for
    each. Methods take NumPy or JAX arrays, and vectors have the covariates on their *first* axis.
    """

    field: ClassVar[str] = "decay"
    exponent: ClassVar[float] = 1.0  # the field is rate ** exponent
    one_sided: ClassVar[bool] = False  # zero where x < τ; for one covariate only
    power: ClassVar[float | None] = None  # p, if log K = -distance ** p; infinite for a box

    @abc.abstractmethod
    def log_profile(self, squared: Any) -> Any:
        """log K at a squared standardised distance."""

    @abc.abstractmethod
    def reach(self, depth: Any) -> Any:
        """The standardised distance past which log K < -depth, for depth ≥ 0."""

    def __post_init__(self) -> None:
        value = vars(self)[self.field]
        if np.ndim(value) == 1:
            value = tuple(parameter(f"{self.field}[{i}]", entry, 0) for i, entry in enumerate(value))
        vars(self)[self.field] = value if isinstance(value, tuple) else parameter(self.field, value, 0)

    def rates(self, dimensions: int) -> list[Any]:
        """One over the length scale of each covariate."""
        value = vars(self)[self.field]
        return [
            v ** (1 / self.exponent) for v in (value if isinstance(value, tuple) else [value] * dimensions)
        ]

    def log_weight(self, offsets: Sequence[Any]) -> Any:
        """log K at standardised offsets."""
        if len(offsets) > 1:
            return self.log_profile(sum(z * z for z in offsets))
        z = offsets[0]
        value = -abs(z) if self.power == 1 else self.log_profile(z * z)
        return namespace(z).where(z < 0, -jnp.inf, value) if self.one_sided else value

    def unit_volume(self, dimensions: int) -> float:
        """Of the places within standardised distance 1 whose atoms reach a point."""
        return 1.0 if self.one_sided else ball_volume(dimensions)

    def guess(self, x: NDArray[Any]) -> dict[str, Any]:
        """Where chains start. A series changes every few dozen points. A regression starts on the short side,
        since local atoms merge more easily than broad ones divide."""
        n, dimensions = x.shape
        local = 2.5 ** (1 / dimensions) * min(n, 512) ** (1 / (2 + dimensions))
        lengths = max(n / 30, 2.0) if self.one_sided else local
        spans = np.ptp(x, axis=0)
        return {self.field: (lengths / np.where(spans > 0, spans, 1.0)) ** self.exponent}

    def with_defaults(self, dimensions: int, x: NDArray[Any] | None) -> Self:
        """For covariates `(n, dimensions)`, or on a unit scale for None. A default length scale lies between
        a few spacings of the data and their range. For a series it is even on a log scale. A regression
        leans to the long side, as short scales fit smooth data about as well and trap chains."""
        if self.one_sided and dimensions > 1:
            raise ValueError(
                f"kernel {type(self).__name__} needs one ordered covariate, but x has {dimensions} columns. "
                "Use kernels.Gaussian() or kernels.Box()."
            )
        value = vars(self)[self.field]
        if isinstance(value, tuple) and len(value) != dimensions:
            raise ValueError(
                f"{self.field} has {len(value)} entries, but x has {dimensions} columns. Match them."
            )
        if value is not None and not isinstance(value, tuple):
            return self

        def default(axis: int) -> Any:
            if x is None:
                return Gamma(4, 4)
            span = float(np.ptp(x[:, axis])) or 1.0
            finest = max(len(np.unique(x, axis=0)) ** (1 / dimensions) / 2, 4.0)
            low, high = sorted((rate / span) ** self.exponent for rate in (1.0, finest))
            if self.one_sided:
                return LogUniform(low, high)
            return PowerLaw(low, high, -2 / dimensions / self.exponent)

        entries = tuple(default(i) if v is None else v for i, v in enumerate(value or [None] * dimensions))
        return replace(self, **{self.field: entries if dimensions > 1 else entries[0]})
