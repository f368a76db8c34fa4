"""From the general model's draws to a fit, in the user's units and indices."""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.changepoints import criticism
from jaxrj.changepoints.families.response import BOOLEAN, Response
from jaxrj.changepoints.structural.design import Design
from jaxrj.changepoints.structural.noise import trimmed_variance
from jaxrj.changepoints.structural.state import SHARED, State
from jaxrj.priors.arrays import namespace
from jaxrj.results.record import Arrays

_CHECKED_DRAWS = 5
_PLACES = 32
_POOL = 4096  # draws of the noise that are kept for predictions


def by_column(responses: list[Response], function: Any, *arrays: NDArray[Any]) -> NDArray[Any]:
    """`function(response, *columns)` along the last axis, for as many columns as there are responses."""
    return namespace(*arrays).stack(
        [function(r, *(a[..., j] for a in arrays)) for j, r in enumerate(responses)], axis=-1
    )


class Units:
    """Transformed values of y's own columns, restated in the units of y."""

    def __init__(self, design: Design, data: Arrays) -> None:
        self.responses, self.with_zeros, self.data = list(design.family.responses), design.with_zeros, data

    def observe(self, z: NDArray[Any]) -> NDArray[Any]:
        y = by_column(self.responses, lambda response, own: response.observe(own, self.data), z)
        y[..., self.with_zeros] *= BOOLEAN.observe(z[..., len(self.responses) :], {})
        return y

    def level(self, z: NDArray[Any]) -> NDArray[Any]:
        return by_column(self.responses, lambda response, own: response.level(own, self.data), z)

    def slope(self, z: NDArray[Any]) -> NDArray[Any]:
        """How far y moves for each transformed unit, at the level z."""
        return self.level(z + 0.5) - self.level(z - 0.5)


def aspects(design: Design) -> list[str]:
    """What a change may touch."""
    return ["level", "noise", *(term.name for term in design.terms), *["zeros"] * bool(design.with_zeros)]


def _noise_sizes(
    n: int, locations: NDArray[Any], variances: NDArray[Any], overall: NDArray[Any]
) -> NDArray[Any]:
    """Each segment's, from their relative `variances` and the `overall` size, which is as
    `noise.describe` measures it."""
    xp = namespace(variances)
    if xp is np and np.ptp(variances) == 0:
        return overall[:, :, None] + 0 * variances
    places = (np.arange(_PLACES) + 0.5) * n / _PLACES
    segment = ((locations[:, :, None] >= 0) & (locations[:, :, None] <= places[:, None])).sum(axis=3)
    typical = trimmed_variance(xp.moveaxis(xp.take_along_axis(variances, segment[..., None], axis=2), 2, 0))
    return overall[:, :, None] * xp.sqrt(variances / typical[:, :, None] * trimmed_variance(np.ones(1)))


