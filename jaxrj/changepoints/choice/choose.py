"""The conjugate family with the most evidence, and whether it passes every check."""

import math
from collections.abc import Sequence

import numpy as np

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


def _best(candidates: Sequence[list[Family]], each: Sequence[Series]) -> list[tuple[Family, Assessment]]:
    """For each series. Each of its candidates searches from the changes that the best so far found."""
    unrounded = list(map(screen.unrounded, each))
    best: dict[int, tuple[float, Family, Assessment]] = {}
    for turn in range(max(map(len, candidates), default=0)):
        tasks, offsets = {}, {}
        for index in (index for index, own in enumerate(candidates) if turn < len(own)):
            family = candidates[index][turn]
            series, offsets[index] = (
                (each[index], 0.0) if isinstance(family, Poisson | Binomial) else unrounded[index]
            )
            rival = (best[index][2].edges, best[index][0] - offsets[index]) if turn else ()
            tasks[index] = Task(for_each_column(family, series), series, *rival)
        for index, found in zip(tasks, search([*tasks.values()]), strict=True):
            if not turn or found.log_evidence + offsets[index] > best[index][0]:
                best[index] = found.log_evidence + offsets[index], candidates[index][turn], found
    return [best[index][1:] for index in range(len(each))]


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


def plain_families(each: Sequence[Series], dated: Sequence[bool], seeks_cycles: bool) -> list[Family | None]:
    """For each series of one column: the family that describes it, if any of the conjugate candidates
    does."""
    families: list[Family | None] = [
        Gaussian(resolution=0) if _noiseless(series) else None for series in each
    ]
    noisy = [index for index, family in enumerate(families) if family is None]
    best = _best(
        [_candidates(each[index]) for index in noisy], [screen.excerpt(each[index]) for index in noisy]
    )
    for index, (family, found) in zip(noisy, best, strict=True):
        families[index] = family if _passes(found, each[index], dated[index], seeks_cycles) else None
    return families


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
