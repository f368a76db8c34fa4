"""The candidates, their prior odds, and the verdict."""

import math
from typing import NamedTuple

import numpy as np

from jaxrj.changepoints.choice import drift, screen
from jaxrj.changepoints.choice.search import Assessment, Search
from jaxrj.changepoints.choice.together import for_each_column
from jaxrj.changepoints.families import (
    Binomial,
    Exponential,
    Family,
    Gamma,
    Gaussian,
    Linear,
    Poisson,
    Robust,
)
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.families.criticism import misshapen
from jaxrj.changepoints.families.normal_noise import NormalNoise

DATA_NAMES = ("exposure", "trials")
_OPTION = -3.0  # the log prior odds of each step away from the simplest families
_CLOSE = 30.0  # in log odds, as is the next
_CAUTION = math.log(20)
_EXTENSIONS = ("autocorrelated", "trend", "variance")


class Choice(NamedTuple):
    family: Family  # with its defaults still to settle
    series: Series  # less any spikes that were set aside
    remarks: list[str]


class Entry(NamedTuple):
    score: float  # the log posterior of the family, up to a constant
    family: Family
    found: Assessment
    log_odds: float


def _normal(options: set[str]) -> Family:
    correlated, varying = "autocorrelated" in options, "variance" in options
    if "trend" in options:
        return Linear(correlated, shared_noise=not varying)
    return Gaussian("both" if varying else "mean", correlated)


class Contest:
    """Families entered one at a time, each searching from the changes that the leader found."""

    def __init__(self, series: Series, spikes: np.ndarray) -> None:
        self.entries: list[Entry] = []
        self.counts = series
        self.measurements, self.log_volume = screen.unrounded(series)
        self.cleaned = self.measurements.part(~spikes)
        self.log_spikes = screen.spike_log_density(self.measurements, spikes) + 3 * _OPTION * spikes.any()

    @property
    def leader(self) -> Entry:
        return max(self.entries, key=lambda entry: entry.score)

    def enter(self, family: Family, log_odds: float, after: Entry | None = None) -> Entry:
        series, offset = self.measurements, log_odds + self.log_volume
        if isinstance(family, Poisson):
            series, offset = self.counts, log_odds
        elif isinstance(family, NormalNoise):
            series, offset = self.cleaned, offset + self.log_spikes
        hints, rival = None, -np.inf
        if self.entries:
            found, rival = (after or self.leader).found, self.leader.score - offset
            hints = np.unique(np.searchsorted(series.index, found.series.index[found.changes]))
            hints = hints[(hints > 0) & (hints < len(series.y))]
        found = Search(for_each_column(family, series), series).run(hints, rival)
        self.entries.append(Entry(found.log_evidence + offset, family, found, log_odds))
        return self.entries[-1]

    def enter_normal(self) -> None:
        """The plain Gaussian, each extension of it, and then the best with others that helped."""
        plain = self.enter(Gaussian(), 0.0)
        scores = {name: self.enter(_normal({name}), _OPTION, plain).score for name in _EXTENSIONS}
        first, *others = sorted(scores, key=lambda name: -scores[name])
        options = {first}
        for name in others if scores[first] > plain.score else ():
            best = self.leader
            if self.enter(_normal(options | {name}), _OPTION * (len(options) + 1)).score > best.score:
                options.add(name)

    def enter_all(self) -> None:
        y = self.counts.y
        if not self.counts.data:
            self.enter_normal()
            plain = self.entries[0]
            self.enter(Exponential(), -1.0, plain)
            # Levels within a factor of 1.5 of each other leave multiplicative noise no different from added.
            if (self.measurements.y > 0).all() and (y.max(axis=0) > 1.5 * y.min(axis=0)).all():
                self.enter(Gamma(), 2 * _OPTION)
        if self.counts.data or ((y >= 0) & (y % 1 == 0) & (y < 1e9)).all():
            self.enter(Poisson(), 1.0)
            self.enter(Poisson(overdispersed=True), 0.0)
        found = self.leader.found
        spiky = len(found.series.y) < len(y) or (np.diff(found.edges) <= 2).any()
        if not self.counts.data and (spiky or misshapen(found.residuals())):
            self.enter(Robust(drift=0.0), 3 * _OPTION)

    def rematch(self) -> None:
        """A simpler family that came close may only have missed the leader's changes."""
        leader = self.leader
        close = [e for e in self.entries if e.log_odds > leader.log_odds and e.score > leader.score - _CLOSE]
        if close:
            before = max(close, key=lambda entry: entry.score)
            after = self.enter(before.family, before.log_odds)
            loser = min(before, after, key=lambda entry: entry.score)
            self.entries = [entry for entry in self.entries if entry is not loser]

    def verdict(self) -> tuple[Entry, str]:
        """The winner, and why. A false change costs more than a missed one, so the leader must be well ahead
        of any family that explains the series with none."""
        first, *others = sorted(self.entries, key=lambda entry: -entry.score)
        calm = next((entry for entry in (first, *others) if not len(entry.found.changes)), first)
        chose = f"from {len(self.entries)} candidates"
        if calm is not first and calm.score > first.score - _CAUTION:
            reason = f"{first.family.describe()} fits a little better, but needs more changes"
            return calm, f"Chose {calm.family.describe()} {chose}. {reason}."
        digits = (first.score - others[0].score) / math.log(10)
        odds = f"{10**digits:.0f}" if digits < 3 else f"10^{digits:.0f}"
        reason = f"at odds of about {odds} to 1 over {others[0].family.describe()}"
        return first, f"Chose {first.family.describe()} {chose}, {reason}."