def segments(design: Design, units: Units, snapshots: Arrays, noise: NDArray[Any]) -> Arrays:
    """For the change that starts each segment: which aspects it "touched", and their values "before" and
    "after", each `(chains, kept, segments, aspects, columns)`. `noise` is each draw's overall size of it."""
    xp, columns, first_cycle = namespace(noise), len(units.responses), design.first_cycle
    padding = xp.pad(snapshots["locations"] < 0, ((0, 0), (0, 0), (1, 0)))
    after, precision = snapshots["level"], xp.where(padding[..., None], 1.0, snapshots["precision"])
    sizes = _noise_sizes(design.n, snapshots["locations"], 1 / precision[..., :columns], noise)
    sides = (
        (after - snapshots["jumps"], xp.roll(sizes, 1, axis=2), snapshots["earlier"]),
        (after, sizes, snapshots["paths"]),
    )
    breaking, before = [design.names.index(name) for name in design.breaking], 1 + design.family.factors
    per = np.array([design.unit_of_time, *[1.0] * (before - 1), *design.units[breaking]])  # a term's unit
    shared = 0.0
    if breaking:
        shared = snapshots["shared"][:, :, None, np.array(breaking), :columns]
        shared = xp.pad(shared, ((0, 0), (0, 0), (0, 0), (before, 0), (0, 0)))
    # Which of the columns of zeros belongs to each of y's; it matters only where `has_zeros`.
    has_zeros = np.isin(np.arange(columns), design.with_zeros)
    zeros = columns - 1 + has_zeros.cumsum()
    found, marks = {}, snapshots["marks"]
    for name, (level, size, paths) in zip(("before", "after"), sides, strict=True):
        slope = units.slope(level)
        terms = (paths[..., :first_cycle, :columns] + shared) * slope[..., None, :] / per[:, None]
        amplitudes = paths[..., first_cycle::3, :columns].repeat(3, axis=-2)  # for all terms of their cycles
        parts = [units.level(level)[..., None, :], (size * slope)[..., None, :], terms, amplitudes]
        if design.with_zeros:
            parts.append((has_zeros * (1 - BOOLEAN.restore(level[..., zeros])))[..., None, :])
        found[name] = xp.where(padding[..., None, None], np.nan, xp.concatenate(parts, axis=-2))
    touched = [marks[..., :columns]]
    if design.with_zeros:
        touched.append(has_zeros & marks[..., zeros].any(axis=-2, keepdims=True))
    found["touched"] = (xp.concatenate(touched, axis=-2) & ~padding[..., None, None]).astype(np.int8)
    heights, slopes = (found["after"][..., i, :] for i in (0, 2))
    return (
        found
        | {"heights": heights[..., 0] if columns == 1 else heights}
        | ({"slopes": slopes[..., 0] if columns == 1 else slopes} if design.family.trend else {})
    )


class Paths:
    """Whole states, `(draws, n, columns)` in transformed units."""

    def __init__(self, design: Design, states: State, weight: NDArray[Any]) -> None:
        self.design, n, self.weight = design, design.n, weight
        self.states = states = jax.tree.map(np.asarray, states)
        self.terms, centre = states.paths[:, :, :n], states.statistics[:, :1]
        effects = states.loadings[:, :, :n] * self.terms
        self.level = states.level[:, :n] + states.trend[:, :n] + centre
        self.common = effects[:, 1 : 1 + design.family.factors].sum(axis=1)
        self.fitted = (
            self.level + states.loadings[:, 0, :n] + effects[:, 1 + design.family.factors :].sum(axis=1)
        )
        self.scale = states.precision[:, :n] ** -0.5
        self.noise = np.where(weight > 0, states.values[:, :n] - self.fitted, np.nan)

    def outlier_probability(self) -> NDArray[Any]:
        """Of the point's own noise, in any column. A boolean has none."""
        far = criticism.outliers((self.noise * np.sqrt(self.weight) / self.scale).swapaxes(0, 1))
        return (far & ~self.design.boolean).any(axis=2).mean(axis=1)

    def pool(self, rng: np.random.Generator) -> NDArray[Any]:
        """`(draws, columns)`: draws of the noise at unit scale."""
        standard = self.noise * np.sqrt(self.weight) / self.scale.mean(axis=0)
        columns = standard.reshape(-1, standard.shape[2]).T
        return np.stack([rng.choice(own[~np.isnan(own)], _POOL) for own in columns], axis=1)

    def caveats(self) -> list[dict[str, str]]:
        """A posterior draw of the noise is a draw from its prior, if the model is right (Yuan and Johnson
        2012). So are the autoregression's innovations."""
        n, states, noises, innovations = self.design.n, self.states, [], []
        for draw in np.linspace(0, len(self.level) - 1, _CHECKED_DRAWS).astype(int):
            weights, means, sds = (part[draw, :, None] for part in states.mixture)
            memory, edges = states.memory[draw, :n], np.array([0, n])
            own = self.noise[draw] + states.statistics[draw, 0] - memory - self.common[draw]
            below = weights * special.ndtr((own - means) / sds * np.sqrt(self.weight) / self.scale[draw])
            noises.append((special.ndtri(below.sum(axis=0).clip(1e-15, 1 - 1e-15)), edges))
            if self.design.family.autocorrelated and n > 12:
                lags = np.stack([memory[1:-1].T, memory[:-2].T], axis=-1)
                left = memory[2:].T - (lags @ (np.linalg.pinv(lags) @ memory[2:].T[..., None]))[..., 0]
                innovations.append(((left / left.std(axis=1, keepdims=True)).T, edges - [0, 2]))
        found = criticism.caveats("Structural", noises) + criticism.caveats("Structural", innovations)
        return list({caveat["code"]: caveat for caveat in found}.values())


