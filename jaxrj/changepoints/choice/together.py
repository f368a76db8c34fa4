"""Default settings for several columns."""

import numpy as np

from jaxrj.changepoints.choice import screen
from jaxrj.changepoints.families import Columns, Family, Linear
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.families.normal_noise import NormalNoise
from jaxrj.changepoints.families.scales import spread
from jaxrj.changepoints.search import Task, search
from jaxrj.priors import LogUniform, Normal
from jaxrj.priors.settings import replace

_MOST_LEARNT = 6  # the sampler proposes all shared parameters at once, which fails for many more


def for_each_column(family: Family, series: Series) -> Family:
    return (
        family if series.y.ndim == 1 or isinstance(family, Columns) else Columns([family] * series.y.shape[1])
    )


def _indifferent(family: Family, constant: Series) -> Family:
    """With levels known in advance, so that a constant column doesn't argue against the others' changes."""
    if not isinstance(family, NormalNoise):
        return family
    tiny = 1e-12 * spread(constant.y)
    family = family.filled(level=Normal(constant.y[0], tiny))
    slope = tiny / (np.ptp(constant.x) or 1.0)
    return family.filled(slope_sd=LogUniform(slope, 2 * slope)) if isinstance(family, Linear) else family


def settle(family: Family, series: Series) -> tuple[Family, list[str]]:
    """`family` with its defaults for `series`, and remarks on anything that had to be estimated first."""
    if series.y.ndim == 1 or isinstance(family, Columns):
        return family.with_defaults(series), []
    each = [family if np.ptp(column.y) else _indifferent(family, column) for column in series.columns()]
    settled, remarks = replace(Columns([family] * 2), each=tuple(each)).with_defaults(series), []
    if len(settled.learnt()) > _MOST_LEARNT:
        estimates = settled.values(search([Task(settled, screen.excerpt(series))])[0].free).items()
        left_out = {name: float(v) for name, v in estimates if vars(family)[name.rpartition("_")[0]] is None}
        settled = settled.fixed(left_out)
        remarks += ["With so many columns, each one's shared parameters are fixed at estimates."] * bool(
            left_out
        )
    return settled, remarks
