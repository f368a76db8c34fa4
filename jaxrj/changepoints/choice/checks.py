"""How far a series departs from independent noise around a level that steps.

These are meant to err towards doubt: a series that fails only goes to a slower and more general model.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from jaxrj.changepoints.choice.search import Assessment
from jaxrj.changepoints.families import Poisson
from jaxrj.changepoints.families.base import segment_means
from jaxrj.changepoints.families.criticism import correlations

LIMIT = math.log(300)  # of -log p, for each of several tests
_JUMP = 2.5  # the size of a small step that the general model expects, in standard deviations of the noise


def _normal(z: Any) -> float:
    return -float(special.log_ndtr(-abs(z))) - math.log(2)


def _bridge(values: NDArray[Any]) -> float:
    """Of a shift in the mean anywhere along `values`, by their cumulative sum."""
    sums = np.cumsum(values - values.mean()) / (values.std() * math.sqrt(len(values)) or 1.0)
    return 2 * float(np.max(sums**2)) - math.log(2)


def surprise(found: Assessment, points: int) -> float:
    """The largest -log p of tests of the residuals, which are an excerpt of so many `points`."""
    scores, lengths = found.residuals(), np.diff(found.edges)
    if len(lengths) > 1 and lengths.min() <= 2:  # an outlier, as likely as not
        return math.inf
    if (n := len(scores)) < 8:
        return 0.0
    unit, lagged = scores / (scores.std() or 1.0), correlations(scores)[:10]
    ranked = special.ndtr(np.sort(scores)) - (np.arange(n) + 0.5) / n
    squares = unit * unit
    own = np.add.reduceat(squares, found.edges[:-1]) / lengths
    return max(
        2 * n * float(np.max(ranked**2)) - math.log(2),
        _normal(np.mean(unit * (squares - 3)) * math.sqrt(n / 6)),
        _normal(np.abs(scores).max()) - math.log(points),
        _normal(max(lagged[0] + len(lengths) / n, 0.0) * math.sqrt(n)) + math.log(2),
        -math.log(special.chdtrc(len(lagged), n * lagged @ lagged) + 1e-300),
        -math.log(special.chdtrc(len(own), max(-lengths @ np.log(own + 1e-12), 0.0) / 2) + 1e-300),
        _bridge(np.abs(scores)),
        wander(found),
    )


def _log_wander_factor(values: NDArray[Any]) -> float:
    """The log Bayes factor of a random walk, a line or a line with one bend, under unit noise. The cosine
    transform makes both the walk and the noise independent from one frequency to the next."""
    n, t = len(values), np.arange(len(values)) - (len(values) - 1) / 2
    squares = fft.dct(values, norm="ortho")[1:] ** 2
    ratios = np.geomspace(4 / n**2, 0.25, 8)[:, None] / (4 * np.sin(np.pi * np.arange(1, n) / (2 * n)) ** 2)
    walks = 0.5 * (ratios / (1 + ratios) @ squares - np.log1p(ratios).sum(axis=1))
    line = 0.5 * (values @ t) ** 2 / (t @ t) - 0.5 * math.log(1 + n)
    # For a ramp over the last m points: its product with what the line leaves, and its own such sum of squares.
    m, left = np.arange(1.0, n - 1), values - values.mean() - t * (values @ t) / (t @ t)
    products, total, own = np.cumsum(np.cumsum(left[::-1]))[:-2], m * (m + 1) / 2, m * (m + 1) * (2 * m + 1) / 6
    own = own - total**2 / n - (own + total * (t[-1] - m)) ** 2 / (t @ t)
    bends = line + 0.5 * products**2 / np.maximum(own, 0.1) - 0.5 * math.log(1 + n)
    each = [special.logsumexp(walks) - math.log(len(walks)), line, special.logsumexp(bends) - math.log(n)]
    return float(special.logsumexp(each) - math.log(3))


def wander(found: Assessment) -> float:
    """How well slow movement does in place of the weakest changes, or beside them all. It is on the scale of
    `surprise`, and passes the limit unless the changes are the clearly better account."""
    series, edges = found.series, found.edges
    y = series.y / np.maximum(series.data.get("exposure", series.data.get("trials", 1.0)), 1e-100)
    y = np.sqrt(y + 3 / 8 / np.mean(series.data.get("exposure", 1.0))) if isinstance(found.family, Poisson) else y - y[0]
    left = y - segment_means(y, edges)
    sd, n, lengths = left.std(), len(y), np.diff(edges)
    if not sd:
        return 0.0
    jumps = np.diff(np.add.reduceat(y, edges[:-1]) / lengths) / sd
    information = 1 / (1 / lengths[1:] + 1 / lengths[:-1])
    places = np.minimum(1 + 8 / (jumps**2 + 1e-9), information)
    costs = np.log(n / max(len(jumps), 1) / places) + 0.5 * np.log1p(_JUMP**2 * information)
    order, worst = np.argsort(np.abs(jumps)), _log_wander_factor(left / sd) + LIMIT - 2
    for count in np.unique(np.geomspace(1, len(jumps), 5).round().astype(int)) if len(jumps) else ():
        rest = (y - segment_means(y, np.delete(edges, order[:count] + 1))) / sd
        steps = 0.5 * (rest @ rest - n) - costs[order[:count]].sum()
        worst = max(worst, _log_wander_factor(rest) - steps + LIMIT + 1)
    return worst
