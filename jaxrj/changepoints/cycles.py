"""Cycles: their harmonics, and finding their periods in a series."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

CALENDAR = (1 / 24, 1.0, 7.0, 365.25 / 12, 365.25)  # in days
MOST_HARMONICS = 96
_MOST_CYCLES = 4
_FEWEST_TURNS = 3.0  # fewer can't be told from changes, unless the calendar suggests the period
_MOST_SKIPPED = 24  # the highest harmonic that a cycle's strongest may be
_LOW = 4  # the highest harmonic that is never a cycle of its own
_OVERSAMPLING = 8
_LONGEST = 2**16  # points that are searched
_SURE = 4.0  # the log odds that a cycle needs
_ON_PEAK = 0.97  # of a peak's power: a frequency with this much strays a tenth of a turn from it, at most
_BULK = 0.9  # of a cycle's power: a shorter one with this much is a cycle in its own right
_CLEAR = 6.0  # the strength at which one harmonic is beyond doubt


class Cycle(NamedTuple):
    period: float
    harmonics: int


def spacing(x: NDArray[Any]) -> float:
    """The usual step between distinct times. Months count as equal."""
    steps = np.diff(x)
    if not (steps := steps[steps > 0]).size:
        return 1.0
    middle = np.quantile(steps, 0.5, method="lower")
    return float(steps[np.abs(steps - middle) < 0.2 * middle].mean())


def most_harmonics(period: float, step: float) -> int:
    """That points so far apart can show."""
    return int(min(max(period / step / 2 + 0.05, 1), MOST_HARMONICS))


def frequencies(cycles: Sequence[Cycle]) -> list[NDArray[Any]]:
    """Each cycle's, less those of any shorter cycle that divides it, as a day does a week."""
    found = []
    for period, count in cycles:
        own = np.arange(1, count + 1) / period
        for other in (cycle for cycle in cycles if cycle.period < period):
            multiple = own * other.period
            own = own[(np.abs(multiple - multiple.round()) > 1e-9) | (multiple.round() > other.harmonics)]
        found.append(own)
    return found


def harmonics(x: NDArray[Any], frequencies: NDArray[Any]) -> NDArray[Any]:
    """`(n, 2 × frequencies)`: a cosine and a sine for each."""
    angles = 2 * np.pi * np.outer(x, frequencies)
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(x), -1)


