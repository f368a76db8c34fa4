"""Rough fits on the host. They choose each column's link and scale its priors, and chains start from them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from jaxrj.changepoints import cycles
from jaxrj.changepoints.families import scales
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.families.criticism import dither
from jaxrj.changepoints.families.response import BOOLEAN, Response
from jaxrj.changepoints.families.structural import Structural
from jaxrj.priors.settings import replace

_POWERS = {"identity": 1.0, "sqrt": 0.5, "log": 0.0}
# A link that is harder to read must fit better, by this much in log likelihood.
_COSTS = {1.0: 0.0, 0.0: 1.0, 0.5: 3.0, 0.25: 5.0, 0.75: 5.0}
_PREDICTORS = (1, 0), (9, 2)  # so many earlier values, and the rank of the one that predicts
_SEARCHED_COLUMNS = 6
_LONGEST = 2**14  # points on which links are compared
_MOST_FACTORS = 4


def observed(column: Series, response: Response) -> Series:
    """The points at which a column has a value on its link's scale."""
    return column.part(
        ~np.isnan(column.y) & ~(response.zeros & (column.y == 0)) & (column.data.get("trials", 1) > 0)
    )


def transformed(column: Series, response: Response) -> NDArray[Any]:
    """With each rounded value at a random place in its interval."""
    return response.inside(column.y, 0.02 + 0.96 * dither(column.y), column.data)


def rough_noise(z: NDArray[Any]) -> float:
    """From the smaller differences between neighbours, which changes, trends and other modes barely touch."""
    sizes = [
        np.quantile(np.abs(np.diff(z, order)), 0.3) / (0.3853 * math.sqrt(4 * order - 2))
        for order in (1, 2)
        if len(z) > order
    ]
    return float(min(sizes, default=0.0))


def regress(z: NDArray[Any], design: NDArray[Any]) -> NDArray[Any]:
    """Coefficients, by a robust regression of the differences, in which a change is one outlier."""
    if not design.shape[1] or len(z) < 3:
        return np.zeros(design.shape[1])
    moves, design = np.diff(z), np.diff(design, axis=0)
    moves, weights = moves - np.median(moves), np.ones(len(moves))
    for _ in range(5):
        weighted = design.T * weights
        coefficients = np.linalg.solve(weighted @ design + 0.5 * np.eye(design.shape[1]), weighted @ moves)
        left = moves - design @ coefficients
        weights = 1 / (1 + (left / (3 * np.median(np.abs(left)) + 1e-100)) ** 2)
    return coefficients


