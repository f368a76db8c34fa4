"""How far a series departs from independent noise around a level that steps.

These are meant to err towards doubt: a series that fails only goes to a slower and more general model.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, special

from jaxrj.changepoints.families import Exponential, Poisson
from jaxrj.changepoints.families.base import segment_means
from jaxrj.changepoints.families.criticism import correlations
from jaxrj.changepoints.search import Assessment, log_prior

LIMIT = math.log(300)  # of -log p, for each of several tests
_INNOVATIONS = np.array([[0.05], [0.2]])
_MARGIN = 2.0  # in log odds, by which one account must beat another
_JUMP = 2.5  # the size of a small step that the general model expects, in standard deviations of the noise
_NEIGHBOURS = 4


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
        y, short = found.series.rates, np.repeat(lengths <= 2, lengths)
        away = (y - ndimage.median_filter(y, 5, mode="mirror"))[short] / (
            np.std(y - segment_means(y, found.edges)) + 1e-100
        )
        return max(LIMIT + 1, _normal(np.abs(away).max()) - math.log(points))
    if (n := len(scores)) < 8:
        return 0.0
    unit, lagged = scores / (scores.std() or 1.0), correlations(scores)[:10]
    # Fitting each segment's level makes its residuals negatively correlated.
    lagged += (1 - np.arange(1, len(lagged) + 1)[:, None] / lengths).clip(0).sum(axis=1) / (n - len(lengths))
    ranked = special.ndtr(np.sort(scores)) - (np.arange(n) + 0.5) / n
    squares = unit * unit
    own = np.add.reduceat(squares, found.edges[:-1]) / lengths
    return max(
        2 * n * float(np.max(ranked**2)) - math.log(2),
        _normal(np.mean(unit * (squares - 3)) * math.sqrt(n / 6)),
        _normal((np.abs(unit).mean() - math.sqrt(2 / math.pi)) * math.sqrt(n / (1 - 3 / math.pi))),  # Geary's
        _normal(np.abs(scores).max()) - math.log(points),
        _normal(max(lagged[0], 0.0) * math.sqrt(n)) + math.log(2),
        -math.log(special.chdtrc(len(lagged), n * lagged @ lagged) + 1e-300),
        -math.log(special.chdtrc(len(own), max(-lengths @ np.log(own + 1e-12), 0.0) / 2) + 1e-300),
        _bridge(np.abs(scores)),
        -math.log(
            special.bdtr(np.count_nonzero(scores < special.ndtri(0.1)), n, 0.1) + 1e-300
        ),  # a blurred floor
    )


def _log_bend_factor(values: NDArray[Any], t: NDArray[Any]) -> float:
    """Of one bend anywhere, against a straight line. `values` and `t` are centred."""
    n, m = len(t), np.arange(1.0, len(t) - 1)
    # For a ramp over the last m points: its product with what the line leaves, and its own such sum of
    # squares.
    products = np.cumsum(np.cumsum((values - t * (values @ t) / (t @ t))[::-1]))[:-2]
    total, own = m * (m + 1) / 2, m * (m + 1) * (2 * m + 1) / 6
    own = own - total**2 / n - (own + total * (t[-1] - m)) ** 2 / (t @ t)
    return float(np.logaddexp.reduce(0.5 * products**2 / np.maximum(own, 0.1))) - 1.5 * math.log(1 + n)


def _log_wander_factor(values: NDArray[Any], edges: NDArray[Any]) -> float:
    """The log Bayes factor of a random walk, an autoregression, a slope or a bend, under unit noise and
    beside the changes at `edges`. `values` are centred in each segment, where the cosine transform makes both
    the walk and the noise independent from one frequency to the next."""
    n, parts = len(values), np.split(values, edges[1:-1])
    t = np.arange(n) - segment_means(np.arange(n), edges)
    squares = np.concatenate([fft.dct(part, norm="ortho")[1:] for part in parts]) ** 2
    angles = np.concatenate([np.arange(1, len(part)) / len(part) for part in parts]) * np.pi / 2
    walk = 4 * np.sin(angles) ** 2  # and for autoregressions, the like with a floor
    ratios = np.vstack([np.geomspace(4 / n**2, 0.25, 8)[:, None] / walk, _INNOVATIONS / (0.04 + 0.8 * walk)])
    walks = 0.5 * (ratios / (1 + ratios) @ squares - np.log1p(ratios).sum(axis=1))
    each = [
        np.logaddexp.reduce(walks) - math.log(len(walks)),
        0.5 * ((values @ t) ** 2 / (t @ t) - math.log(n)),
    ]
    longest = slice(*edges[np.diff(edges).argmax() :][:2])
    part, t = values[longest], t[longest]
    each.append(0.5 * ((part @ t) ** 2 / (t @ t) - math.log(n)) + _log_bend_factor(part, t))
    return float(np.logaddexp.reduce(each) - math.log(3))


def _levels(found: Assessment) -> tuple[NDArray[Any], NDArray[Any]]:
    """Values that show the level under noise of one size, and the segments' edges among them. A hard floor
    shows in the least of a few neighbours, far better than in their mean."""
    series, edges = found.series, found.edges
    y = series.rates
    if isinstance(found.family, Poisson):
        return np.sqrt(y + 3 / 8 / np.mean(series.data.get("exposure", 1.0))), edges
    if not isinstance(found.family, Exponential):
        return y - y[0], edges
    counts = np.maximum(np.diff(edges) // _NEIGHBOURS, 1)
    blocks = np.append(0, counts.cumsum())
    return np.minimum.reduceat(y - y[0], np.interp(np.arange(blocks[-1]), blocks, edges).astype(int)), blocks


def wanders(found: Assessment, slack: float = 0.0) -> bool:
    """Whether slow movement is probable beside the changes, or can't be ruled out in place of the weakest."""
    y, edges = _levels(found)
    left = y - segment_means(y, edges)
    sd, n, lengths = left.std(), len(y), np.diff(edges)
    if not sd or lengths.max() < 3:
        return False
    jumps = np.diff(np.add.reduceat(y, edges[:-1]) / lengths) / sd
    information = 1 / (1 / lengths[1:] + 1 / lengths[:-1])
    places = np.minimum(1 + 8 / (jumps**2 + 1e-9), information)
    # A jump is judged by the size of the others, so a small one counts for less alone, or beside large ones.
    variances = (jumps @ jumps - jumps**2 + _JUMP**2) / max(len(jumps), 1)
    costs = 0.5 * (np.log1p(variances * information) + jumps**2 / variances) - np.log(places)
    order, worst = np.argsort(np.abs(jumps)), _log_wander_factor(left / sd, edges) - _MARGIN
    for count in (
        np.unique(len(jumps) + 1 - np.geomspace(1, len(jumps), 8).round().astype(int)) if len(jumps) else ()
    ):
        rest = (y - segment_means(y, kept := np.delete(edges, order[:count] + 1))) / sd
        steps = 0.5 * (rest @ rest - n) - costs[order[:count]].sum()
        steps += log_prior(edges[None])[0] - log_prior(kept[None])[0]
        # The margin is for doubt about the whole answer, so doubt about part of it gets that part.
        worst = max(worst, _log_wander_factor(rest, kept) - steps + _MARGIN * count / len(jumps))
    # Least values are still skewed, so this normal approximation gives their steps too little credit.
    return worst > slack + _MARGIN * isinstance(found.family, Exponential)
