"""The intensity of jumps that gives a marginal under a kernel: the solution of the Volterra equation.

With s = log J, let f(s) = J w(J) and g(s) = J w*(J), and let v(t) be the volume in which log K > -t. Then

    f(s) = ∫ g(s + t) dv(t).

If v is a multiple of t^order, g is a derivative of f of that order. Orders 0, 1/2 and 1 are computed as such,
and everything else goes to `volterra.solve`.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.measures.description import DensityDescription
from jaxrj.measures.prior import volterra
from jaxrj.measures.prior.kernels import Kernel
from jaxrj.measures.prior.marginals import Marginal
from jaxrj.priors.settings import integer
from jaxrj.run import inputs

_SLACK = 1e-4  # a solution may dip this far below zero, relative to f per unit volume, from rounding alone
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


def _half_derivative(marginal: Marginal, log_jump: NDArray[Any]) -> NDArray[Any]:
    """-∫ f'(s + u²) du over u > 0, relative to f(s). One panel covers the small jumps and one the rest."""
    start = log_jump[:, None]
    middle, end = np.sqrt(np.maximum(-8 - start, 0)), np.sqrt(np.logaddexp(0, 4.2 - start))
    total, own = np.zeros(len(log_jump)), marginal.log_levy(start)
    for low, high in ((0 * middle, middle), (middle, end)):
        shifted = start + (low + (high - low) * (_NODES + 1) / 2) ** 2
        slopes = np.exp(marginal.log_levy(shifted) - own) * marginal.levy_decline(shifted)
        total += (slopes * (high - low) / 2) @ _WEIGHTS
    return total


def log_intensity(
    kernel: Kernel, marginal: Marginal, dimensions: int, log_jump: NDArray[Any]
) -> NDArray[Any]:
    """log(J w*(J)) at unit mass, per unit of standardised volume. It needs only the marginal's form fixed."""
    order = dimensions / kernel.power if kernel.power else None
    volume = kernel.unit_volume(dimensions)
    if order == 0:
        return marginal.log_levy(log_jump) - math.log(volume)
    if order in (0.5, 1):
        grid = np.concatenate([log_jump, np.linspace(-12, 4, 65)])  # validity mustn't depend on the question
        ratio = marginal.levy_decline(grid) if order == 1 else 4 / math.pi * _half_derivative(marginal, grid)
        asked = ratio[: len(log_jump)]
    else:
        grid, ratio = volterra.solve(kernel, marginal, dimensions)
        asked = np.interp(log_jump, grid, ratio)
    if (bad := ~(ratio > -_SLACK) & (marginal.log_levy(grid) > volterra.NEGLIGIBLE)).any():
        raise ValueError(_refusal(kernel, marginal, dimensions, grid[bad].max()))
    with np.errstate(divide="ignore"):
        return marginal.log_levy(log_jump) + np.log(np.fmax(asked, 0) / volume)


def _refusal(kernel: Kernel, marginal: Marginal, dimensions: int, log_jump: float) -> str:
    form = f" with {marginal.form} {vars(marginal)[marginal.form]:.3g}" if marginal.form else ""
    return (
        f"No non-negative intensity gives marginal {type(marginal).__name__}{form} under kernel "
        f"{type(kernel).__name__} in {dimensions} dimension{'s' * (dimensions > 1)}. The kernel's flanks "
        "turn large jumps into more small weights than the marginal has, so the intensity would have to be "
        f"negative for jumps near {math.exp(log_jump) * getattr(marginal, 'unit', 1):.2g}. Use a kernel with "
        "a flatter top and shorter tails (kernels.Box() suits every marginal), or marginals.NGG with a "
        "larger discount."
    )


def fixed_pair(kernel: Any, marginal: Any, dimensions: int) -> tuple[Kernel, Marginal]:
    """A user's kernel and marginal, checked to hold only numbers."""
    model = DensityDescription(kernel, marginal).with_defaults(integer("dimensions", dimensions, 1))
    for name in model.kernel.learnt() | model.marginal.learnt():
        raise ValueError(f"{name} must be a number here. Give one, or take the parts of fit.fixed_model().")
    return model.kernel, model.marginal


def intensity(kernel: Kernel, marginal: Marginal, jump: Any, dimensions: int = 1) -> NDArray[Any]:
    """w*(jump): the intensity of atoms, per unit of jump and of the volume of x, that gives `marginal` at
    every x. All parameters must be numbers.

    Raises:
        ValueError: if no non-negative intensity exists.
    """
    kernel, marginal = fixed_pair(kernel, marginal, dimensions)
    sizes = inputs.numbers("jump", np.ravel(jump))
    if (bad := sizes <= 0).any():
        raise ValueError(f"jump[{bad.argmax()}] is {sizes[bad][0]:g}. Jumps are above zero.")
    log_jump = np.minimum(np.log(sizes / getattr(marginal, "unit", 1)), 8.0)
    unit = np.exp(log_intensity(kernel, marginal, dimensions, log_jump)) / sizes
    return (marginal.mass * math.prod(kernel.rates(dimensions)) * unit).reshape(np.shape(jump))[()]