def effects(
    design: Design, results: Arrays, x: NDArray[Any], covariates: NDArray[Any], rows: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The posterior means of the cycles and of the covariates' effects at any times, in transformed units.
    Their terms are taken from the series' `rows`."""
    terms, blocks = design.at(x, covariates)
    paths, parts = results["term_paths"][:, rows], np.zeros((2, len(x), len(design.responses)))
    for block, coefficients in zip(blocks, results["block_coefficients"], strict=False):
        parts[int(not block.owner)] += (
            block.values @ coefficients * (paths[block.owner] if block.owner else 1.0)
        )
    for j, term in enumerate(terms):
        if term.regressor is not None:
            parts[int(j < design.first_cycle)] += term.regressor[:, None] * paths[j]
    return parts[0], parts[1]


def curves(
    rng: np.random.Generator,
    paths: Paths,
    units: Units,
    x: NDArray[Any],
    covariates: NDArray[Any],
    index: NDArray[Any],
) -> Arrays:
    """At each of the user's points, whose times and covariates are given. `index` has those that were
    observed."""
    design, states, columns = paths.design, paths.states, len(units.responses)
    rows = (np.searchsorted(index, np.arange(len(x)), "right") - 1).clip(0)
    # A cycle's amplitude and its coefficients trade off, so each is averaged at an overall amplitude of 1.
    terms, coefficients = paths.terms.copy(), states.coefficients.copy()
    for j in range(design.first_cycle, len(design.terms), 3):
        overall = np.sqrt(np.mean(terms[:, j] ** 2, axis=1, keepdims=True))
        terms[:, j] /= overall
        coefficients[:, [b for b, block in enumerate(design.blocks) if block.owner == j]] *= overall[:, None]
    level = paths.level[:, rows] + terms[:, 0, rows] * ((x - design.x[rows]) / design.unit_of_time)[:, None]
    low, high = (bound[0, SHARED, :, 0] for bound in design.term_priors[-2:])
    steps = np.diff(states.level[:, : design.n], axis=1) - states.jumps[:, 1 : design.n]
    # The last slope, the level's and the slope's wander, and the variance that changes add in a unit of time
    last = (
        terms[:, 0, -1],
        np.sqrt(np.mean(steps**2, axis=1)),
        np.exp(low + (high - low) * special.expit(states.term_free[:, 0, 0])),
        np.mean(states.jumps[:, : design.n] ** 2, axis=1),
    )
    results = {
        "term_paths": terms.mean(axis=0)[:, rows],
        "block_coefficients": coefficients.mean(axis=0),
        "level_draws": level.astype(np.float32 if np.abs(level).max() < 1e3 else float),
        "last_draws": np.stack(last, axis=1),
        "noise_draws": paths.pool(rng),
        "noise_scale": paths.scale.mean(axis=0)[rows],
        "outlier_probability": np.zeros(len(x)),
    }
    results["outlier_probability"][index] = paths.outlier_probability()
    season, effect = effects(design, results, x, covariates, np.arange(len(x)))
    middle = level.mean(axis=0)
    slopes = np.repeat(
        coefficients.mean(axis=0).reshape(-1, 1, level.shape[2])[: len(design.names)], len(x), axis=1
    )
    for j, name in enumerate(design.breaking, 1 + design.family.factors):
        slopes[design.names.index(name)] += results["term_paths"][j]
    return results | {
        "signal": units.level(level).mean(axis=0),
        "season": units.level(middle + season) - units.level(middle),
        "covariate_effect": units.level(middle + season + effect) - units.level(middle + season),
        "coefficients": slopes[..., :columns] * units.slope(middle) / design.units[:, None, None],
    }
