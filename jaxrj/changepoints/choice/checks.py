"""How far a series departs from independent noise around a level that steps.

These are meant to err towards doubt: a series that fails only goes to a slower and more general model.
"""

import functools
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
_INNOVATIONS, _FLOOR = (0.0625, 0.25), 0.05  # of autoregressions with a correlation of 0.8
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
    gains = 0.5 * products**2 / np.maximum(own, 0.1)
    return float(gains.max() + np.log(np.exp(gains - gains.max()).sum())) - 1.5 * math.log(1 + n)


def _log_determinant(ratios: NDArray[Any], n: int) -> NDArray[Any]:
    """Σ log(1 + ratio / λ) over the eigenvalues λ = 4 sin²(πj / 2n), for j from 1 to n - 1."""
    angle = 2 * np.arcsinh(np.sqrt(ratios) / 2)
    return (n - 1) * angle + np.log(np.expm1(-2 * n * angle) / np.expm1(-2 * angle) / n)


class _Wander:
    """Log Bayes factors of a random walk, an autoregression, a slope or a bend in `values`, under unit noise
    and beside some changes. In each segment the cosine transform makes both the walk and the noise
    independent from one frequency to the next."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.values = values
        # The background's variance over the noise's, at an eigenvalue λ, is size / (floor + λ).
        self.sizes = np.append(np.geomspace(4 / len(values) ** 2, 0.25, 8), _INNOVATIONS)
        self.floors = np.append(np.zeros(8), np.full(len(_INNOVATIONS), _FLOOR))
        self.segment = functools.cache(self._segment)

    def _centred(self, start: int, end: int) -> tuple[NDArray[Any], NDArray[Any]]:
        part = self.values[start:end]
        return part - part.mean(), np.arange(end - start) - (end - start - 1) / 2

    def _segment(self, start: int, end: int) -> NDArray[Any]:
        """Its sum of squares, its two sums for a slope, and its log factor for each walk."""
        (part, t), n, totals = self._centred(start, end), end - start, self.sizes + self.floors
        eigenvalues = 4 * np.sin(np.arange(1, n) * (np.pi / 2 / n)) ** 2
        explained = self.sizes * (1 / (totals[:, None] + eigenvalues) @ fft.dct(part, norm="ortho")[1:] ** 2)
        determinants = _log_determinant(np.append(totals, _FLOOR), n)
        walks = explained - determinants[:-1] + determinants[-1] * (self.floors > 0)
        return np.append([part @ part, part @ t, t @ t], walks / 2)

    def beside(self, edges: NDArray[Any]) -> tuple[float, float]:
        """The log Bayes factor, and the sum of squares that the changes leave."""
        squares, product, spread, *walks = np.sum(
            [*map(self.segment, edges[:-1].tolist(), edges[1:].tolist())], axis=0
        )
        n, (part, t) = len(self.values), self._centred(*edges[np.diff(edges).argmax() :][:2])
        each = [
            np.logaddexp.reduce(walks) - math.log(len(walks)),
            0.5 * (product**2 / spread - math.log(n)),
            0.5 * ((part @ t) ** 2 / (t @ t) - math.log(n)) + _log_bend_factor(part, t),
        ]
        return float(np.logaddexp.reduce(each) - math.log(3)), squares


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
    wander, order, prior = _Wander(y / sd), np.argsort(np.abs(jumps)), log_prior(edges[None])[0]
    worst = wander.beside(edges)[0] - _MARGIN
    for count in (
        np.unique(len(jumps) + 1 - np.geomspace(1, len(jumps), 8).round().astype(int)) if len(jumps) else ()
    ):
        factor, squares = wander.beside(kept := np.delete(edges, order[:count] + 1))
        steps = 0.5 * (squares - n) - costs[order[:count]].sum() + prior - log_prior(kept[None])[0]
        # The margin is for doubt about the whole answer, so doubt about part of it gets that part.
        worst = max(worst, factor - steps + _MARGIN * count / len(jumps))
    # Least values are still skewed, so this normal approximation gives their steps too little credit.
    return worst > slack + _MARGIN * isinstance(found.family, Exponential)
