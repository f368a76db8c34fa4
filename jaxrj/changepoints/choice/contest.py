"""The candidate families, their prior odds, and which of them wins."""

import math
from typing import NamedTuple

import numpy as np

from jaxrj.changepoints.choice import screen
from jaxrj.changepoints.choice.search import Assessment, Search
from jaxrj.changepoints.choice.together import for_each_column
from jaxrj.changepoints.families import (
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

_OPTION = -3.0  # the log prior odds of each step away from the simplest families
_SHORT = 100
_CLOSE = 30.0  # in log odds, as is the next
_CAUTION = math.log(20)
# Autocorrelation is usual in real series, and its wider prior on levels charges for it already.
_EXTENSIONS = {"autocorrelated": 0.0, "trend": 2 * _OPTION, "variance": _OPTION}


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

    def __init__(self, series: Series, heights: np.ndarray) -> None:
        spikes = heights != 0
        self.entries: list[Entry] = []
        self.counts = series
        self.measurements, self.log_volume = screen.unrounded(series)
        self.cleaned = self.measurements.part(~spikes)
        self.log_spikes = screen.spike_log_density(self.measurements, spikes) + 3 * _OPTION * spikes.any()

    @property
    def leader(self) -> Entry:
        return max(self.entries, key=lambda entry: entry.score)

    def near(self, margin: float) -> list[Entry]:
        """The entries within `margin` of the leader, itself included."""
        least = self.leader.score - margin
        return [entry for entry in self.entries if entry.score >= least]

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
        # In a few points any step looks like autocorrelation, so there independence gets the benefit.
        prior = _EXTENSIONS | {"autocorrelated": 2 * min(math.log(len(self.counts.y) / _SHORT), 0.0)}
        scores = {name: self.enter(_normal({name}), odds, plain).score for name, odds in prior.items()}
        first, *others = sorted(scores, key=lambda name: -scores[name])
        options = {first}
        for name in others if scores[first] > plain.score else ():
            best = self.leader
            odds = sum(prior[each] for each in (*options, name))
            if self.enter(_normal(options | {name}), odds).score > best.score:
                options.add(name)

    def enter_all(self) -> None:
        y = self.counts.y
        if not self.counts.data:
            self.enter_normal()
            plain = self.entries[0]
            self.enter(Exponential(), 0.0, plain)
            # Levels within a factor of 1.5 of each other leave multiplicative noise no different from added.
            if (self.measurements.y > 0).all() and (y.max(axis=0) > 1.5 * y.min(axis=0)).all():
                self.enter(Gamma(), 2 * _OPTION)
        if self.counts.data or ((y >= 0) & (y % 1 == 0) & (y < 1e9)).all():
            self.enter(Poisson(), 3.0)
            self.enter(Poisson(overdispersed=True), 2.0)
        found = self.leader.found
        spiky = len(found.series.y) < len(y) or (np.diff(found.edges) <= 2).any()
        if not self.counts.data and (spiky or misshapen(found.residuals())):
            # Its noise, and its candidate height for each segment, are fitted to the data at no charge.
            self.enter(Robust(drift=0.0), 3 * _OPTION - min(len(e.found.changes) for e in self.near(_CLOSE)))

    def rematch(self) -> None:
        """A simpler family that came close may only have missed the leader's changes."""
        leader = self.leader
        close = [
            entry for entry in self.near(_CLOSE) if entry is not leader and entry.log_odds >= leader.log_odds
        ]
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
        if calm is not first and calm.score > first.score - _CAUTION - min(len(first.found.changes) - 1, 5):
            reason = f"{first.family.describe()} fits a little better, but needs more changes"
            return calm, f"Chose {calm.family.describe()} {chose}. {reason}."
        digits = (first.score - others[0].score) / math.log(10)
        odds = f"{10**digits:.0f}" if digits < 3 else f"10^{digits:.0f}"
        reason = f"at odds of about {odds} to 1 over {others[0].family.describe()}"
        return first, f"Chose {first.family.describe()} {chose}, {reason}."


def with_any_trend(family: Family, series: Series) -> Family:
    """A `Gaussian` family for a long series, or its `Linear` counterpart if an overview favours that."""
    if not isinstance(family, Gaussian) or len(series.y) <= screen.LONG:
        return family
    sloping, means = Linear(family.autocorrelated, not family.own_noise), screen.overview(series)
    flat = Search(for_each_column(family, means), means).run()
    found = Search(for_each_column(sloping, means), means).run(flat.changes, flat.log_evidence)
    wins = found.log_evidence + _EXTENSIONS["trend"] > flat.log_evidence
    return sloping if wins and 2 * len(found.changes) <= len(flat.changes) else family