class _Spectrum:
    """The periodogram of a series' differences, against its own local level. Differencing turns a change into
    one large value, which is clipped, so that changes and trends make no peaks."""

    def __init__(self, x: NDArray[Any], usual: float, moves: NDArray[Any], taken: Any = ()) -> None:
        """`usual` is the `spacing` of x."""
        self.x, self.usual, self.span = x, usual, float(x[-1] - x[0])
        step = max(usual, self.span / (4 * len(x)))
        limit = 3 * np.quantile(np.abs(moves := moves - np.median(moves)), 0.9) or np.inf
        self.moves = moves.clip(-limit, limit) - moves.clip(-limit, limit).mean()
        places = (x - x[0]) / step
        fineness = 1 if np.abs(places - places.round()).max() < 0.1 else 4
        cells = (fineness * places[1:]).round().astype(int)
        half = 1 << int(_OVERSAMPLING * places[-1] / 2).bit_length()

        def power(values: NDArray[Any]) -> NDArray[Any]:
            terms = np.fft.rfft(np.bincount(cells, values), 2 * half * fineness)[: half + 1]
            return terms.real**2 + terms.imag**2

        self.unit, bin_ = 1 / (2 * half * step), 2 * half / places[-1]
        taper = np.sin(np.pi * places[1:] / places[-1]) ** 2  # so that a peak leaks into no other frequency
        tapered = power(self.moves * taper) / np.mean(taper**2)
        plain = tapered[(np.arange(1, half / bin_) * bin_).astype(int)]
        knots = np.unique(np.geomspace(1, len(plain), 40).astype(int))
        reach = np.minimum(np.maximum(knots, 8), np.maximum(knots // 4, 24))
        windows = [
            slice(max(knot - 1 - width, 0), knot + width) for knot, width in zip(knots, reach, strict=True)
        ]
        # Differenced noise rises with frequency, so a window at the top would put its background too low.
        # The correlation between neighbouring differences says how steeply.
        slope = np.clip(-2 * (self.moves[1:] @ self.moves[:-1]) / (self.moves @ self.moves + 1e-300), 0, 0.9)
        rise = 1 - slope * np.cos(2 * np.pi * np.arange(1, len(plain) + 1) / places[-1])
        levels = [np.sort(own := plain[at] / rise[at])[int(0.4 * len(own))] for at in windows]
        levels = levels * rise[knots - 1] / -math.log(0.6)
        grid = np.arange(half + 1) / bin_
        self.background = np.interp(grid, knots, levels) + 1e-12 * plain.mean() + 1e-300
        # The background is itself estimated. This makes each strength unit exponential where there is no
        # cycle.
        known = np.interp(grid, knots, [len(plain[window]) / 4 for window in windows])
        self.sharp, self.bin = power(self.moves), bin_
        self.power = np.minimum(self.sharp, 2 * tapered)
        self.strength = known * np.log(1 + self.power / (self.background * known))
        for frequency in taken:  # a cycle whose amplitude varies leaves peaks beside its own
            self.strength[np.abs(grid - frequency * self.span) < 3] = 0.0
        # The flank of one peak is no evidence of another.
        self.strength[tapered < 0.5 * ndimage.maximum_filter1d(tapered, int(5 * bin_))] = 0.0

    def _misfit(self, at: NDArray[Any]) -> NDArray[Any]:
        """What the log likelihood would gain, were a sinusoid at each free to move to the top of its peak."""
        width = int(2 * self.bin)
        top = self.sharp.take(at[:, None] + np.arange(width) - width // 2, mode="clip").max(axis=1)
        return np.maximum((_ON_PEAK * top - self.sharp[at]) / self.background[at] - 1, 0.0)

    def _at(self, frequencies: NDArray[Any]) -> NDArray[Any]:
        return np.minimum((frequencies / self.unit).round().astype(int), len(self.strength) - 1)

    def _harmonics(self, period: float) -> NDArray[Any]:
        return self._at(np.arange(1, most_harmonics(period, self.usual) + 1) / period)

    def assess(self, period: float, most: float | None = None) -> tuple[float, int]:
        """The log odds of a cycle, and how many harmonics give the best. With `most`, none counts for more
        than that, and one that is beside its peak for less."""
        at = self._harmonics(period)
        orders, evidence = np.arange(1, len(at) + 1), self.strength[at] - math.log(10)
        if most is not None:
            evidence = np.minimum(evidence, most) - self._misfit(at)
        absent = np.where(orders == 1, 0.05, 0.5)  # the first seldom is
        odds = np.cumsum(np.logaddexp(np.log(absent), np.log1p(-absent) + evidence)) - np.log(orders)
        return float(odds.max()), int(odds.argmax()) + 1

    def peak(self) -> float:
        """The period of the strongest peak, whose top is that of a parabola through three of its points."""
        first, reach = math.ceil(_FEWEST_TURNS / self.span / self.unit), int(0.6 * self.bin)
        at = first + int(self.strength[first:].argmax()) - reach
        at += int(self.sharp[at : at + 2 * reach + 1].argmax())
        left, middle, right = self.sharp.take([at - 1, at, at + 1], mode="clip")
        shift = (right - left) / (2 * (2 * middle - left - right)) if middle > max(left, right) else 0.0
        return 1 / ((at + shift) * self.unit)

    def shown(self, period: float) -> NDArray[Any]:
        """The orders of the harmonics that stand out, strongest first, or just the first."""
        at = self._harmonics(period)[: self.assess(period)[1]]
        orders = 1 + np.argsort(-self.strength[at])
        clear = (self.strength[at] > _CLEAR) & (self._misfit(at) < _CLEAR)
        return orders[clear[orders - 1]] if clear.any() else orders[:1]

    def _explained(self, period: float) -> float:
        at = self._harmonics(period)[: self.assess(period)[1]]
        return float(np.sum(self.power[at] - self.background[at]))

    def regress(self, frequencies: NDArray[Any]) -> NDArray[Any]:
        """What harmonics at these frequencies explain of the differences."""
        design = np.diff(harmonics(self.x, frequencies), axis=0)
        gram = design.T @ design
        return design @ np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), design.T @ self.moves)

    def refine(self, period: float, orders: NDArray[Any], round_periods: Sequence[float]) -> float:
        """By least squares on these harmonics; but a round period nearby is preferred, if it fits about
        as well."""
        scale = len(self.x) / 2 / self.background[self._at(orders / period)].mean()

        def loss(frequency: float) -> float:
            return -scale * float(self.regress(orders * frequency) @ self.moves)

        width = 0.4 / self.span / orders.max()
        best = 1 / period
        for reach in width / 3.0 ** np.arange(4):  # importing an optimiser would take longer than a plain fit
            best = min(best + reach * np.linspace(-1, 1, 5), key=loss)
        allowed = loss(best) + max(3.0, -0.01 * loss(best))
        nearby = (other for other in round_periods if abs(1 / other - best) < 2 * width)
        return next((other for other in nearby if loss(1 / other) < allowed), float(1 / best))

    def _multiples(self, period: float) -> list[float]:
        periods = period * np.arange(2, _MOST_SKIPPED)
        return periods[2 * _FEWEST_TURNS * periods < self.span].tolist()

    def best(self, calendar: Sequence[float], found: Sequence[float], sure: float) -> float | None:
        """A period of the calendar's, or one that has the strongest peak among its harmonics. Its log
        odds must reach `sure`, after paying for any search."""
        if self.strength.max() < max(_CLEAR, math.log(len(self.x)) * (not calendar)):
            return None
        peak, step, search = self.peak(), self.usual, math.log(len(self.x) / 4)
        options = [(self.assess(period)[0] + 2.0, period) for period in calendar]
        # The calendar is believed where it has the peak, though a cycle whose shape varies may shift that a
        # little.
        near = [p for p in calendar for order in (1, 2) if abs(order / p - 1 / peak) < 0.3 / self.span]
        multiples = [peak, *self._multiples(peak)]
        # No harmonic counts for more than a cycle of its own would cost, or unrelated peaks would be joined.
        period = max(multiples, key=lambda p: self.assess(p, search + sure)[0] - math.log(p))
        explained = {p: self._explained(p) for p in multiples if p <= period}
        period = next((p for p in explained if explained[p] > _BULK * max(explained.values())), period)
        odds = self.assess(period)[0]
        if near and odds > sure:
            return near[0]
        if max(options, default=(-np.inf,))[0] > max(sure, odds - search):
            return max(options)[1]
        if odds < search + sure:
            return None
        nested = [other * max(round(period / other), 1) for other in found]
        return self.refine(period, self.shown(period)[:4], [*calendar, *nested, round(period / step) * step])


def find(
    x: NDArray[Any],
    z: NDArray[Any],
    dated: bool,
    known: Sequence[Cycle] = (),
    given: Sequence[float] | None = None,
    searches: int = 1,
) -> list[Cycle]:
    """The `known` cycles and any more in z; or those of the `given` periods. Each has more harmonics than it
    shows, for the sampler to choose among. `searches` is the number of series that are being searched."""
    x, z, cycles = x[:_LONGEST] - x[0], z[:_LONGEST], dict(known)
    step = spacing(x)
    if len(x) < 16 or x[-1] < 15 * step or not np.ptp(z):
        return [
            Cycle(period, cycles.get(period, min(6, most_harmonics(period, step))))
            for period in given or cycles
        ]
    calendar = [period for period in CALENDAR if dated and 1.9 * step < period < x[-1] / 1.9]
    middle = ndimage.median_filter(z, 5, mode="mirror")
    limit = 2 * np.quantile(np.abs(np.diff(z)), 0.75) or np.inf
    whole = _Spectrum(x, step, np.diff(middle + (z - middle).clip(-limit, limit)))

    def sharp(period: float) -> bool:
        """Whether it has so many harmonics that a peak near any of them is likely to be its own."""
        return len(whole.shown(period)) > 2

    def left() -> _Spectrum:
        if not cycles:
            return whole
        own = frequencies([Cycle(*each) for each in cycles.items()])
        shown = [
            each if sharp(p) else np.append(whole.shown(p), 1) / p
            for p, each in zip(cycles, own, strict=True)
        ]
        return _Spectrum(x, step, whole.moves - whole.regress(np.concatenate(own)), np.concatenate(shown))

    def add(period: float, spectrum: _Spectrum) -> None:
        count = max(spectrum.assess(period)[1] * 3 // 2 + 3, cycles.get(period, 0))
        cycles[period] = min(count, most_harmonics(period, step))

    for period in sorted(given or ()):
        add(period, left())
    for _ in range(_MOST_CYCLES if given is None else 0):
        spectrum = left()
        if (best := spectrum.best(calendar, list(cycles), _SURE + 2 * math.log(searches))) is None:
            break
        period = best
        for other in cycles:  # it may be one more harmonic of a cycle in hand
            order = round(other / period)
            turns = abs(order / other - 1 / period) * x[-1]
            if 0 < order <= most_harmonics(other, step) and turns < (1.0 if sharp(other) else 0.15):
                cycles[other] = min(max(cycles[other], 2 * order), most_harmonics(other, step))
                break
        else:
            for other in cycles.keys() - set(calendar):  # or one in hand may be its low harmonic
                if (
                    1 < (order := round(period / other)) <= _LOW
                    and abs(order / period - 1 / other) < 1 / x[-1]
                ):
                    cycles[period] = max(order * cycles.pop(other), cycles.get(period, 0))
            add(period, spectrum)
            for part in calendar:
                if part < period and (period / part) % 1 == 0 and spectrum.assess(part)[0] > 2 * _CLEAR:
                    add(part, spectrum)
    return sorted(Cycle(*each) for each in cycles.items())
