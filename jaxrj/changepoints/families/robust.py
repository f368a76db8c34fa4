"""A level that steps, under noise with heavy tails, skew, outliers and memory."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.families import robust_cells
from jaxrj.changepoints.families.base import Family, Series, segment_means
from jaxrj.changepoints.families.criticism import normal_scores
from jaxrj.changepoints.families.robust_noise import LENGTHS, Noise
from jaxrj.changepoints.families.robust_pilot import Pilot
from jaxrj.changepoints.families.tables import range_sum
from jaxrj.jump.elementary import log, namespace
from jaxrj.jump.padded import take, widen
from jaxrj.jump.stream import Stream
from jaxrj.priors import Prior
from jaxrj.priors.settings import number, replace, settings, static

_UNIT = Noise(1.0, 1.0, 0.0, 0.0, 0.03, 8.0, 0.1)
_UNIT_LEVELS = np.linspace(-10, 10, 41)
_ROUGH = 0.1
_SPAN = 60.0  # the most that one point, or the prior, can favour one cell over another, in nats
_BLOCK = 2**14  # table entries computed at a time, so that temporary arrays stay in the cache


class Tables(NamedTuple):
    """Log densities are counted in whole ticks, which halves the table and keeps its differences exact. They
    are counted up from a floor, so that cells padded with zeros have no weight."""

    sums: Any  # (size + 1, cells) int32: of each point's log density, above its floor
    prior: Any  # (cells,) int32
    tick: Any  # in nats
    floors: Any  # the sum of the points' floors
    heights: Any
    roughness: Any


class Summary(NamedTuple):
    ticks: Any  # (..., cells): the log of prior times likelihood
    tick: Any
    heights: Any
    roughness: Any


@settings
class Robust(Family):
    """y = height + noise that is normal in the middle and exponential on either side, with Cauchy outliers.

    Each argument is a number, or is left out and estimated from the data before sampling.

    Args:
        scale: the standard deviation of the normal part, which is how soft a floor is.
        tail_above, tail_below: the mean lengths of the exponential tails, or 0 for none.
        correlation: the share of an ordinary point's residual that the next point inherits.
        outliers, outlier_scale: the probability of an outlier, and its typical distance from the height.
        persistence: the probability that the point after an outlier stays near it.
        rough: the prior probability that a segment's noise is of another size, such as 4 or 16 times.
        drift: shifts much smaller than this aren't changes. It widens `scale`, and keeps heights apart.
        levels: the heights that a segment can have, equally likely. By default they cover the data.
    """

    scale: Any = None
    tail_above: Any = None
    tail_below: Any = None
    correlation: Any = None
    outliers: Any = None
    outlier_scale: Any = None
    persistence: Any = None
    rough: Any = None
    drift: Any = None
    levels: Any = static(default=None)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                vars(self)[name] = _levels(value) if name == "levels" else _amount(name, value)

    @property
    def _noise(self) -> Noise:
        return Noise(*(float(vars(self)[name]) for name in Noise._fields))

    def with_defaults(self, series: Series | None) -> Self:
        family = self.filled(rough=_ROUGH, drift=None if series is not None and not self.levels else 0.0)
        if series is None:
            unit = max(vars(self)[name] or 0.0 for name in LENGTHS[:3]) or 1.0
            return family.filled(**_UNIT.times(unit)._asdict(), levels=tuple((unit * _UNIT_LEVELS).tolist()))
        given = {name: vars(self)[name] for name in Noise._fields if vars(self)[name] is not None}
        if self.levels and len(given) == len(Noise._fields):
            return family
        pilot = Pilot.of(series.y)
        family = family.filled(**pilot.noise(given)._asdict(), drift=pilot.drift())
        if self.levels:
            return family
        return replace(family, drift=robust_cells.placed(pilot, family._noise, family.drift, family.rough)[1])

    def cells(self, series: Series) -> robust_cells.Cells:
        """The prior on a segment's height and roughness."""
        if self.levels:
            return robust_cells.listed(self.levels, self.rough)
        return robust_cells.placed(Pilot.of(series.y), self._noise, self.drift, self.rough)[0]

    def tables(self, series: Series, size: int) -> Tables:
        cells, noise, n = self.cells(series), self._noise.widened(self.drift), len(series.y)
        unit, count = noise.spread, len(cells.heights)
        noise, tick = noise.times(1 / unit), _SPAN * (n + 2) / 2**31
        sums = np.zeros((size + 1, cells.width), np.int32)
        total, floors, rows = np.zeros(count), -n * math.log(unit), max(_BLOCK // count, 1)
        for first in range(0, n, rows):
            values = series.y[max(first - 1, 0) : first + rows, None]
            residual = np.clip((values - cells.heights) / unit, -1e100, 1e100)
            residual = residual if first else np.concatenate([np.zeros((1, count)), residual])
            logs = np.log(noise.density(residual[1:], residual[:-1], cells.roughness) + 1e-300)
            floor = logs.max(axis=1, keepdims=True) - _SPAN
            running = total + np.cumsum(np.maximum(logs - floor, 0.0), axis=0)
            sums[first + 1 : first + 1 + len(logs), :count] = np.rint(running / tick)
            total, floors = running[-1], floors + floor.sum()
        prior = np.rint((np.log(cells.probability) + _SPAN) / tick).astype(np.int32)
        prior, heights, roughness = (widen(each, cells.width, 0) for each in (prior, *cells[:2]))
        return Tables(sums, prior, tick, floors, heights, roughness)

    def draw_prior(self, rng: np.random.Generator, segments: int) -> dict[str, NDArray[Any]]:
        cells = robust_cells.listed(self.levels, self.rough)
        chosen = rng.choice(len(cells.heights), segments, p=cells.probability)
        return {"heights": cells.heights[chosen], "roughness": cells.roughness[chosen]}

    def draw_data(
        self, rng: np.random.Generator, own: dict[str, NDArray[Any]], series: Series
    ) -> NDArray[Any]:
        return self._noise.widened(self.drift).draw(rng, own["heights"], own["roughness"])

    def log_density(self, own: dict[str, NDArray[Any]], series: Series) -> NDArray[Any]:
        noise, residual = self._noise.widened(self.drift), series.y - own["heights"]
        before = np.append(0.0, series.y[:-1] - own["heights"][1:])
        unit = noise.spread
        density = noise.times(1 / unit).density(residual / unit, before / unit, own["roughness"])
        return np.log(density + 1e-300) - math.log(unit)

    def residuals(self, series: Series, edges: NDArray[Any]) -> NDArray[Any]:
        """From ranks within segments: the noise may have any shape, but no pattern in time."""
        noise, lengths, rng = self._noise, np.diff(edges), np.random.default_rng(0)
        left = series.y - np.repeat([np.median(part) for part in np.split(series.y, edges[1:-1])], lengths)
        left[1:] -= noise.memory(left[:-1], 1.0)[0]
        left += math.hypot(self.drift, 0.01 * noise.scale) * rng.standard_normal(len(left))
        ranks = np.lexsort((left, np.repeat(edges[:-1], lengths))).argsort().astype(float)
        return normal_scores(0.5 + (ranks - segment_means(ranks, edges)) / np.repeat(lengths, lengths))

    def summarise(self, tables: Tables, start: Any, end: Any) -> Summary:
        ticks = range_sum(tables.sums, start, end) + tables.prior
        return Summary(ticks, tables.tick, tables.heights, tables.roughness)

    def log_common(self, tables: Tables) -> Any:
        return tables.floors

    def log_evidence(self, summary: Summary) -> Any:
        best, weights = _weights(summary)
        return best * summary.tick - _SPAN + log(_across_cells(weights, "sum").astype(float))

    def draw_segment(self, stream: Stream, summary: Summary) -> dict[str, Any]:
        below = _weights(summary)[1].astype(float).cumsum(axis=-1)
        cell = (below < (stream.uniform() * below[..., -1])[..., None]).sum(axis=-1)
        return {"heights": take(summary.heights, cell), "roughness": take(summary.roughness, cell)}


def _across_cells(values: Any, reduction: str) -> Any:
    """XLA reduces a last axis one entry at a time, so most of the work is done on rows of eight."""
    if (xp := namespace(values)) is not np:
        values = getattr(xp, reduction)(values.reshape(*values.shape[:-1], -1, 8), axis=-2)
    return getattr(xp, reduction)(values, axis=-1)


def _weights(summary: Summary) -> tuple[Any, Any]:
    """The best cell's ticks, and each cell's weight relative to it, for which single precision is ample."""
    xp, best = namespace(summary.ticks), _across_cells(summary.ticks, "max")
    behind = (summary.ticks - best[..., None]).astype(np.float32) * xp.asarray(summary.tick, np.float32)
    return best, xp.exp(xp.maximum(behind, np.float32(-_SPAN)))


def _amount(name: str, value: Any) -> float:
    if isinstance(value, Prior):
        raise ValueError(
            f"{name} can't have a prior, because Robust tabulates its noise before sampling. "
            "Pass a number, or leave it out to have it estimated."
        )
    if name in ("scale", "outlier_scale"):
        return number(name, value, 0)
    amount, is_length = number(name, value), name in (*LENGTHS, "drift")
    if amount < 0 or (amount >= 1 and not is_length):
        raise ValueError(f"{name} must be at least 0{'' if is_length else ' and below 1'}, not {value!r}.")
    return amount


def _levels(values: Any) -> tuple[float, ...]:
    if np.ndim(values) != 1 or not 0 < len(values) <= 768:
        raise ValueError(f"levels must be a list of 1 to 768 heights, not {values!r}. Or leave it out.")
    return tuple(sorted({number(f"levels[{i}]", value) for i, value in enumerate(values)}))
