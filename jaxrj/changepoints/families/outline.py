"""A sketch of a series that wanders, such as a price or a growth curve."""

import math
from typing import Any

import numpy as np

from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.families.linear import Linear
from jaxrj.changepoints.families.scales import spread
from jaxrj.priors.settings import number, settings

_STEEP = 4.0  # a typical slope crosses the levels' spread this many times in the series


@settings
class Outline(Linear):
    """Straight lines under noise as large as the whole series' variation, which keeps only the turns and
    breaks that shape the curve. It doesn't describe the noise, so its probabilities are a rough guide.

    Args:
        points: the series, however long, counts as this many points. More gives a finer outline.
    """

    points: Any = 400.0

    def __post_init__(self) -> None:
        Linear.__post_init__(self)
        vars(self).update(points=number("points", self.points, 0))

    def with_defaults(self, series: Series | None) -> "Outline":
        if series is None:
            return super().with_defaults(None)
        y, width = series.y, spread(series.y)
        noise = width * (float(np.std((y - y[0]) / width)) or 1.0) * math.sqrt(len(y) / self.points)
        filled = self.filled(noise=noise, slope_sd=_STEEP * width / (np.ptp(series.x) or 1.0), resolution=0.0)
        return Linear.with_defaults(filled, series)

    def residuals(self, series: Series, edges: Any) -> Any:
        return None