def _binomial(series: Series) -> Choice:
    inflation, error = max(Binomial().overdispersion(column) for column in series.columns())
    if "trials" in series.data and inflation > 1 + 2 * error:
        family = Binomial(inflation=inflation)
        return Choice(family, series, [f"Chose {family.describe()}: y varies more than its trials allow."])
    reason = "data has trials" if series.data else "y holds only 0 and 1"
    return Choice(Binomial(), series, [f"Chose Binomial, as {reason}."])


def implied(series: Series) -> Family | None:
    """The kind of family that the arrays in `data` call for."""
    if len(series.data) > 1:
        raise ValueError("data has both 'exposure' and 'trials', which no family takes. Pass one.")
    return Poisson() if "exposure" in series.data else Binomial() if series.data else None


def choose(series: Series) -> Choice:
    if family := implied(series):
        for_each_column(family, series).with_defaults(series)
    elif not np.ptp(series.y, axis=0).any():
        return Choice(Gaussian(), series, ["Chose Gaussian, as y is constant."])
    if "exposure" not in series.data and (family or ((series.y == 0) | (series.y == 1)).all()):
        return _binomial(series)

    heights = np.zeros(len(series.y)) if series.data else screen.spike_heights(series)
    chosen = screen.excerpt(heights)
    contest = Contest(series.part(chosen), heights[chosen] != 0)
    contest.enter_all()
    contest.rematch()
    leader, reason = contest.verdict()
    family, remarks = leader.family, [reason]
    if isinstance(family, NormalNoise) and heights.any():
        series, spikes = series.part(heights == 0), series.index[heights != 0]
        listed = ", ".join(map(str, spikes[:5])) + ", …" * (len(spikes) > 5)
        remarks.append(f"Set aside as spikes, not changes: {len(spikes):,} of the points (index {listed}).")
    rivals = [entry.found for entry in contest.entries if entry.score > leader.score + 2 * _OPTION]
    if drift.wanders(leader.found, rivals):
        call = family.describe() + "()" * (family.describe() == family.name)
        family, remarks[0] = drift.outline(series), drift.REMARK.format(call)
    return Choice(family, series, remarks)
