"""The intensity of jumps that gives a marginal under a kernel: the solution of the Volterra equation."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.measures.kernels import Kernel
from jaxrj.measures.marginals import Marginal


def log_intensity(
    kernel: Kernel, marginal: Marginal, dimensions: int, log_jump: NDArray[Any]
) -> NDArray[Any]:
    """log(J w*(J)) at unit mass, per unit of standardised volume. It needs only the marginal's form fixed."""
    order = dimensions / kernel.power if kernel.power else None
    if order not in (0, 0.5, 1):
        raise ValueError(
            f"No non-negative intensity gives marginal {type(marginal).__name__} under kernel "
            f"{type(kernel).__name__} in {dimensions} dimensions. Use kernels.Box()."
        )
    log_volume = math.log(kernel.unit_volume(dimensions))
    if order == 0:
        return marginal.log_levy(log_jump) - log_volume
    if order == 1:
        return marginal.log_levy(log_jump) + np.log(marginal.levy_decline(log_jump)) - log_volume
    width = np.sqrt(np.logaddexp(0, 3.7 - log_jump))
    shifted = log_jump[:, None] + (width[:, None] * (np.arange(512) + 0.5) / 512) ** 2
    terms = marginal.log_levy(shifted) + np.log(marginal.levy_decline(shifted))
    return special.logsumexp(terms, axis=1) + np.log(4 / math.pi * width / 512) - log_volume
