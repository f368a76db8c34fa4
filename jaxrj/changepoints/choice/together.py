"""Default settings for several columns."""

import math

import numpy as np

from jaxrj.changepoints.choice import screen
from jaxrj.changepoints.choice.search import Search
from jaxrj.changepoints.families import Columns, Family
from jaxrj.changepoints.families.base import Series
from jaxrj.priors.settings import replace

_MOST_LEARNT = 6  # the sampler proposes all shared parameters at once, which fails for many more


def for_each_column(family: Family, series: Series) -> Family:
    return (
        family if series.y.ndim == 1 or isinstance(family, Columns) else Columns([family] * series.y.shape[1])
    )


def settle(family: Family, series: Series) -> tuple[Family, list[str]]:
    """`family` with its defaults for `series`, and remarks on anything that had to be estimated first."""
    if series.y.ndim == 1 or isinstance(family, Columns):
        return family.with_defaults(series), []
    settled, remarks = for_each_column(family, series).with_defaults(series), []
    part = screen.excerpt(series, np.zeros(len(series.y)))[0]
    found = Search(settled, part).run()
    if len(settled.learnt()) > _MOST_LEARNT:
        estimates = settled.values(found.free).items()
        left_out = {name: float(v) for name, v in estimates if vars(family)[name.rpartition("_")[0]] is None}
        settled = settled.fixed(left_out)
        remarks += ["With so many columns, each one's shared parameters are fixed at estimates."] * bool(
            left_out
        )
    if (scores := found.residuals()) is not None:
        # Noise that the columns share would count once for each. The largest eigenvalue of their correlations
        # bounds the over-counting, and chance alone gives at most about (1 + √(d / n))².
        scores = scores / np.sqrt((scores**2).sum(axis=0)).clip(1e-300)
        largest, (n, d) = np.linalg.norm(scores, 2) ** 2, scores.shape
        if largest > (1 + math.sqrt(d / n) + 1 / math.sqrt(n)) ** 2:
            settled = replace(settled, overlap=float(largest))
            remarks.append(
                f"The columns' noise is correlated, so their evidence is divided by {largest:.2f}."
            )
    return settled, remarks
