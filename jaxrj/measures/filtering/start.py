"""`particle_filter`: the model settled on a first window, and the particles before any data."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.measures.components import Normal, Volatility
from jaxrj.measures.filtering.advance import SPILL, Progress, at, capacity
from jaxrj.measures.filtering.centring import Centring
from jaxrj.measures.filtering.cloud import Cloud
from jaxrj.measures.filtering.result import Filtered, read
from jaxrj.measures.model import DensityRegression
from jaxrj.measures.prior.intensities import log_intensity
from jaxrj.measures.prior.kernels import OrnsteinUhlenbeck
from jaxrj.measures.prior.marginals.integrals import GRID, LevyIntegrals
from jaxrj.priors import LogUniform
from jaxrj.priors.settings import integer, replace
from jaxrj.run import inputs

WINDOW = 30
_PARTICLES = 4096
_OPENING_SLOTS = 2**21  # over all the particles


def _settle(
    model: DensityRegression, y: NDArray[Any], x: NDArray[Any]
) -> tuple[DensityRegression, Centring | None]:
    """`y` and `x` are the observed values, in time order."""
    end = max(WINDOW, int(np.argmax(y != y[0])) + 1)  # a constant start has no scale
    times = np.unique(x)[:WINDOW]
    spacing = float(np.median(np.diff(times))) if len(times) > 1 else 1.0
    kernel = (model.kernel or OrnsteinUhlenbeck()).filled(decay=LogUniform(1e-3 / spacing, 1 / spacing))
    component = model.component or Normal()
    settled = replace(model, kernel=kernel, component=component).with_defaults(1, y[:end], x[:end, None])
    if isinstance(decay := settled.kernel.decay, tuple):
        settled = replace(settled, kernel=replace(settled.kernel, decay=decay[0]))
    names = tuple(name for name, value in vars(component).items() if value is None)
    return settled, Centring.of(names, y[:end]) if names and isinstance(component, Volatility) else None


def _slots(model: DensityRegression) -> int:
    """Enough for the atoms whose share usually passes `SPILL`, at the parameters' prior medians."""
    marginal = at(model, np.concatenate([part.free_near({}) for part in model.parts])).marginal
    log_intensity(model.kernel, marginal, 1, GRID[-1:])  # refuses a marginal that the kernel can't give
    integrals = LevyIntegrals.of(marginal)
    atoms = marginal.mass * integrals.count_above(math.log(SPILL) - integrals.log_tilt(1 / marginal.mass))
    return capacity(1.15 * atoms + 2)


def _begin(model: DensityRegression, rng: np.random.Generator, particles: int | None) -> Progress:
    """Empty measures. The first observation follows an endless gap, which makes them stationary."""
    room = _slots(model)
    particles = particles or _PARTICLES << int(np.clip(np.log2(_OPENING_SLOTS / room / _PARTICLES), 0, 5))
    priors = [prior for part in model.parts for prior in part.priors()]
    strata = [(rng.permutation(particles) + rng.random(particles)) / particles for _ in priors]
    free = [prior.unconstrain(prior.quantile(p)) for prior, p in zip(priors, strata, strict=True)]
    component, each, slots = model.component, np.zeros(particles), np.zeros((room, particles))
    cloud = Cloud(
        shares=slots,
        statistics=(slots,) * len(component.statistics(0.0, [0.0])),
        atoms=(slots + 1,) * len(at(model, np.zeros(len(priors))).component.broad_atom(np.ones(1), 1)),
        dust=each + 1,
        log_total=each - 1e30,
        spilled=each,
        free=np.reshape(free, (len(priors), particles)),
        log_weight=each - math.log(particles),
    )
    return Progress(cloud, np.int64(0), np.float64(particles))


def particle_filter(
    model: DensityRegression, y: Any, x: Any = None, particles: int | None = None, seed: int = 0
) -> Filtered:
    """Predict each observation from those before it, in the order of `x`.

    Parameters that aren't fixed are learnt along the way. Priors that the model leaves out are scaled on the
    first 30 observed values; apart from that, nothing depends on later data. What `Volatility` leaves out is
    fitted to the marginal law of the returns so far.

    Args:
        model: with the `OrnsteinUhlenbeck` kernel, which is the default here. The default component is
            `Normal`.
        y: the series, with NaN for gaps.
        x: numbers or dates, which may be irregular, tied or unsorted.
        particles: Monte Carlo error falls as its square root. The default is 4,096, and up to 32 times as
            many for the first 12 observations, which meet the whole breadth of the prior.
    """
    if not isinstance(model, DensityRegression):
        raise ValueError(f"model must be a jaxrj.DensityRegression, not {model!r}.")
    if not isinstance(model.kernel, OrnsteinUhlenbeck | None):
        raise ValueError(
            f"model has kernel {type(model.kernel).__name__}, but the filter needs atoms that arrive and "
            "then fade at one rate. Use kernels.OrnsteinUhlenbeck(), or jaxrj.sample for this kernel."
        )
    particles = None if particles is None else integer("particles", particles, 2)
    rng = np.random.default_rng(seed := integer("seed", seed))
    inputs.observations(y, least=1)
    values, where = read(y, x)
    times = inputs.as_numbers(where)
    order = np.argsort(times, kind="stable")
    seen = order[inputs.observed(values[order])]
    settled, centring = _settle(model, values[seen], times[seen])
    progress = _begin(settled, rng, particles)
    return Filtered(settled, seed, particles or _PARTICLES, progress, centring).extended(values, where)
