"""`exact`: the same fit as `sample` gives, from recursions and quadrature."""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import defaults
from jaxrj.changepoints.description import ChangepointDescription
from jaxrj.changepoints.exact.lattice import Lattice
from jaxrj.changepoints.exact.nodes import NodeAverage, Nodes
from jaxrj.changepoints.exact.recursions import NEGLIGIBLE
from jaxrj.changepoints.families import Structural
from jaxrj.changepoints.fit import ChangepointFit
from jaxrj.changepoints.observations import read
from jaxrj.changepoints.posterior import Posterior
from jaxrj.changepoints.stack import Stack
from jaxrj.changepoints.target import Target
from jaxrj.jump.runtime import double_precision
from jaxrj.priors.settings import integer
from jaxrj.results.diagnostics import Diagnostics
from jaxrj.run import inputs

LONGEST = (5000, 5000, 5000, 2000, 300)  # observed points, by the number of learnt shared parameters
_DRAWS = 4000
_WORK = 4e10  # nodes × points², past which the quadrature gives up
_MOST_NODES = 200_000
_NODES_AN_AXIS = 14  # for a normal posterior
_MOST_PRODUCTS = 2e12  # changes × points² × nodes
_BLOCK = 8192  # segments evaluated at a time


def exact(
    model: ChangepointDescription,
    y: Any,
    x: Any = None,
    *,
    data: Any = None,
    draws: int | None = None,
    seed: int = 0,
) -> ChangepointFit:
    """A changepoint posterior with no Markov chain.

    `k_probability` and `change_probability` have no Monte Carlo error. With learnt shared parameters they
    carry the quadrature's, about 1e-4 or less. Everything else comes from independent draws.

    Args:
        model: a `Changepoints`. Its `moves` play no part.
        y, x, data: as for `sample`. Time and memory grow as the square of the length, so at most 5,000 points
            may be observed: 2,000 with three learnt shared parameters, and 300 with four.
        draws: how many, 4,000 by default. They are returned as one chain.
        seed: for the draws.
    """
    rng = np.random.default_rng(integer("seed", seed))
    draws = _DRAWS if draws is None else integer("draws", draws, 1)
    if not isinstance(model, ChangepointDescription):
        raise ValueError(f"model must be a jaxrj.Changepoints(), not {model!r}. Use jaxrj.sample for others.")
    _check_size(int(inputs.observed(inputs.observations(y)).sum()), [])
    with double_precision(), np.errstate(all="ignore"):
        series, observed, notes = read(model, y, x, data)
        model, series, more, _ = defaults.settle(model, [(series, observed["x"])], conjugate=True)[0]
        if isinstance(model.family, Structural):
            raise ValueError(
                "exact can't take the Structural family, cycles or covariates. Use jaxrj.sample."
            )
        posterior = Posterior(model, series, observed, notes | more)
        if not getattr(posterior.family, "independent", True):
            raise ValueError(
                f"exact needs segments that are independent, and those of {posterior.family!r} are not. "
                "Use jaxrj.sample."
            )
        _check_size(posterior.n, list(posterior.family.learnt()))
        return _solve(posterior, rng, draws)


def _check_size(n: int, learnt: list[str]) -> None:
    if len(learnt) >= len(LONGEST):
        raise ValueError(
            f"exact integrates over at most {len(LONGEST) - 1} learnt parameters, and this model has "
            f"{len(learnt)}: {', '.join(learnt)}. Fix some at numbers, or use jaxrj.sample."
        )
    if n > LONGEST[len(learnt)]:
        because = f" with {', '.join(learnt)} learnt" if learnt else ""
        raise ValueError(
            f"y has {n:,} observed points, and the limit of exact is {LONGEST[len(learnt)]:,}{because}. "
            "Use jaxrj.sample."
        )


