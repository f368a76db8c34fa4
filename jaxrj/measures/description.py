"""What a density regression says: its three parts, and their defaults. It knows of no sampler."""

import dataclasses
from typing import Any, Self

from numpy.typing import NDArray

from jaxrj.measures.components import Component, Linear, Volatility
from jaxrj.measures.prior.kernels import Box, Gaussian, Kernel, OrnsteinUhlenbeck
from jaxrj.measures.prior.marginals import Dirichlet, Marginal
from jaxrj.priors.learnable import Learnable
from jaxrj.priors.settings import replace
from jaxrj.run import inputs
from jaxrj.run.simulation import design

_MOST_COVARIATES = 3


def covariates(x: NDArray[Any]) -> NDArray[Any]:
    """Checked coordinates as float64, `(n, d)`."""
    return inputs.as_numbers(x).reshape(len(x), -1)


@dataclasses.dataclass(frozen=True)
class DensityDescription:
    """The fields of `DensityRegression`, which documents them."""

    kernel: Any = None
    marginal: Any = None
    component: Any = None

    def __post_init__(self) -> None:
        for name, kind, example in (
            ("kernel", Kernel, "Gaussian"),
            ("marginal", Marginal, "Dirichlet"),
            ("component", Component, "Normal"),
        ):
            if not isinstance(value := vars(self)[name], kind | None):
                raise ValueError(f"{name} must be a {name}, such as {name}s.{example}(), not {value!r}.")

    @property
    def parts(self) -> tuple[Learnable, Learnable, Learnable]:
        return self.kernel, self.marginal, self.component

    def learnt(self) -> dict[str, Any]:
        return {name: prior for part in self.parts for name, prior in part.learnt().items()}

    def given(self, values: dict[str, Any]) -> Self:
        """The settled model with every learnt parameter set from `values`, laid out as in `fit.draws`."""
        return replace(self, **{name: part.given(values) for name, part in vars(self).items()})

    def with_defaults(
        self, dimensions: int, y: NDArray[Any] | None = None, x: NDArray[Any] | None = None
    ) -> Self:
        """Settled for observed values `(n,)` at `(n, dimensions)`, or on a unit scale without them."""
        if dimensions > _MOST_COVARIATES:
            raise ValueError(
                f"x has {dimensions} columns, but atoms can fill at most {_MOST_COVARIATES} dimensions. "
                "Keep the covariates that matter most, or combine some."
            )
        component = self.component or Linear()
        in_time = isinstance(component, Volatility) and dimensions == 1
        kernel = self.kernel or (OrnsteinUhlenbeck() if in_time else Gaussian() if dimensions < 3 else Box())
        return replace(
            self,
            kernel=kernel.with_defaults(dimensions, x),
            marginal=(self.marginal or Dirichlet()).with_defaults(),
            component=component.with_defaults(dimensions, y, x),
        )

    def for_simulation(self, x: Any = None) -> Self:
        """Settled at the unit-scale defaults that `simulate` draws from at `x`."""
        return self.with_defaults(1 if x is None else covariates(design(x)).shape[1])

    def check(self, y: Any, x: Any = None, data: Any = None) -> tuple[Self, dict[str, NDArray[Any]]]:
        """The model settled for these data, and the data as a fit holds them."""
        values = inputs.observations(y)
        if values.ndim == 2 and values.shape[1] > 1:
            raise ValueError(f"y has {values.shape[1]} columns. Pass one.")
        values = values.reshape(-1)
        where = inputs.coordinates(x, y, len(values))
        inputs.further(data, (), len(values))
        seen, points = inputs.observed(values), covariates(where)
        return self.with_defaults(points.shape[1], values[seen], points[seen]), {"y": values, "x": where}
