"""The conjugate family with the most evidence, and whether it passes every check."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import cycles
from jaxrj.changepoints.choice import checks, screen
from jaxrj.changepoints.choice.together import for_each_column
from jaxrj.changepoints.families import Binomial, Exponential, Family, Gaussian, Linear, Poisson, Robust
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.families.criticism import faults
from jaxrj.changepoints.search import Assessment, Task, search
from jaxrj.priors import Beta, Gamma


def implied(series: Series) -> Family | None:
    """The kind of family that the arrays in `data` call for."""
    if {"exposure", "trials"} <= series.data.keys():
        raise ValueError("data has both 'exposure' and 'trials', which no family takes. Pass one.")
    return Poisson() if "exposure" in series.data else Binomial() if "trials" in series.data else None


def _candidates(series: Series) -> list[Family]:
    """Independent noise around a level that steps. A prior on levels that was centred on a rare event's own
    rate would let any number of changes through for nothing, so these are wider."""
    y, sized = series.y, implied(series)
    if isinstance(sized, Binomial) or (not sized and ((y == 0) | (y == 1)).all()):
        return [Binomial(Beta(0.5, 0.5))]
    families: list[Family] = [] if sized else [Gaussian(), Exponential()]
    if ((y >= 0) & (y % 1 == 0)).all():
        rate = max(y.mean(), 1.0) / np.mean(series.data.get("exposure", 1.0))
        prior = Gamma(1 / 3, 1 / (3 * rate)) if y.ndim == 1 else None
        families += [Poisson(prior), Poisson(prior, overdispersed=True)]
    return families


def _in_the_running(candidates: list[Family], rough: Assessment) -> list[Family]:
    """Less any that the skewness around a rough segmentation rules out, by four standard errors and by over
    half the way to the other: normal noise has none, and exponential noise has 2."""
    if not isinstance(rough.family, Gaussian):
        return candidates
    scores = rough.residuals()
    skewness, error = (
        np.mean(scores**2 * scores) / (np.mean(scores**2) ** 1.5 or 1.0),
        4 / math.sqrt(len(scores)),
    )
    if skewness > max(1.25, error * math.sqrt(6)):
        return [family for family in candidates if not isinstance(family, Gaussian)]
    if skewness < min(0.5, 2 - error * math.sqrt(72)):
        return [family for family in candidates if not isinstance(family, Exponential)]
    return candidates


def _best(
    candidates: Sequence[list[Family]], each: Sequence[Series], narrow: bool = False
) -> list[tuple[Family, Assessment]]:
    """For each series. Each of its candidates searches from the changes that the best so far found. To
    `narrow` is to search only those that are in the running."""
    unrounded = list(map(screen.unrounded, each))

    def task(index: int, family: Family, edges: Any = None, rival: float = -np.inf) -> tuple[Task, float]:
        """With what makes its evidence comparable with the others'."""
        series, offset = (each[index], 0.0) if isinstance(family, Poisson | Binomial) else unrounded[index]
        return Task(for_each_column(family, series), series, edges, rival - offset), offset

    rough = search([task(index, own[0])[0] for index, own in enumerate(candidates)], climb=False)
    candidates = list(map(_in_the_running, candidates, rough)) if narrow else candidates
    best = [(-np.inf, own[0], found) for own, found in zip(candidates, rough, strict=True)]
    for turn in range(max(map(len, candidates), default=0)):
        open_ = [index for index, own in enumerate(candidates) if turn < len(own)]
        tasks, offsets = zip(
            *(task(i, candidates[i][turn], best[i][2].edges, best[i][0]) for i in open_), strict=True
        )
        for index, offset, found in zip(open_, offsets, search(tasks), strict=True):
            if not turn or found.log_evidence + offset > best[index][0]:
                best[index] = found.log_evidence + offset, candidates[index][turn], found
    return [own[1:] for own in best]


def _noiseless(series: Series) -> bool:
    """Whether y is a staircase, in which each value is held for at least three points."""
    edges = np.flatnonzero(np.diff(series.y, prepend=np.nan, append=np.nan))
    return not series.data and np.diff(edges).min() >= min(3, len(series.y))


def _passes(found: Assessment, series: Series, dated: bool, seeks_cycles: bool) -> bool:
    if checks.surprise(found, len(series.y)) > checks.LIMIT:
        return False
    if len(found.series.y) < len(series.y):
        found = search([Task(Gaussian(), screen.unrounded(screen.overview(series))[0])])[0]
    return not checks.wanders(found) and not (seeks_cycles and cycles.find(series.x, series.rates, dated))


class Plain(NamedTuple):
    family: Family | None = None  # that describes a series, if any of the conjugate candidates does
    edges: NDArray[Any] | None = None  # of its best segmentation, if the whole series was searched


def plain_families(each: Sequence[Series], dated: Sequence[bool], seeks_cycles: bool) -> list[Plain]:
    """For series of one column."""
    chosen = [Plain(Gaussian(resolution=0) if _noiseless(series) else None) for series in each]
    noisy = [index for index, plain in enumerate(chosen) if plain.family is None]
    parts = [screen.excerpt(each[index]) for index in noisy]
    best = _best([_candidates(each[index]) for index in noisy], parts, narrow=True)
    for index, part, (family, found) in zip(noisy, parts, best, strict=True):
        if _passes(found, each[index], dated[index], seeks_cycles):
            chosen[index] = Plain(family, found.edges if part is each[index] else None)
    return chosen


def plain_columns(series: Series) -> bool:
    """Whether every column is independent normal noise around a level that steps."""
    if series.data:
        return False
    columns = [column.part(~np.isnan(column.y)) for column in series.columns()]
    slack, columns = 2 * math.log(len(columns)), [column for column in columns if np.ptp(column.y)]
    best = _best([[Gaussian()]] * len(columns), list(map(screen.excerpt, columns)))
    return all(
        checks.surprise(found, len(column.y)) < checks.LIMIT + slack and not checks.wanders(found, slack)
        for column, (_, found) in zip(columns, best, strict=True)
    )


def closest_family(series: Series) -> Family:
    """The best conjugate family, however badly it fits. `Robust` fits its noise at no charge, so it can't be
    compared with the rest, and takes over only from one that leaves outliers or skew."""
    families = _candidates(series)
    if measured := isinstance(families[0], Gaussian):
        families += [Gaussian("both"), Gaussian(autocorrelated=True), Linear(autocorrelated=True)]
    family, found = _best([families], [screen.varying(screen.excerpt(series))])[0]
    columns = found.residuals().reshape(len(found.series.y), -1).T
    misshapen = any(faults(scores, found.edges).keys() & {"slivers", "tails", "skew"} for scores in columns)
    return Robust(drift=0.0) if measured and misshapen else family
