"""A rough segmentation that outliers don't disturb, from which `Robust` takes its defaults."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.changepoints import segmentations
from jaxrj.changepoints.families.base import segment_means
from jaxrj.changepoints.families.robust_noise import LENGTHS, Noise
from jaxrj.changepoints.families.tables import resolution

CLIP = 2.0  # a segment's centre is its mean, with residuals clipped at this many standard deviations
LONG = 20  # the points that a segment needs for its centre to be trusted
_WINDOW = 11  # of the running median that stands in for outliers
_FITTED = 4096  # the most points that the noise is fitted to
_LAGS = 16
_ROUGH = 1.5  # noise within this factor of the usual is usual


def running_median(y: NDArray[Any], window: int) -> NDArray[Any]:
    from scipy import ndimage

    return ndimage.median_filter(y, min(window, (len(y) - 1) // 4 * 2 + 1), mode="mirror")


def _noise_variance(differences: NDArray[Any], least: float) -> float:
    """Half the mean square of the differences that aren't outliers or changes."""
    sizes = np.abs(differences) if len(differences) else np.zeros(1)
    usual = sizes[sizes <= 4.5 * max(float(np.median(sizes)), least)]
    return max(float(np.mean(usual**2)) / 2, least**2)


def _most_correlation(y: NDArray[Any]) -> float:
    """An upper bound from how often the series turns: noisy, but barely touched by frequent changes."""
    signs = np.sign(np.diff(y))
    estimate = 1 + 2 * math.sin(math.pi / 2 * float(signs[1:] @ signs[:-1]) / len(y))
    return min(max(estimate, 0.0) + 4 / math.sqrt(len(y)), 0.9)


def _merge(values: NDArray[Any], weights: NDArray[Any], bar: float) -> NDArray[Any]:
    """The edges left when neighbours are joined, the most alike first, until each edge explains `bar` of the
    weighted sum of squares."""
    sums, masses = (np.append(0.0, np.cumsum(terms)) for terms in (values * weights, weights))
    edges = np.arange(len(values) + 1)[None]

    def ranks(level: float, edges: NDArray[Any]) -> NDArray[Any]:
        mass = np.diff(masses[edges])
        gain = np.diff(np.diff(sums[edges]) / mass) ** 2 / (1 / mass[:, 1:] + 1 / mass[:, :-1])
        return np.floor(4 * np.log2(np.maximum(gain / level, 0.01)))

    for level in bar / 2.0 ** np.arange(6, -1, -1):
        edges = segmentations.merge(edges, functools.partial(ranks, level))
    return edges[0]


def _roughness(y: NDArray[Any], least: float) -> NDArray[Any]:
    """The size of the noise at each point, relative to the usual: 1, or a power of √2."""
    sizes = np.abs(np.diff(y, prepend=y[min(1, len(y) - 1)]))
    logs = np.log(sizes + max(float(np.median(sizes)) / 2, least))
    logs = np.minimum(logs, running_median(logs, _WINDOW) + 1.5)
    # Neighbouring differences share a point, which about doubles the variance of their sums.
    variance = max(_noise_variance(logs[2:] - logs[:-2], 0.0), 0.25)
    edges = _merge(logs, np.ones(len(y)), 6 * variance * math.log(len(y) + 1))
    local = [np.median(part) if len(part) >= LONG else np.nan for part in np.split(sizes, edges[1:-1])]
    size = np.repeat(np.maximum(local, 2 * least), np.diff(edges))
    if np.isnan(size).all():
        return np.ones(len(y))
    ratio = np.nan_to_num(np.log2(size / np.nanquantile(size, 0.5, method="lower")))
    return 2 ** np.where(np.abs(ratio) > math.log2(_ROUGH), np.round(2 * ratio) / 2, 0.0)


