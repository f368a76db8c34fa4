"""What a changepoint model says: its family, and the prior on segmentations. It knows of no sampler."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import spacing
from jaxrj.changepoints.families import Exponential, Family, Structural
from jaxrj.priors import Beta, Geometric, UniformCount
from jaxrj.priors.counts import count_prior
from jaxrj.priors.settings import choice, integer, number


@dataclasses.dataclass(frozen=True)
class ChangepointDescription:
    """The fields of `Changepoints`, which documents them."""

    family: Any = None
    count: Any = None
    k_max: int | None = None
    spacing: str = "spread"
    min_length: int = 1
    moves: str = "collapsed"
    period: Any = None
    breaking: Any = None

    def __post_init__(self) -> None:
        if self.family is not None and not isinstance(self.family, Family | Structural):
            raise ValueError(f"family must be a family, such as families.Gaussian(), not {self.family!r}.")
        count = count_prior(self.count, Geometric(Beta(1, 1)))
        choice("spacing", self.spacing, ("spread", "uniform"))
        choice("moves", self.moves, ("collapsed", "green"))
        vars(self).update(
            count=count,
            k_max=None if self.k_max is None else integer("k_max", self.k_max),
            min_length=integer("min_length", self.min_length, 1),
        )
        count.log_weight(np.arange(1), self.k_max)
        if self.period is not None:
            periods = self.period if np.ndim(self.period) else [self.period]
            vars(self).update(period=tuple(sorted({number("period", each, 0) for each in periods})))
        if self.breaking is not None:
            names = self.breaking if np.ndim(self.breaking) else [self.breaking]
            vars(self).update(breaking=tuple(map(str, names)))
        if self.moves == "green" and not isinstance(self.family, Exponential | None):
            raise ValueError('moves="green" is for families.Exponential alone. Leave moves out.')
        if self.moves == "green":
            vars(self).update(family=self.family or Exponential())

    def count_range(self, n: int) -> tuple[int, int]:
        """The fewest and the most changes that the prior allows among n observed points."""
        if n < self.min_length:
            raise ValueError(f"min_length is {self.min_length}, but y has {n} observed points. Lower it.")
        fewest = self.count.low if isinstance(self.count, UniformCount) else 0
        most = min(n // self.min_length - 1, n if self.k_max is None else self.k_max)
        if fewest > most:
            raise ValueError(
                f"count asks for at least {fewest} changes, but k_max, min_length and the {n} observed "
                f"points allow at most {most}. Lower its low."
            )
        return fewest, most

    def log_weight_at(self, n: int, k: NDArray[Any]) -> NDArray[Any]:
        """The log prior of a segmentation with k changes, less its segments' own terms."""
        allowed = k <= self.count_range(n)[1]
        weight = np.full(len(k), -np.inf)
        normaliser = spacing.log_normaliser(self.spacing, n, k[allowed], self.min_length)
        weight[allowed] = self.count.log_weight(k[allowed], self.k_max) - normaliser
        return weight

    def log_weight(self, n: int, length: int) -> NDArray[Any]:
        return self.log_weight_at(n, np.arange(length))
