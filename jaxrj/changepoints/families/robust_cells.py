"""The pairs of height and roughness that a segment of `Robust` can have, and their prior.

An even grid fine enough for a long segment would need thousands of cells, and on a coarser one a level midway
between two cells would seem to keep changing. So cells go where the data need them, like the nodes of an
adaptive quadrature, and each has the prior mass of the interval that it stands for.
"""

import bisect
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.families.robust_noise import Noise
from jaxrj.changepoints.families.robust_pilot import CLIP, LONG, Pilot, running_median

_ROUGHNESS = (4, 16)
_SPACING = 0.8  # of the cells that short segments use, in spreads of the noise
_MARGIN = 8.0  # spreads of the noise that the prior on heights spans beyond the levels seen
_SPARSEST = 0.01  # the least of that prior that the cells hold, so that a vast step hides no small one
_WIDTHS = (32, 64, 128, 256, 1024)  # tables come in few widths, so that few programs are compiled
_ENTRIES = 2**26  # of 4 bytes, in the table of a series of up to 2^20 points

Wanted = tuple[float, float, float]  # a roughness, a height, and how near another cell must be to serve


class Cells(NamedTuple):
    heights: NDArray[Any]
    roughness: NDArray[Any]
    probability: NDArray[Any]

    @property
    def width(self) -> int:
        return min(width for width in _WIDTHS if width >= len(self.heights))


def _joined(groups: dict[float, tuple[Any, Any]], rough: float) -> Cells:
    """From each roughness's heights and their weights. Those other than 1 share the probability `rough`."""
    parts = []
    for roughness, (heights, weights) in sorted(groups.items()):
        share = 1 - rough if roughness == 1 else rough / (len(groups) - 1)
        parts.append((heights, np.full(len(heights), float(roughness)), share * weights / weights.sum()))
    return Cells(*map(np.concatenate, zip(*parts, strict=True)))


def listed(levels: tuple[float, ...], rough: float) -> Cells:
    """Equally likely levels. A segment r times as rough takes every r-th."""
    heights = np.array(levels)
    chosen = {r: heights[(len(heights) - 1) % r // 2 :: r] for r in (1, *(_ROUGHNESS if rough else ()))}
    return _joined({r: (each, np.ones(len(each))) for r, each in chosen.items()}, rough)


def _offset(noise: Noise) -> float:
    """How far a pilot's centre lies above the height, under skewed noise."""
    residual = np.linspace(-12, 12, 481) * noise.spread
    weight, offset, limit = noise.density(residual, 0.0), 0.0, CLIP * noise.spread
    for _ in range(8):
        offset += float(np.average(np.clip(residual - offset, -limit, limit), weights=weight))
    return offset / (1 - noise.correlation)


def _wanted(pilot: Pilot, noise: Noise, drift: float, rough: float) -> tuple[list[Wanted], list[Wanted]]:
    """The cells that are needed, and those that would refine them, each with the most useful first."""
    wide, lengths, offset = noise.widened(drift), np.diff(pilot.edges), _offset(noise)
    needed, refining, softness = [], [], max(wide.scale, wide.spread / 25)  # a hard floor has sharper heights
    for segment in np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths >= LONG / 2)]:
        own = float(pilot.roughness[segment])
        relative = math.hypot(own * noise.spread, drift) / wide.spread
        roughness = 2 ** (round(2 * math.log2(relative)) / 2) if rough else 1.0
        if drift >= noise.spread and rough:  # then only gross changes in the noise count
            roughness = min((1, *_ROUGHNESS), key=lambda other: abs(math.log(other / relative)))
        height = pilot.centres[segment] - offset * own
        error = roughness * math.sqrt(softness * wide.spread / lengths[segment]) / (1 - noise.correlation)
        needed.append((roughness, height, error))
        for step in range(1, round(2 * math.sqrt(wide.spread / softness)) + 1):
            refining += [(step, (roughness, height + side * 1.5 * step * error, error)) for side in (-1, 1)]
    visited = running_median(pilot.y, 5)
    for roughness in (1, *(_ROUGHNESS if rough else ())):
        spacing = _SPACING * wide.spread * roughness
        heights = (np.unique(np.round(visited / spacing)) * spacing).tolist()
        needed += [(roughness, height, 1.5 * spacing) for height in heights]
        refining += [(1, (roughness, height, spacing / 2)) for height in heights]
    return needed, [cell for _, cell in sorted(refining, key=lambda pair: pair[0])]


def _thinned(wanted: list[Wanted], drift: float, most: float) -> dict[float, list[float]]:
    """The first `most` that no earlier cell serves."""
    groups: dict[float, list[float]] = {}
    for roughness, height, near in wanted:
        kept = groups.get(roughness, [])
        place = bisect.bisect(kept, height)
        neighbours = kept[max(place - 1, 0) : place + 1]
        if most > 0 and all(abs(height - other) > 0.999 * max(near, drift) for other in neighbours):
            groups.setdefault(roughness, kept).insert(place, height)
            most -= 1
    return groups


def _count(wanted: list[Wanted], drift: float) -> int:
    return sum(map(len, _thinned(wanted, drift, math.inf).values()))


def placed(pilot: Pilot, noise: Noise, drift: float, rough: float) -> tuple[Cells, float]:
    """Cells for a series, and `drift`, which is raised if the table has no room for the cells needed."""
    noise, least = noise.times(1 / pilot.unit), drift / pilot.unit
    most = max(width for width in _WIDTHS if width <= max(_ENTRIES / len(pilot.y), 64))
    for raised in itertools.count():
        needed, refining = _wanted(pilot, noise, least, rough)
        count = _count(needed, least)
        if count <= most:
            drift = least * pilot.unit if raised else drift
            break
        least = max(least, 0.01 * noise.spread) * max(1.25, count / most / 2)
    width = next(
        width for width in _WIDTHS if width >= min(1.5 * count, _count(needed + refining, least), most)
    )
    groups = {}
    for roughness, heights in _thinned(needed + refining, least, width).items():
        gaps = np.diff(heights, prepend=-np.inf, append=np.inf).clip(max=_SPACING * noise.spread * roughness)
        groups[roughness] = pilot.origin + pilot.unit * np.array(heights), (gaps[1:] + gaps[:-1]) / 2
    # The prior is flat over the levels' range, so some of it lies where no cell is needed.
    extent = np.ptp(pilot.centres[np.diff(pilot.edges) >= min(LONG / 2, np.diff(pilot.edges).max())])
    covered = np.clip(
        groups[1][1].sum() / (extent + _MARGIN * noise.spread / (1 - noise.correlation)), _SPARSEST, 1.0
    )
    cells = _joined(groups, rough)
    return cells._replace(probability=covered * cells.probability), drift