class Pilot(NamedTuple):
    y: NDArray[Any]  # less `origin`, in multiples of `unit`, as are the centres
    origin: float
    unit: float  # about the standard deviation of the usual noise
    least: float  # the smallest scale of noise that the data's rounding can show
    edges: NDArray[Any]
    centres: NDArray[Any]
    roughness: NDArray[Any]  # of each segment

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Pilot":
        origin = float(np.quantile(values, 0.5, method="lower"))
        usual = values.clip(*np.quantile(values, [0.05, 0.95], method="nearest"))  # a vast spike blurs ties
        step = resolution(usual) or resolution(values) or abs(origin) or 1.0
        y, least = np.clip((values - origin) / step, -1e100, 1e100), 0.4
        roughness = _roughness(y, least)
        near, far = (_noise_variance((y[lag:] - y[:-lag]) / roughness[lag:], least) for lag in (1, 2))
        correlation = min(max(far / near - 1, 0.0), _most_correlation(y)) * len(y) / (len(y) + 20)
        y, sd = y / math.sqrt(near), roughness / math.sqrt(1 - correlation)
        smooth = running_median(y, _WINDOW)
        cleaned = np.where(np.abs(y - smooth) > 3 * sd, smooth, y).clip(-1e11, 1e11)
        # A false edge would hide correlation from the fit of the noise, so the bar allows for more of it.
        most = min(correlation + 2 / math.sqrt(len(y) + 20), 0.9)
        edges = _merge(cleaned, sd**-2, 3 * math.log(len(y) + 1) * (1 + most) / (1 - most))
        edges = np.union1d(edges, _apart(np.flatnonzero(np.diff(roughness)) + 1, edges))
        centre = np.repeat([np.median(part) for part in np.split(y, edges[1:-1])], np.diff(edges))
        for _ in range(3):
            centre += segment_means(np.clip(y - centre, -CLIP * sd, CLIP * sd), edges)
        unit, middles = step * math.sqrt(near), (edges[:-1] + edges[1:]) // 2
        return cls(y, origin, unit, least / math.sqrt(near), edges, centre[middles], roughness[middles])

    def _residuals(self, lag: int = 0) -> NDArray[Any]:
        """For each point, how far the one `lag` before lies from its centre, relative to its roughness."""
        centre, roughness = (np.repeat(each, np.diff(self.edges)) for each in (self.centres, self.roughness))
        return (np.concatenate([centre[:lag], self.y[: len(self.y) - lag]]) - centre) / roughness

    def noise(self, given: dict[str, float]) -> Noise:
        """The most probable noise around the centres, with the `given` fields fixed. In the data's units."""
        from scipy import optimize

        # Rounding keeps the search's path the same when the data are shifted or rescaled.
        now, before = (self._residuals(lag)[:: len(self.y) // _FITTED + 1].round(3) for lag in (0, 1))
        fixed = {name: value / (self.unit if name in LENGTHS else 1) for name, value in given.items()}

        def noise_at(p: NDArray[Any]) -> Noise:
            odds = special.expit(p[[4, 6]]).tolist()
            free = Noise(math.exp(p[0]), *p[1:4].tolist(), odds[0], math.exp(p[5]), odds[1])  # type: ignore[call-arg]
            return free._replace(**fixed)

        def loss(p: NDArray[Any]) -> float:
            # Weak priors decide for short series: one outlier in 20, seven times the noise, seldom repeated.
            prior = special.log_expit([p[4], -p[4], p[6], -p[6]]) @ [0.5, 10, 0.5, 5] - (p[5] - 2) ** 2 / 4
            prior -= (p[1] ** 2 + p[2] ** 2) / 2
            density = noise_at(p).density(now - p[7], before - p[7])
            return -float(np.log(density + 1e-300).sum() + prior) / len(now)

        lowest = math.log(max(0.2, self.least))
        bounds = [(lowest, 9), (0, 99), (0, 99), (0, 0.95), (-12, 0), (1, 40), (-9, 0), (-3, 3)]
        start = [0.0, 0.5, 0.5, 0.1, -3.0, 2.0, -2.0, 0.0]
        best = optimize.minimize(loss, start, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7})
        noise = noise_at(best.x).times(self.unit)
        return noise._replace(correlation=self._cautious(noise.correlation, len(now)))._replace(**given)

    def _cautious(self, correlation: float, count: int) -> float:
        """Too low a correlation makes false changes. A clear one is raised by the bias that fitting the
        centres causes, and by a standard error, since the sampler takes it as known."""
        bias = (1 + 3 * correlation) * len(self.centres) / len(self.y)
        error, clear = math.sqrt((1 - correlation**2) / count), min(correlation**2 * count / 4, 1.0)
        return min(correlation + clear * (bias + error), 0.95)

    def drift(self) -> float:
        """The size of shift to put down to a wandering level, in the data's units.

        A level that wanders shifts by any amount that enough points can detect, so only the series' own clear
        changes say what counts as one. It is 0 unless there are both: wandering, and clear changes.
        """
        lengths = np.diff(self.edges)
        jumps = np.sort(np.abs(np.diff(self.centres[(lengths >= LONG) & (self.roughness < 2)])))
        if not len(jumps):
            return 0.0
        squares = np.cumsum(jumps**2)
        typical = float(jumps[np.searchsorted(squares, squares[-1] / 2)])
        clipped = self._residuals().clip(-CLIP, CLIP)
        left = (clipped - segment_means(clipped, self.edges))[np.repeat(lengths >= LONG, lengths)]
        left = left[1:] - left[:-1] * (left[1:] @ left[:-1]) / (left @ left + 1e-9)
        lagged = sum(left[lag:] @ left[:-lag] for lag in range(2, _LAGS + 1)) / (left @ left + 1e-9)
        wanders = lagged * math.sqrt(len(left) / (_LAGS - 1)) > 3  # standard errors
        return self.unit * min(typical / 4, 10.0) if wanders and typical > 6 else 0.0


def _apart(extra: NDArray[Any], edges: NDArray[Any]) -> NDArray[Any]:
    """Those of `extra` that would cut no short segment."""
    after = np.searchsorted(edges, extra)
    return extra[np.minimum(edges[after] - extra, extra - edges[after - 1]) >= LONG]
