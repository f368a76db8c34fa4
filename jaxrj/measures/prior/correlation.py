"""How alike the prior makes the measures at two places: Corr(G_x(B), G_x'(B)), whatever the set B."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.measures.prior import scatter
from jaxrj.measures.prior.intensities import fixed_pair
from jaxrj.measures.prior.kernels import Kernel, OrnsteinUhlenbeck
from jaxrj.measures.prior.marginals import Dirichlet, Marginal
from jaxrj.priors.settings import choice, integer, number
from jaxrj.run import inputs

_DEPTHS = np.linspace(0, 6, 601) ** 2  # of -log K, for the layers of a kernel


def _values(name: str, values: Any) -> NDArray[Any]:
    """Numbers of any shape. Durations count in days."""
    flat = np.ravel(values)
    flat = inputs.as_numbers(flat) if flat.dtype.kind == "m" else flat
    return inputs.numbers(name, flat).reshape(np.shape(values))


def autocorrelation(lag: Any, decay: float, mass: float, *, approximate: bool = False) -> NDArray[Any]:
    """Of the Ornstein-Uhlenbeck Dirichlet process: ρ ₂F₁(1, 1; mass + 1; 1 - ρ), with ρ = exp(-decay |lag|).

    With `approximate` it is Griffin's ρ (1 + (1 - ρ) / mass), which is for a large mass and can pass 1.
    """
    choice("approximate", approximate, (True, False))
    elapsed, mass = number("decay", decay, 0) * np.abs(_values("lag", lag)), number("mass", mass, 0)
    if approximate:
        return np.exp(-elapsed) * (1 - np.expm1(-elapsed) / mass)
    return np.vectorize(_exact, otypes=[float])(elapsed, mass)[()]


def _exact(elapsed: float, mass: float) -> float:
    """Euler's integral, as the series loses everything near ρ = 0. It is the mean over an exponential t of
    1 / (1 + (1 / ρ - 1) exp(-t / mass)), or P(logistic + t / mass > log(1 / ρ - 1))."""
    from scipy import integrate

    if not elapsed:
        return 1.0
    threshold = elapsed + math.log(-math.expm1(-elapsed))
    turn = mass * max(threshold, 0.0)

    def integrand(t: float) -> float:
        return math.exp(-t) * special.expit(t / mass - threshold)

    breaks = [t for t in (turn - 30 * mass, turn, turn + 30 * mass) if 0 < t < 745]
    return integrate.quad(integrand, 0, 745, points=[1, 10, *breaks], epsabs=0, epsrel=1e-10, limit=200)[0]


def _overlap(first: Any, second: Any, distance: float, dimensions: int, one_sided: bool) -> Any:
    """The volume shared by balls of these radii, in units of the unit ball's."""
    if one_sided:
        return np.clip(first - distance, 0, second)
    if not distance:
        return np.minimum(first, second) ** dimensions
    total = 0.0
    for own, other in ((first, second), (second, first)):
        cut = np.clip((distance + (own - other) * (own + other) / distance) / (2 * own), -1, 1)
        cap = {1: 1 - cut, 3: (1 - cut) ** 2 * (2 + cut) / 2}.get(dimensions)
        cap = (np.arccos(cut) - cut * np.sqrt(1 - cut * cut)) * 2 / math.pi if cap is None else cap
        total = total + own**dimensions * cap / 2
    return total


def _unnormalised(kernel: Kernel, offsets: NDArray[Any]) -> NDArray[Any]:
    """A kernel is a stack of balls, so ∫ K K' is the mean overlap of two of them."""
    dimensions, heights = offsets.shape[1], -np.diff(np.exp(-_DEPTHS))
    radii = kernel.reach((_DEPTHS[1:] + _DEPTHS[:-1]) / 2)
    distances = np.linalg.norm(offsets * kernel.rates(dimensions), axis=1)
    distinct, index = np.unique(np.append(0.0, distances), return_inverse=True)
    shared = [
        heights @ _overlap(radii[:, None], radii, d, dimensions, kernel.one_sided) @ heights for d in distinct
    ]
    return np.minimum(np.array(shared)[index[1:]] / shared[0], 1.0)


def _simulated(kernel: Kernel, marginal: Marginal, offset: NDArray[Any], count: int, seed: int) -> float:
    """The chance that draws at the two places share an atom, over the chance for two draws at one place."""
    rng, places = np.random.default_rng(seed), np.stack([0 * offset, np.abs(offset)])
    across = within = 0.0
    for batch in scatter.batches(kernel, marginal, rng, places, count):
        weights = scatter.draw_weights(kernel, batch, rng, places)
        shares = np.zeros((2, len(weights.owner) + 1))
        shares[weights.cell % 2, weights.atom] = weights.share
        across += float(shares[0, :-1] @ shares[1, :-1])
        within += np.square(shares[:, :-1]).sum() / 2
    return float(across / within)


def correlation(
    kernel: Kernel,
    marginal: Marginal | None,
    offset: Any,
    *,
    dimensions: int = 1,
    normalised: bool = True,
    replicates: int = 20_000,
    seed: int = 0,
) -> NDArray[Any]:
    """The correlation between the measures at x and at x + `offset`. All parameters must be numbers.

    Args:
        marginal: may be None for the unnormalised measures, whose correlation doesn't depend on it.
        offset: of any shape for one covariate, and `(..., dimensions)` for more.
        normalised: if false, the answer is ∫ K(x, τ) K(x', τ) dτ / ∫ K(x, τ)² dτ, by quadrature. If true, it
            is exact for the Ornstein-Uhlenbeck Dirichlet process, and otherwise simulated.
        replicates: of that simulation, whose standard error is about 0.5 / √replicates or less.
    """
    choice("normalised", normalised, (True, False))
    if marginal is None and normalised:
        raise ValueError("marginal is needed, such as marginals.Dirichlet(1.0), unless normalised=False.")
    kernel, settled = fixed_pair(kernel, marginal if normalised else Dirichlet(1.0), dimensions)
    offsets = _values("offset", offset)
    if dimensions > 1 and offsets.shape[-1:] != (dimensions,):
        raise ValueError(f"offset has shape {offsets.shape}. Pass (points, {dimensions}).")
    shape, offsets = offsets.shape[:-1] if dimensions > 1 else offsets.shape, offsets.reshape(-1, dimensions)
    if not normalised:
        found = _unnormalised(kernel, offsets)
    elif isinstance(kernel, OrnsteinUhlenbeck) and isinstance(settled, Dirichlet):
        found = autocorrelation(offsets, kernel.rates(1)[0], settled.mass)
    else:
        count, seed = integer("replicates", replicates, 1), integer("seed", seed)
        found = np.array([_simulated(kernel, settled, each, count, seed) for each in offsets])
    return found.reshape(shape)[()]
