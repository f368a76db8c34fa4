"""What the sampler, the filter and the solver know of a marginal."""

import abc
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from jaxrj.priors import Gamma
from jaxrj.priors.learnable import Learnable


class Marginal(Learnable, abc.ABC):
    """A Lévy density w(J), proportional to `mass`. One more field, named by `form`, may be learnt."""

    mass: Any
    form: ClassVar[str | None] = None

    @abc.abstractmethod
    def log_levy(self, log_jump: NDArray[Any]) -> NDArray[Any]:
        """log(J w(J) / mass), the log intensity of log J at unit mass, on the host."""

    def levy_decline(self, log_jump: NDArray[Any]) -> NDArray[Any]:
        """Minus the derivative of `log_levy`."""
        return (self.log_levy(log_jump - 1e-4) - self.log_levy(log_jump + 1e-4)) / 2e-4

    def with_defaults(self) -> Self:
        return self.filled(mass=Gamma(2, 2))
