"""Series that wander: prices, populations, growth curves.

No family describes these. The best of them spends its changes on bends and on shifts in volatility, and
takes everything else for near-permanent noise. What a reader wants is the few turns and breaks that shape the
curve, so the fit is of straight lines under noise as large as the wandering.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxrj.changepoints.choice.search import Assessment
from jaxrj.changepoints.families import Columns, Family, Linear
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.families.criticism import correlations, faults
from jaxrj.changepoints.families.robust_pilot import Pilot
from jaxrj.changepoints.families.scales import spread

_PERSISTENT = 0.8  # the AR(1) coefficient from which noise is hard to tell from signal
_SMOOTH = 0.3  # the correlation of successive moves, which is at most 0 under AR(1) noise
_MANY = 10
_POINTS = 400  # the whole series, however long, counts as this many with noise of its own variance
_STEEP = 4.0  # a typical slope crosses the levels' spread this many times in the series

REMARK = (
    "The series wanders in a way that no family describes, so this is a Linear outline of it, with only the "
    "turns and breaks that are large beside its whole range. Its probabilities are a rough guide. For every "
    "change in the best-fitting family, pass family=families.{}."
)


def _persistent(found: Assessment) -> list[bool]:
    """For each column, whether its noise is."""
    family = found.family.at(found.free)
    each = family.each if isinstance(family, Columns) else (family,)
    return [(getattr(one, "correlation", None) or 0.0) > _PERSISTENT for one in each]


def _mostly_jumps(y: np.ndarray, changes: np.ndarray) -> bool:
    """Whether most changes are too abrupt to be steps of the noise, and so real however persistent it is."""
    moves = np.abs(np.diff(y))
    around = sliding_window_view(np.pad(moves, 8, mode="reflect"), 17)[changes - 1]
    return bool(np.mean(moves[changes - 1] > 5 * np.median(around, axis=1)) > 0.5)


def wanders(leader: Assessment, rivals: list[Assessment]) -> bool:
    """`rivals` are the families that the comparison couldn't rule out."""
    suspects = [leader]
    if leader.family.name == "Linear":  # its bends may be the doing of a random walk
        suspects += [rival for rival in rivals if len(rival.changes) < len(leader.changes)]
    persistent = np.any([_persistent(suspect) for suspect in suspects], axis=0)
    for j in np.flatnonzero(persistent):
        y = leader.series.columns()[j].y
        if len(leader.changes):
            if not _mostly_jumps(y, leader.changes):
                return True
            continue
        unexplained = faults(leader.residuals().reshape(len(y), -1)[:, j], leader.edges)
        if unexplained or correlations(np.diff(y))[:1].sum() > _SMOOTH:
            return True
    return False


def beside_clear_steps(leader: Assessment, series: Series, heights: np.ndarray) -> bool:
    """Whether a spiky series drifts a little between much larger steps. Only `Robust` can ignore that: the
    other families gain evidence by following it with many small changes."""
    busy = min(int(np.count_nonzero(heights)), len(leader.changes)) >= _MANY
    return busy and series.y.ndim == 1 and Pilot.of(series.y).drift() > 0


def outline(series: Series) -> Family:
    def lines(y: np.ndarray) -> Linear:
        width = spread(y)
        noise = width * (float(np.std((y - y[0]) / width)) or 1.0) * math.sqrt(len(y) / _POINTS)
        return Linear(noise=noise, slope_sd=_STEEP * width / (np.ptp(series.x) or 1.0), resolution=0)

    each = [lines(column.y) for column in series.columns()]
    return Columns(each) if series.y.ndim == 2 else each[0]
