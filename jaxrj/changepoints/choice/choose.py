"""From a series to a family, the points to fit it to, and the reasons."""

from typing import NamedTuple

import numpy as np

from jaxrj.changepoints.choice import drift, screen
from jaxrj.changepoints.choice.contest import Contest, Entry, with_any_trend
from jaxrj.changepoints.choice.together import for_each_column
from jaxrj.changepoints.families import (
    Binomial,
    Family,
    Gaussian,
    Poisson,
    Robust,
)
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.families.normal_noise import NormalNoise

DATA_NAMES = ("exposure", "trials")
_PLAUSIBLE = 6.0  # a family this near the leader in log odds isn't ruled out


class Choice(NamedTuple):
    family: Family  # with its defaults still to settle
    series: Series  # less any spikes that were set aside
    remarks: list[str]


def _binomial(series: Series) -> Choice:
    inflation, error = max(Binomial().overdispersion(column) for column in series.columns())
    if "trials" in series.data and inflation > 1 + 2 * error:
        family = Binomial(inflation=inflation)
        return Choice(family, series, [f"Chose {family.describe()}: y varies more than its trials allow."])
    reason = "data has trials" if series.data else "y holds only 0 and 1"
    return Choice(Binomial(), series, [f"Chose Binomial, as {reason}."])


def _set_aside(winner: Entry, series: Series, heights: np.ndarray) -> np.ndarray:
    """The points that the winner would take for two changes in a row."""
    if isinstance(winner.family, Robust):
        return np.zeros(len(heights), bool)
    found = winner.found
    single, double = (np.isin(series.index, screen.slivers(found.series, found.edges, m)) for m in (1, 2))
    aside = single | (double & (heights != 0))
    if isinstance(winner.family, NormalNoise):
        return aside | (heights != 0)
    # The search saw only an excerpt of a long series. Spikes at least as tall elsewhere would fare the same.
    for signed in (heights, -heights):
        aside |= signed >= signed[aside & (signed > 0)].min(initial=np.inf)
    return aside


def implied(series: Series) -> Family | None:
    """The kind of family that the arrays in `data` call for."""
    if len(series.data) > 1:
        raise ValueError("data has both 'exposure' and 'trials', which no family takes. Pass one.")
    return Poisson() if "exposure" in series.data else Binomial() if series.data else None


def choose(series: Series) -> Choice:
    if family := implied(series):
        for_each_column(family, series).with_defaults(series)
    elif not np.ptp(series.y, axis=0).any():
        return Choice(Gaussian(), series, ["Chose Gaussian, as y is constant."])
    if "exposure" not in series.data and (family or ((series.y == 0) | (series.y == 1)).all()):
        return _binomial(series)

    heights = np.zeros(len(series.y)) if series.data else screen.spike_heights(series)
    part, tall = screen.excerpt(series, heights)
    contest = Contest(screen.varying(part), tall)
    contest.enter_all()
    contest.rematch()
    leader, reason = contest.verdict()
    # The comparison is of Robust without its allowance for drift, which blunts its evidence on purpose.
    family, remarks = Robust() if isinstance(leader.family, Robust) else leader.family, [reason]
    if drift.beside_clear_steps(leader.found, part, tall):
        drifting = "Chose Robust, as the series has spikes and a level that drifts between clear steps."
        return Choice(Robust(), series, remarks if isinstance(family, Robust) else [drifting])
    if (aside := _set_aside(leader, series, heights)).any():
        series, spikes = series.part(~aside), series.index[aside]
        listed = ", ".join(map(str, spikes[:5])) + ", …" * (len(spikes) > 5)
        remarks.append(f"Set aside as spikes, not changes: {len(spikes):,} of the points (index {listed}).")
    rivals = [entry.found for entry in contest.near(_PLAUSIBLE)]
    if drift.wanders(leader.found, rivals):
        call = family.describe() + "()" * (family.describe() == family.name)
        family, remarks[0] = drift.outline(series), drift.REMARK.format(call)
    elif (sloping := with_any_trend(family, series)) is not family:
        family, remarks[0] = sloping, f"Chose {sloping.describe()}, as the series has a slow trend."
    return Choice(family, series, remarks)
