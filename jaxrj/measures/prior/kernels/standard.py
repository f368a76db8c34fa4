"""The kernels of Griffin's talk."""

import math
from typing import Any, ClassVar

from jaxrj.jump.elementary import namespace
from jaxrj.measures.prior.kernels.base import Kernel
from jaxrj.priors.settings import settings


@settings
class Laplace(Kernel):
    """exp(-decay ‖x - τ‖). With a Dirichlet marginal it is for one covariate."""

    decay: Any = None
    power: ClassVar[float] = 1.0

    def log_profile(self, squared: Any) -> Any:
        return -namespace(squared).sqrt(squared)

    def reach(self, depth: Any) -> Any:
        return depth


@settings
class OrnsteinUhlenbeck(Laplace):
    """exp(-decay (x - τ)) once x has passed τ, and 0 before: atoms arrive in time and then fade."""

    one_sided: ClassVar[bool] = True


@settings
class Gaussian(Kernel):
    """exp(-decay ‖x - τ‖²). With a Dirichlet marginal it is for one or two covariates."""

    decay: Any = None
    exponent: ClassVar[float] = 2.0
    power: ClassVar[float] = 2.0

    def log_profile(self, squared: Any) -> Any:
        return -squared

    def reach(self, depth: Any) -> Any:
        return namespace(depth).sqrt(depth)


@settings
class Box(Kernel):
    """1 within `radius` of τ, and 0 beyond. It suits every marginal, with up to three covariates."""

    radius: Any = None
    field: ClassVar[str] = "radius"
    exponent: ClassVar[float] = -1.0
    power: ClassVar[float] = math.inf

    def log_profile(self, squared: Any) -> Any:
        return namespace(squared).where(squared <= 1, 0.0, -math.inf)

    def reach(self, depth: Any) -> Any:
        return namespace(depth).ones_like(depth)
