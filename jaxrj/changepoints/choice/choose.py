"""The conjugate family with the most evidence, and whether it passes every check."""

import math

import numpy as np

from jaxrj.changepoints import cycles
from jaxrj.changepoints.choice import checks, screen
from jaxrj.changepoints.choice.search import Assessment, Search
from jaxrj.changepoints.choice.together import for_each_column
from jaxrj.changepoints.families import Binomial, Exponential, Family, Gaussian, Linear, Poisson, Robust
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.families.criticism import faults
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


def _best(families: list[Family], series: Series) -> tuple[Family, Assessment]:
    """Each family searches from the changes that the best so far found."""
    measurements, log_volume = screen.unrounded(series)
    best: tuple[float, Family, Assessment] | None = None
    for family in families:
        own, offset = (series, 0.0) if isinstance(family, Poisson | Binomial) else (measurements, log_volume)
        search = Search(for_each_column(family, own), own)
        found = search.run(best[2].changes, best[0] - offset) if best else search.run()
        if best is None or found.log_evidence + offset > best[0]:
            best = found.log_evidence + offset, family, found
    assert best is not None
    return best[1:]


def _noiseless(series: Series) -> bool:
    """Whether y is a staircase, in which each value is held for at least three points."""
    edges = np.flatnonzero(np.diff(series.y, prepend=np.nan, append=np.nan))
    return not series.data and np.diff(edges).min() >= min(3, len(series.y))


def plain_family(series: Series, dated: bool, seeks_cycles: bool) -> Family | None:
    """For one column: the family that describes it, if any of the conjugate candidates does."""
    if _noiseless(series):
        return Gaussian(resolution=0)
    part = screen.excerpt(series)
    family, found = _best(_candidates(series), part)
    if checks.surprise(found, len(series.y)) > checks.LIMIT:
        return None
    if checks.wanders(found if part is series else _best([Gaussian()], screen.overview(series))[1]):
        return None
    return None if seeks_cycles and cycles.find(series.x, series.rates, dated) else family


def plain_columns(series: Series) -> bool:
    """Whether every column is independent normal noise around a level that steps."""
    columns = [column.part(~np.isnan(column.y)) for column in series.columns()]
    slack = 2 * math.log(len(columns))

    def plain(column: Series) -> bool:
        found = _best([Gaussian()], screen.excerpt(column))[1]
        return checks.surprise(found, len(column.y)) < checks.LIMIT + slack and not checks.wanders(
            found, slack
        )

    return not series.data and all(plain(column) for column in columns if np.ptp(column.y))


def closest_family(series: Series) -> Family:
    """The best conjugate family, however badly it fits. `Robust` fits its noise at no charge, so it can't be
    compared with the rest, and takes over only from one that leaves outliers or skew."""
    families = _candidates(series)
    if measured := isinstance(families[0], Gaussian):
        families += [Gaussian("both"), Gaussian(autocorrelated=True), Linear(autocorrelated=True)]
    family, found = _best(families, screen.varying(screen.excerpt(series)))
    columns = found.residuals().reshape(len(found.series.y), -1).T
    misshapen = any(faults(scores, found.edges).keys() & {"slivers", "tails", "skew"} for scores in columns)
    return Robust(drift=0.0) if measured and misshapen else family
