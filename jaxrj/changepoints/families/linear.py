"""A straight line in each segment, under normal noise."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.families import scales
from jaxrj.changepoints.families.base import Series, segment_means, segment_prior
from jaxrj.changepoints.families.normal_noise import NormalNoise, Product, Regression
from jaxrj.changepoints.families.tables import prefix_sums, range_sum
from jaxrj.jump.elementary import namespace
from jaxrj.jump.padded import take, widen
from jaxrj.jump.stream import Stream
from jaxrj.priors import Gamma, LogUniform, Normal
from jaxrj.priors.continuous import parameter
from jaxrj.priors.settings import choice, settings, static


def _two_part_sums(values: NDArray[Any], size: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Prefix sums and their rounding errors. A short segment's spread in x is a tiny difference of sums."""
    rough = prefix_sums(values, size)
    return rough, prefix_sums(values - np.diff(rough[: len(values) + 1]), size)


@settings
class Linear(NormalNoise):
    """y = height + slope · (x - the segment's first x) + normal noise. Lines needn't meet at a change.

    Args:
        autocorrelated, noise, correlation, resolution: as for `Gaussian`.
        shared_noise: whether all segments have one variance. If not, they are as in `Gaussian("both")`.
        level: the `Normal` prior on each height.
        slope_sd: each slope is Normal(0, slope_sd), per unit of x. Dates count in days.
    """

    autocorrelated: bool = static(default=False)
    shared_noise: bool = static(default=True)
    noise: Any = None
    correlation: Any = None
    level: Any = None
    slope_sd: Any = None
    resolution: Any = None

    stacks = True

    def __post_init__(self) -> None:
        choice("shared_noise", self.shared_noise, (True, False))
        self.check_noise()
        segment_prior("level", self.level, Normal)
        vars(self).update(slope_sd=parameter("slope_sd", self.slope_sd, 0))

    @property
    def own_noise(self) -> bool:
        return not self.shared_noise

    def options(self) -> list[str]:
        return super().options() + ["shared_noise=False"] * self.own_noise

    def with_defaults(self, series: Series | None) -> Self:
        family = super().with_defaults(series)
        if series is None:
            return family.filled(slope_sd=Gamma(8, 80))
        gentle = scales.spread(series.y) / (float(np.ptp(series.x)) or 1.0)
        return family.filled(slope_sd=LogUniform(gentle / 3, gentle * max(len(series.x) / 4, 3)))

    def guess(self, series: Series) -> dict[str, float]:
        return super().guess(series) | {
            "slope_sd": 3 * scales.spread(series.y) / (float(np.ptp(series.x)) or 1.0)
        }

    def tables(self, series: Series, size: int) -> dict[str, Any]:
        tables = super().tables(series, size)
        # A power of two and a central x keep sums exact when x holds whole numbers.
        x_unit = 2.0 ** np.frexp(np.ptp(series.x))[1]
        x = (series.x - series.x[len(series.x) // 2]) / x_unit
        y = (series.y - tables["centre"]) / tables["unit"]
        tables |= {"x_unit": x_unit, "x": widen(x, size, 0.0)}
        tables |= {name: _two_part_sums(v, size) for name, v in (("1x", x), ("xx", x * x), ("xy", x * y))}
        if self.autocorrelated:
            dx, dy = np.diff(x), np.diff(y)
            tables |= {"xx_steps": prefix_sums(dx * dx, size), "xy_steps": prefix_sums(dx * dy, size)}
        return tables

    def summarise(self, tables: dict[str, Any], start: Any, end: Any) -> dict[str, Any]:
        """With x measured from the segment's first point."""
        summary = super().summarise(tables, start, end)
        x, xx, xy = (sum(range_sum(part, start, end) for part in tables[name]) for name in ("1x", "xx", "xy"))
        count, origin = summary["11"].plain, take(tables["x"], start)
        moved = x - count * origin
        xx = namespace(xx).maximum(xx - origin * (x + moved), moved * moved / count)
        xy = xy - origin * summary["1y"].plain
        summary["x_unit"] = tables["x_unit"]
        if not self.autocorrelated:
            return summary | {"1x": Product(moved), "xx": Product(xx), "xy": Product(xy)}
        span = take(tables["x"], end - 1) - origin
        return summary | {
            "1x": Product(moved, ends=span),
            "xx": Product(xx, range_sum(tables["xx_steps"], start, end - 1), span * span),
            "xy": Product(xy, range_sum(tables["xy_steps"], start, end - 1), span * summary["last"]),
        }

    def _eliminate(self, summary: dict[str, Any]) -> tuple[Any, ...]:
        """The normal equations, with the height taken out of the slope's."""
        variance = self.variance(summary)
        ridge = (self.noise / (self.slope_sd * summary["x_unit"])) ** 2
        weight, total, x = (self.product(summary[name]) for name in ("11", "1y", "1x"))
        weight = weight + variance
        lever = x / weight
        spread = self.product(summary["xx"]) - lever * x
        spread = namespace(spread).maximum(spread, 0.0) + ridge
        return weight, total, lever, spread, self.product(summary["xy"]) - lever * total, variance * ridge

    def regress(self, summary: dict[str, Any]) -> Regression:
        weight, total, _, spread, tilt, prior = self._eliminate(summary)
        return Regression(total * total / weight + tilt * tilt / spread, weight * spread * (1 / prior))

    def draw_line(self, stream: Stream, summary: dict[str, Any], sd: Any) -> dict[str, Any]:
        weight, total, lever, spread, tilt, _ = self._eliminate(summary)
        slope = tilt / spread + sd * stream.normal() / spread**0.5
        height = total / weight - lever * slope + sd * stream.normal() / weight**0.5
        unit = summary["unit"]
        return {"heights": summary["centre"] + unit * height, "slopes": slope * unit / summary["x_unit"]}

    def draw_prior(self, rng: np.random.Generator, segments: int) -> dict[str, NDArray[Any]]:
        ratio, own = self.draw_sds(rng, segments)
        height, slope = ratio * rng.standard_normal((2, segments))
        return {"heights": self.level.mean + self.level.sd * height, "slopes": self.slope_sd * slope} | own

    def departures(self, series: Series, edges: NDArray[Any]) -> NDArray[Any]:
        y, x = super().departures(series, edges), (series.x - series.x[0]) / (np.ptp(series.x) or 1.0)
        x = x - segment_means(x, edges)
        return y - x * segment_means(x * y, edges) / segment_means(x * x, edges).clip(1e-300)
