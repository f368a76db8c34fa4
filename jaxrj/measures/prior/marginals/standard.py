"""The Dirichlet process, and the normalized generalized gamma process that contains it."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.measures.prior.marginals.base import Marginal
from jaxrj.priors import Beta
from jaxrj.priors.continuous import parameter
from jaxrj.priors.settings import settings


@settings
class Dirichlet(Marginal):
    """w(J) = mass × exp(-J) / J. Two draws at one x tie with probability 1 / (mass + 1)."""

    mass: Any = None

    def __post_init__(self) -> None:
        vars(self).update(mass=parameter("mass", self.mass, 0))

    def log_levy(self, log_jump: NDArray[Any]) -> NDArray[Any]:
        return -np.exp(log_jump)

    def levy_decline(self, log_jump: NDArray[Any]) -> NDArray[Any]:
        return np.exp(log_jump)


@settings
class NGG(Marginal):
    """w(J) = mass × J^(-1 - discount) exp(-J) / Γ(1 - discount). A larger discount gives more small clusters,
    and 0 gives the Dirichlet process."""

    mass: Any = None
    discount: Any = None
    form: ClassVar[str] = "discount"

    def __post_init__(self) -> None:
        is_zero = isinstance(self.discount, int | float) and self.discount == 0
        discount = 0.0 if is_zero else parameter("discount", self.discount, 0, 1)
        vars(self).update(mass=parameter("mass", self.mass, 0), discount=discount)

    def log_levy(self, log_jump: NDArray[Any]) -> NDArray[Any]:
        return -self.discount * log_jump - np.exp(log_jump) - special.gammaln(1 - self.discount)

    def levy_decline(self, log_jump: NDArray[Any]) -> NDArray[Any]:
        return self.discount + np.exp(log_jump)

    def with_defaults(self) -> Self:
        return super().with_defaults().filled(discount=Beta(2, 6))