def running_median(z: NDArray[Any], width: int, quantile: float = 0.5) -> NDArray[Any]:
    width = max(min(width, len(z) - 1) // 2 * 2 + 1, 1)
    return ndimage.rank_filter(z, round(quantile * (width - 1)), width, mode="mirror")


def _log_likelihood(errors: NDArray[Any]) -> float:
    """Under the best mixture of three normals that a few rounds of EM find."""
    errors = errors - np.median(errors)
    unit = float(np.quantile(np.abs(errors), 0.6)) + 1e-100
    errors = errors / unit
    weights, means = np.array([[0.6], [0.3], [0.1]]), np.zeros((3, 1))
    variances = np.array([[0.5], [4.0], [25 + np.mean(errors**2)]])
    for _ in range(12):
        shares = weights / np.sqrt(variances) * np.exp(-0.5 * (errors - means) ** 2 / variances) + 1e-300
        density = shares.sum(axis=0)
        shares /= density
        counts = shares.sum(axis=1, keepdims=True) + 1
        weights, means = counts / counts.sum(), shares @ errors[:, None] / counts
        variances = (np.sum(shares * (errors - means) ** 2, axis=1, keepdims=True) + 1) / counts
    return float(np.log(density / unit).sum())


def _merit(column: Series, response: Response, design: NDArray[Any]) -> float:
    """The log likelihood of y when each transformed value is predicted from those before: the last one, or
    the lower quartile of several, whichever does better."""
    share = 0.02 + 0.96 * dither(column.y)
    z = response.inside(column.y, share, column.data)
    step = 1e-6 * (
        np.minimum(np.abs(column.y), np.abs(1 - column.y)) * (not response.resolution) + response.resolution
    )
    step = np.maximum(step, 1e-12 * np.abs(column.y)) + 1e-100
    slopes = (response.inside(column.y + step, share, column.data) - z) / step
    if response.link == "power" and response.power == 1:
        slopes = np.ones(len(z)) / column.data.get("exposure", 1.0)
    variances = 1 / (response.weights(column.data) * np.ones(len(z)))
    rest, merits = z - design @ regress(z, design), []
    for width, rank in _PREDICTORS:
        sds = np.sqrt(variances[1:] + variances[:-1] / width)
        recent = ndimage.rank_filter(rest, rank, width, mode="nearest", origin=width // 2)
        merits.append(_log_likelihood((rest[1:] - recent[:-1]) / sds) + float(np.log(slopes[1:] / sds).sum()))
    return max(merits) - (_COSTS[response.power] if response.link == "power" else _COSTS[0.0])


def _kind(column: Series) -> Response:
    """The rounding and the zeros, which the values show whatever the link."""
    y = column.y[~np.isnan(column.y)]
    if {"trials", "exposure"} & column.data.keys():
        return Response(resolution=1.0, floored=True)
    others, zeros = y[y != 0], int((y == 0).sum())
    step = scales.rounding_step(others) if len(others) else 0.0
    step = scales.rounding_step(y) if len(others) and not np.ptp(others) else step
    gaps = np.diff(np.unique(others))
    if step and gaps.size and np.allclose(gaps / gaps.min(), np.round(gaps / gaps.min()), rtol=0, atol=1e-4):
        step = gaps.min()  # where values are sparse, the usual gap is several steps
    step = float(f"{step:.9g}")
    # Zeros are a process of their own when rounding can't account for them.
    near = np.count_nonzero(np.abs(others) < 1.5 * step)
    apart = (
        len(others) > 1
        and np.median(np.abs(others)) > 5 * step
        and zeros > 5 * near + 2 * (y.min() < 0 or step > 0)
    )
    return Response(resolution=step, floored=bool(step and y.min() >= 0 and not apart), zeros=bool(apart))


def _links(column: Series, kind: Response, transform: str | None) -> Iterator[Response]:
    """Those that the values allow."""
    y, sized = column.y, {"trials", "exposure"} & column.data.keys()
    positive = bool((y + kind.resolution * kind.floored > 0).all())
    for weighting in (1.0, 0.5, 0.0) if sized else (0.0,):
        kind = replace(kind, weighting=weighting)
        if "trials" in sized or (positive and (y + kind.resolution * 1.001 < 1).all() and not sized):
            yield from [replace(kind, link="logit")] * (transform in (None, "logit"))
        if "trials" in sized:
            yield from [replace(kind, link="arcsine")] * (transform is None)
            continue
        for power in _COSTS:
            if (positive or power == 1) and (transform is None or _POWERS.get(transform) == power):
                yield replace(kind, power=power)


def choose_response(column: Series, design: NDArray[Any], transform: str | None) -> Response:
    """`design` has the regressors at each of the column's points."""
    values = column.y[~np.isnan(column.y)]
    if (
        np.isin(values, (0, 1)).all()
        and (column.data.get("trials", np.ones(1)) == 1).all()
        and "exposure" not in column.data
    ):
        return BOOLEAN
    kind = _kind(column)
    seen = observed(column._replace(index=np.arange(len(column.y))), kind)
    design, options = design[seen.index], list(_links(seen, kind, transform))
    if not options:
        raise ValueError(
            f"transform={transform!r} doesn't suit y, which runs from {values.min():g} to {values.max():g}."
        )
    response = options[0]
    if len(options) > 1 and len(seen.y) > 3 and np.ptp(seen.y):
        windows = np.arange(len(seen.y)) // 256 % -(-len(seen.y) // _LONGEST) == 0
        response = max(options, key=lambda each: _merit(seen.part(windows), each, design[windows]))
    if response.zeros and not response.scale_name and (values == 0).sum() < 3:
        response = replace(response, zeros=False)  # on the data's own scale a lone zero is just a value
    return _scaled(response, seen, design)


def _scaled(response: Response, seen: Series, design: NDArray[Any]) -> Response:
    z = transformed(seen, response)
    rest = z - design @ regress(z, design)
    spread = scales.spread(running_median(z, 3) if np.ptp(running_median(z, 3)) else z)
    noise = max(rough_noise(rest), 1e-5 * spread)
    if (
        not response.scale_name
        and "exposure" not in seen.data
        and response.resolution < noise / 4
        and seen.y.all()
    ):
        response = replace(
            response, resolution=0.0, floored=False
        )  # it adds under 1% to the noise's variance
    return replace(response, centre=float(np.median(z)), noise=noise, spread=max(spread, 8 * noise))


def standardised(covariates: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each covariate's origin and unit. An indicator keeps its own origin, where it has no effect."""
    low, high = covariates.min(axis=0), covariates.max(axis=0)
    indicator = ((covariates == low) | (covariates == high)).all(axis=0)
    units = np.where(indicator, high - low, covariates.std(axis=0))
    return np.where(indicator, low, covariates.mean(axis=0)), np.where(units > 0, units, 1.0)


def _design(series: Series, found: list[cycles.Cycle]) -> NDArray[Any]:
    covariates = series.data.get("covariates", np.zeros((len(series.x), 0)))
    origins, units = standardised(covariates)
    waves = [cycles.harmonics(series.x - series.x[0], each) for each in cycles.frequencies(found)]
    return np.hstack([(covariates - origins) / units, *waves])


def _find_cycles(
    series: Series, responses: dict[int, Response], periods: tuple[float, ...] | None, dated: bool
) -> list[cycles.Cycle]:
    found: list[cycles.Cycle] = []
    columns, design = series._replace(index=np.arange(len(series.x))).columns(), _design(series, [])
    for j, response in responses.items():
        seen = observed(columns[j], response)
        z = transformed(seen, response)
        found = cycles.find(
            seen.x,
            z - design[seen.index] @ regress(z, design[seen.index]),
            dated,
            found,
            periods,
            len(responses),
        )
        if response.zeros:
            seen = observed(columns[j], BOOLEAN)
            found = cycles.find(seen.x, 1.0 * (seen.y == 0), dated, found, periods, len(responses))
    return found


def _count_factors(series: Series, responses: tuple[Response, ...], design: NDArray[Any]) -> int:
    """The eigenvalues of the differences' correlations that chance can't explain. A correlation that changes
    may average to nothing, so parts of the series are tried too."""
    moves = np.zeros(series.y.shape)
    for j, column in enumerate(series._replace(index=np.arange(len(moves))).columns()):
        seen = observed(column, responses[j])
        z = transformed(seen, responses[j])
        own = np.diff(z - design[seen.index] @ regress(z, design[seen.index])).clip(-5, 5)
        moves[seen.index[1:], j] = own - np.median(own)

    def count(part: NDArray[Any]) -> int:
        (n, d), unit = part.shape, part / (np.sqrt(np.sum(part**2, axis=0)) + 1e-100)
        return int(np.sum(np.linalg.svd(unit, compute_uv=False) > 1 + (math.sqrt(d) + 0.7) / math.sqrt(n)))

    # Every other difference, since neighbouring ones are correlated.
    parts = [part for pieces in (1, 2, 4) for part in np.array_split(moves[1::2], pieces) if len(part)]
    return min(max(map(count, parts)), _MOST_FACTORS, moves.shape[1] - 1)


def settle(
    family: Structural, series: Series, periods: tuple[float, ...] | None, dated: bool
) -> tuple[Structural, tuple[float, ...]]:
    """`family` with nothing left out, and the periods, which are found if they are None."""
    columns = series.columns()
    if family.responses is not None and len(family.responses) != len(columns):
        raise ValueError(f"responses has {len(family.responses)} entries, but y has {len(columns)} columns.")

    def responses(found: list[cycles.Cycle], chosen: Any) -> dict[int, Response]:
        if family.responses is not None:
            return {j: family.responses[j] for j in chosen}
        design = _design(series, found)
        return {j: choose_response(columns[j], design, family.transform) for j in chosen}

    if family.harmonics is not None:
        found = [cycles.Cycle(*each) for each in zip(periods or (), family.harmonics, strict=True)]
    else:
        # The link and the cycles each show best given the other.
        searched = np.unique(np.linspace(0, len(columns) - 1, _SEARCHED_COLUMNS).astype(int))
        found = _find_cycles(series, responses([], searched), periods, dated)
        found = found and _find_cycles(series, responses(found, searched), periods, dated)
    settled = tuple(responses(found, range(len(columns))).values())
    factors = family.factors
    if factors is None:
        factors = _count_factors(series, settled, _design(series, found)) if len(columns) > 1 else 0
    family = replace(
        family, responses=settled, factors=factors, harmonics=tuple(each.harmonics for each in found)
    )
    return family, tuple(each.period for each in found)
