"""Suparman's model: a floor that steps, under noise that only adds."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxrj.changepoints.families import own_noise
from jaxrj.changepoints.families.base import Family, Series, segment_means
from jaxrj.changepoints.families.criticism import dither, normal_scores
from jaxrj.changepoints.families.scales import rounding_step
from jaxrj.changepoints.families.tables import (
    prefix_sums,
    range_minimum,
    range_sum,
    resolution,
    sparse_minima,
)
from jaxrj.jump.elementary import log, mean_decay, namespace
from jaxrj.jump.stream import Stream
from jaxrj.priors import Gamma, LogUniform, Prior
from jaxrj.priors.continuous import Parameter, parameter
from jaxrj.priors.settings import choice, number, settings, static


class Tables(NamedTuple):
    """Of y less its lowest value, so that a large offset costs no precision."""

    minima: Any
    sums: Any
    lowest: Any  # above the origin
    count: Any
    total: Any


class Summary(NamedTuple):
    count: Array  # type: ignore[assignment]
    room: Array  # the minimum above the origin: the highest that the height can be
    lift: Array  # the minimum above the series' lowest value
    excess: Array  # the sum of y above the minimum


@settings
class Exponential(Family):
    """y = height + Exponential(noise_rate), with each height = origin + Exponential(height_rate).

    Args:
        noise_rate: σ. With `shared_noise=False` each segment has its own, and this is their `Gamma` prior.
        height_rate: ν.
        origin: a number below every y. By default it is as far below the minimum as the mean is above it.
        shared_noise: whether all segments have one σ.
    """

    noise_rate: Any = None
    height_rate: Any = None
    origin: Any = None
    shared_noise: bool = static(default=True)

    stacks = True

    def __post_init__(self) -> None:
        choice("shared_noise", self.shared_noise, (True, False))
        vars(self).update(
            noise_rate=parameter("noise_rate", self.noise_rate, 0),
            height_rate=parameter("height_rate", self.height_rate, 0),
            origin=None if self.origin is None else number("origin", self.origin),
        )
        if not self.shared_noise and isinstance(self.noise_rate, Prior) and self._own_noise is None:
            raise ValueError(
                f"With shared_noise=False, noise_rate must be a Gamma prior, not {self.noise_rate!r}: "
                "each segment's rate is integrated out against it."
            )

    @property
    def _own_noise(self) -> Gamma | None:
        return self.noise_rate if not self.shared_noise and isinstance(self.noise_rate, Gamma) else None

    def learnt(self) -> dict[str, Prior]:
        return {
            name: p for name, p in super().learnt().items() if not (name == "noise_rate" and self._own_noise)
        }

    def with_defaults(self, series: Series | None) -> Self:
        noise: Parameter = Gamma(4, 4)
        height, origin = Gamma(4, 12), 0.0
        if series is not None:
            y, step = series.y, resolution(series.y)
            spread = float(np.mean(y - y.min())) if step else abs(y[0]) or 1.0
            step = step or spread
            origin = (
                min(y.min() - spread, np.nextafter(y.min(), -np.inf)) if self.origin is None else self.origin
            )
            if (low := y <= origin).any():
                raise ValueError(
                    f"y[{series.index[low.argmax()]}] = {y[low][0]:g} is not above origin = {origin:g}. "
                    "Lower origin, or leave it out."
                )
            height = Gamma(2, 2 * float(np.mean(y - origin)))
            # Noise finer than the data's resolution would turn every tie into proof of a floor.
            noise = LogUniform(0.01 / max(spread, step), 2 / step)
            noise = noise if self.shared_noise else Gamma(1, max(_noise_scale(y), step / 2))
        return self.filled(noise_rate=noise, height_rate=height, origin=float(origin))

    def tables(self, series: Series, size: int) -> Tables:
        lowest = series.y.min()
        y = series.y - lowest
        return Tables(
            sparse_minima(y, size), prefix_sums(y, size), lowest - self.origin, float(len(y)), y.sum()
        )

    def guess(self, series: Series) -> dict[str, float]:
        return {
            "noise_rate": 1 / max(_noise_scale(series.y), resolution(series.y), 1e-300),
            "height_rate": 1 / float(np.mean(series.y - self.origin)),
        }

    def draw_prior(self, rng: np.random.Generator, segments: int) -> dict[str, NDArray[Any]]:
        own = {"heights": self.origin + rng.exponential(1 / self.height_rate, segments)}
        return own | ({"noise_rate": self.noise_rate.sample(rng, segments)} if self._own_noise else {})

    def draw_data(
        self, rng: np.random.Generator, own: dict[str, NDArray[Any]], series: Series
    ) -> NDArray[Any]:
        return own["heights"] + rng.exponential(size=len(series.x)) / own.get("noise_rate", self.noise_rate)

    def log_density(self, own: dict[str, NDArray[Any]], series: Series) -> NDArray[Any]:
        rate = own.get("noise_rate", self.noise_rate)
        return np.log(rate) - rate * (series.y - own["heights"])

    def residuals(self, series: Series, edges: NDArray[Any]) -> NDArray[Any]:
        lengths, uniform = np.diff(edges), dither(series.y)
        y = series.y - series.y.min() + rounding_step(series.y) * uniform
        excess = y - np.repeat(np.minimum.reduceat(y, edges[:-1]), lengths)
        noise = (
            excess / segment_means(excess, edges).clip(1e-300)
            if self._own_noise
            else excess * self.noise_rate
        )
        # The excesses over a minimum are exponential again. The minimum itself says nothing.
        return normal_scores(np.where(noise > 0, -np.expm1(-noise), uniform[::-1]))

    def summarise(self, tables: Tables, start: Array, end: Array) -> Summary:
        count = (end - start).astype(float)
        lift = range_minimum(tables.minima, start, end)
        excess = namespace(lift).maximum(range_sum(tables.sums, start, end) - count * lift, 0.0)
        return Summary(count, tables.lowest + lift, lift, excess)

    def log_common(self, tables: Tables) -> Array | float:
        return (
            0.0 if self._own_noise else tables.count * log(self.noise_rate) - self.noise_rate * tables.total
        )

    def log_likelihood(self, summary: Summary, height: Array) -> Array:
        """Given the height above the origin, less the terms in `log_common`."""
        count, room, lift, excess = summary
        if prior := self._own_noise:
            value = own_noise.log_likelihood(prior, count, excess + count * (room - height))
        else:
            value = count * self.noise_rate * (lift - (room - height))
        return namespace(value).where(height <= room, value, -np.inf)

    def log_height_prior(self, height: Array) -> Array:
        return log(self.height_rate) - self.height_rate * height

    def log_evidence(self, summary: Summary) -> Array:
        """The integrand at the highest height, times its integral downwards relative to that."""
        count, room, _, excess = summary
        rate = self.height_rate
        at_top = self.log_likelihood(summary, room) - rate * room
        if prior := self._own_noise:
            return at_top + log(rate) + own_noise.Depth(prior, rate, count, excess).log_mass(room)
        fall = (count * self.noise_rate - rate) * room
        return at_top - namespace(fall).minimum(fall, 0.0) + log(rate * room * mean_decay(abs(fall)))

    def draw_segment(self, stream: Stream, summary: Summary) -> dict[str, Array]:
        count, room, _, excess = summary
        if prior := self._own_noise:
            depth = own_noise.Depth(prior, self.height_rate, count, excess).quantile(stream.uniform(), room)
            noise = stream.gamma(prior.shape + count) / (prior.rate + excess + count * depth)
            return {"heights": self.origin + (room - depth), "noise_rate": noise}
        fall = (count * self.noise_rate - self.height_rate) * room
        xp = namespace(fall)
        steep = xp.maximum(abs(fall), 1e-100)
        share = -xp.log1p(stream.uniform() * xp.expm1(-steep)) / steep
        return {"heights": self.origin + room * xp.where(fall > 0, 1 - share, share)}


def _noise_scale(y: NDArray[Any]) -> float:
    """The mean of the noise, from neighbours' differences, which changes barely touch."""
    return float(np.median(np.abs(np.diff(y)))) / math.log(2)
