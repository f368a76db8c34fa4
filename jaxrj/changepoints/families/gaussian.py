"""Normal noise around a level, with changes in its mean, its variance or both."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.families.base import Family, Series, segment_prior
from jaxrj.changepoints.families.normal_noise import NormalNoise, Regression
from jaxrj.jump.stream import Stream
from jaxrj.priors import Normal, Prior
from jaxrj.priors.continuous import parameter
from jaxrj.priors.settings import choice, settings, static


@settings
class Gaussian(NormalNoise):
    """y = height + normal noise.

    Args:
        changes: "mean", "variance" or "both". Where the variance changes, each segment's is
            InverseGamma(1, noise²), and its root is drawn as "sds".
        autocorrelated: whether the noise is AR(1) from one observed point to the next within a segment.
        noise: the standard deviation of the noise, or of its innovations if it is autocorrelated.
        correlation: the AR(1) coefficient. Giving it implies `autocorrelated`.
        level: the `Normal` prior on each height; with "both", its sd grows with the segment's noise. With
            "variance" it is the one shared mean, as a number or any prior.
        resolution: the step that y was rounded to, or 0. By default it is read from y, if y has many ties.
    """

    changes: str = static(default="mean")
    autocorrelated: bool = static(default=False)
    noise: Any = None
    correlation: Any = None
    level: Any = None
    resolution: Any = None

    stacks = True

    def __post_init__(self) -> None:
        choice("changes", self.changes, ("mean", "variance", "both"))
        self.check_noise()
        if self.changes == "variance":
            vars(self).update(level=parameter("level", self.level))
        else:
            segment_prior("level", self.level, Normal)

    @property
    def own_noise(self) -> bool:
        return self.changes != "mean"

    def learnt(self) -> dict[str, Prior]:
        return Family.learnt(self) if self.changes == "variance" else super().learnt()

    def guess(self, series: Series) -> dict[str, float]:
        return super().guess(series) | {"level": float(np.median(series.y))}

    def options(self) -> list[str]:
        return [f'changes="{self.changes}"'] * self.own_noise + super().options()

    def regress(self, summary: dict[str, Any]) -> Regression:
        weight, total = self.product(summary["11"]), self.product(summary["1y"])
        if self.changes == "variance":
            mean = (self.level - summary["centre"]) / summary["unit"]
            return Regression(mean * (2 * total - mean * weight), 1.0)
        variance = self.variance(summary)
        return Regression(total * total / (weight + variance), 1 + weight * (1 / variance))

    def draw_line(self, stream: Stream, summary: dict[str, Any], sd: Any) -> dict[str, Any]:
        if self.changes == "variance":
            return {"heights": self.level + 0 * sd}
        precision = self.product(summary["11"]) + self.variance(summary)
        height = self.product(summary["1y"]) / precision + sd * stream.normal() / precision**0.5
        return {"heights": summary["centre"] + summary["unit"] * height}

    def draw_prior(self, rng: np.random.Generator, segments: int) -> dict[str, NDArray[Any]]:
        ratio, own = self.draw_sds(rng, segments)
        if self.changes == "variance":
            return {"heights": np.full(segments, self.level)} | own
        return {"heights": self.level.mean + ratio * self.level.sd * rng.standard_normal(segments)} | own