def _solve(posterior: Posterior, rng: np.random.Generator, draws: int) -> ChangepointFit:
    nodes, n = Nodes(posterior), posterior.n
    modes, spread = _find_modes(posterior, nodes)
    if nodes.horizon * n**2 * _NODES_AN_AXIS ** len(spread) > _MOST_PRODUCTS:
        raise ValueError(
            f"The posterior reaches {nodes.horizon:,} changes, which is too many for exact at {n:,} points. "
            "Give the model a k_max, fix its parameters, or use jaxrj.sample."
        )
    average = NodeAverage(nodes, rng, n, len(spread), draws)
    lattice = Lattice(
        average.add, modes[0], 0.9 * np.minimum(spread, 1.0), min(_MOST_NODES, int(_WORK / n**2))
    )
    # The error is about the square of the tolerance. Short series can afford more.
    depth, tolerance = (17.0, 0.005) if n <= 100 and len(spread) <= 2 else (13.0, 0.03)
    k_probability = lattice.integrate(modes, depth, tolerance)

    free = _leave_lattice(rng, posterior.target, average.changes, average.free, lattice.step)
    scalars = {"k": (average.changes >= 0).sum(axis=1, dtype=np.int32)} | posterior.family.values(free)
    diagnostics = Diagnostics({}, dict.fromkeys(scalars, float(draws)), {}, 0.0, {}, 1, draws, 0, exact=True)
    scalars, snapshots = jax.tree.map(
        lambda values: values[None], (scalars, {"locations": average.changes, "free": free})
    )
    fit = posterior.fit(
        rng, scalars, snapshots, np.arange(draws), diagnostics, average.probability.clip(0, 1)
    )
    fit.results["k_probability"] = k_probability
    return fit


def _find_modes(posterior: Posterior, nodes: Nodes) -> tuple[list[NDArray[Any]], NDArray[Any]]:
    """Positions of the shared parameters to spread from, the best first, and their spread there.

    Few changes under much noise and many under little can be separate modes. So besides the climb from the
    family's guess, there is one from the coarsest segmentation and one from the finest.
    """
    rng = np.random.default_rng(0)  # the probabilities don't depend on the user's seed

    def locate(free: NDArray[Any], changes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        edges = np.concatenate([[0], changes, [posterior.n]])
        mode, spread, _ = Stack.of([posterior.target]).locate(free[None], edges[None])
        return mode[0], spread[0]

    def climb(free: NDArray[Any], survey: bool) -> tuple[float, NDArray[Any], NDArray[Any]]:
        best = -np.inf, free, np.ones(len(free))
        for turn in range(8):
            found = nodes.solve(free, survey and not turn)
            if found is None or found.log_total <= best[0]:
                break
            changes = found.look_back(rng, 1)[1][0]
            mode, spread = locate(free, changes)
            best = found.log_total, free, spread
            if (np.abs(mode - free) <= spread).all():
                break
            free = mode
        return best

    climbs = [climb(posterior.family.first_position(posterior.series), survey=False)]
    first = climbs[0][1]
    nodes.solve(first, survey=True)
    for k in {posterior.fewest, posterior.most} if len(first) else ():
        even = np.arange(1, k + 1) * posterior.n // (k + 1)
        climbs.append(climb(locate(first, even)[0], survey=True))
    if not np.isfinite(nodes.highest):
        raise ValueError(
            "y has no probability under this model. Check its fixed parameters against the data."
        )
    climbs.sort(key=lambda climbed: -climbed[0])
    return [free for height, free, _ in climbs if height >= climbs[0][0] - NEGLIGIBLE], climbs[0][2]


def _leave_lattice(
    rng: np.random.Generator, target: Target, changes: NDArray[Any], free: NDArray[Any], step: NDArray[Any]
) -> NDArray[Any]:
    """Each draw's parameters lie on a node. Metropolis steps given its own segmentation, which keep the
    posterior and the draws' independence, spread them over the spaces in between."""
    edges = np.pad(np.where(changes < 0, target.n, changes), ((0, 0), (1, 0)))
    draw, slot = np.nonzero(edges[:, :-1] < target.n)
    segments = np.stack([draw, edges[draw, slot], edges[draw, slot + 1]])
    blocks, family = np.array_split(segments, len(draw) // _BLOCK + 1, axis=1), target.family

    def density(free: NDArray[Any]) -> NDArray[Any]:
        each = [family.at(free[row]).log_evidence(target.summarise(start, end)) for row, start, end in blocks]
        common = family.at(free).log_common(target.tables) + family.log_prior(free)
        return np.bincount(draw, np.concatenate(each)) + common

    if not len(step):
        return free
    current = density(free)
    for turn in range(8 + 12 * len(step)):
        candidate = free + (0.7, 2.0)[turn % 2] * step * rng.standard_normal(free.shape) / len(step) ** 0.5
        proposed = density(candidate)
        accepted = np.log(rng.random(len(free))) < proposed - current
        free, current = np.where(accepted[:, None], candidate, free), np.where(accepted, proposed, current)
    return free
