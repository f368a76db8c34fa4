"""When to adapt, when to sample on and when to stop. It depends on the draws alone, never on a clock."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from jaxrj.priors.settings import choice, integer
from jaxrj.results.diagnostics import Diagnostics
from jaxrj.run.protocol import Plan

_FAR = 5.0  # draws this many times short of enough become warm-up: retuning is worth more than they are
_FEWEST_STEPS, _MOST_STEPS = 512, 200_000
_APART = 1.1  # a nested R-hat at which superchains plainly disagree


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asked of a run; None leaves it to the driver."""

    chains: int | None = None
    draws: int | None = None
    warmup: int | None = None
    seed: int = 0
    tempering: bool | None = None

    def __post_init__(self) -> None:
        for name, least in ("chains", 1), ("draws", 1), ("warmup", 0):
            if vars(self)[name] is not None:
                vars(self)[name] = integer(name, vars(self)[name], least)
        vars(self)["seed"] = integer("seed", self.seed)
        choice("tempering", self.tempering, (None, True, False))
        if self.chains == 1 and self.draws is None:
            raise ValueError(
                "chains=1 leaves nothing to judge convergence by. Use more chains, or give draws."
            )


class Stage(NamedTuple):
    """A stretch of `total` steps: a "window" of warm-up, a "trial" that tests whether more is needed, or
    "sampling"."""

    name: str
    total: int
    window: int = 0


class Decision(NamedTuple):
    stage: Stage | None  # None ends the run
    adapt: bool = False  # whether the draws so far are warm-up
    stuck: bool = False  # whether these chains are unlikely ever to agree


@dataclasses.dataclass(frozen=True)
class Schedule:
    plan: Plan
    request: Request
    chains: int

    def _windows(self) -> list[int]:
        """The plan's windows; or doubling ones that fill a given warm-up, the last taking what is left."""
        if (left := self.request.warmup) is None:
            return list(self.plan.warmup)
        windows, size = [], self.plan.warmup[0]
        while left:
            windows.append(size if left >= 2 * size else left)
            left, size = left - windows[-1], 2 * size
        return windows

    def after_windows(self, done: int) -> Stage:
        if done < len(windows := self._windows()):
            return Stage("window", windows[done], done)
        if self.request.draws is None:
            return Stage("sampling", max(self.plan.first_check, self.plan.first_draws // self.chains))
        if self.request.warmup is None:
            return Stage("trial", self.plan.first_check)
        return Stage("sampling", self.request.draws)

    def after(self, stage: Stage, found: Diagnostics, mean_k: float) -> Decision:
        """What follows a trial or a stretch of sampling."""
        plan, draws, total = self.plan, self.request.draws, stage.total
        limit = plan.most_steps or int(np.clip(plan.work / (mean_k + 1), _FEWEST_STEPS, _MOST_STEPS))
        left = int(limit / max(plan.cost, 1.0)) - found.warmup - found.draws
        unsettled = found.drifting or found.shortfall > _FAR
        rhat = max(found.nested_rhat.values(), default=1.0)
        if draws is not None:
            if stage.name == "sampling":
                return Decision(None)
            if unsettled and 2 * total <= min(left, max(draws, 16 * plan.first_check)):
                return Decision(Stage("trial", 2 * total), adapt=True)
            return Decision(Stage("sampling", draws), adapt=True, stuck=rhat > _APART)
        if found.converged or left <= 0:
            return Decision(None, stuck=not found.converged and rhat >= 1.01)
        stuck = rhat > _APART and total >= 16 * plan.first_check and total * found.shortfall > left
        if self.request.warmup is None and unsettled and left >= 4 * total:
            return Decision(Stage("sampling", 2 * total), adapt=True, stuck=stuck)
        wanted = total * float(np.clip(found.shortfall, 1.25, 2.0))
        total = min(math.ceil(wanted / plan.chunk) * plan.chunk, total + left)
        return Decision(Stage("sampling", total), stuck=stuck)
