"""One problem, from its starts to its fit."""

import copy
import dataclasses
import functools
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrj.jump.runtime import double_precision
from jaxrj.priors.settings import number
from jaxrj.results.diagnostics import SUPERCHAINS, Diagnostics, diagnose, superchains
from jaxrj.results.record import Record
from jaxrj.run.chains import Chains, observed_shapes
from jaxrj.run.checkpoint import Checkpoint
from jaxrj.run.chunk import size_of
from jaxrj.run.limits import host_memory
from jaxrj.run.machine import Machine
from jaxrj.run.progress import Report, silent
from jaxrj.run.protocol import Ensemble, Problem
from jaxrj.run.schedule import Decision, Request, Schedule, Stage
from jaxrj.run.tempering import tempered

_ENOUGH_SNAPSHOTS = 6144  # kept over all chains, when the user asked for no particular number of draws


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. `fit` has what was drawn until then. If nothing was, `has_draws` is false, and
    `fit` takes the chains' first step, which may have to compile."""

    def __init__(self, make_fit: Callable[[], Any], has_draws: bool) -> None:
        super().__init__("the draws so far are in this exception's .fit")
        self._make_fit, self.has_draws = make_fit, has_draws

    @functools.cached_property
    def fit(self) -> Any:
        with double_precision():
            return self._make_fit()


def deadline_after(seconds: float | None) -> float:
    """On the clock of `time.monotonic`."""
    return math.inf if seconds in (None, math.inf) else time.monotonic() + number("seconds", seconds, 0)


def _judge(chains: Chains) -> Diagnostics:
    return diagnose(chains.record, chains.step - chains.draws, chains.problem.plan.events)


class _Moment(NamedTuple):
    """Replaced in one assignment, so that an interrupt finds a whole one."""

    chains: Chains
    stage: Stage
    start: Ensemble
    tempers: bool
    discarded: Chains | None  # the last stretch of warm-up, until there are enough later draws


class Run:
    """Random numbers derive from the seed, the `series`' number, the chain and the step."""

    def __init__(
        self,
        problem: Problem,
        request: Request,
        machine: Machine,
        checkpoint: Checkpoint | None,
        series: int = 0,
    ) -> None:
        self._problem, self._request, self._machine, self._checkpoint = problem, request, machine, checkpoint
        self._for_start, self._for_chains, self._for_finish = np.random.SeedSequence(
            [request.seed, series]
        ).spawn(3)
        saved = checkpoint and checkpoint.header
        self._count = saved["chains"] if saved else request.chains or machine.default_chains(problem.plan)
        self._moment: _Moment | None = None

    @property
    def has_draws(self) -> bool:
        return self._moment is not None and bool(self._moment.chains.draws or self._moment.discarded)

    def _check_memory(self, start: Ensemble, timed: bool) -> None:
        draws = (not timed and self._request.draws) or self._problem.plan.first_check
        state = size_of(start.states) / len(jax.tree.leaves(start.states)[0])
        # Joining and diagnosing the draws holds a few copies of them.
        need = 4 * self._count * (state + draws * size_of(observed_shapes(start).scalars))
        if need > host_memory():
            raise ValueError(
                f"{self._count:,} chains × {draws:,} draws need about {need / 2**30:,.1f} GiB, and this "
                f"process may use {host_memory() / 2**30:,.1f}. Ask for fewer chains or draws."
            )

    def _begin(self, timed: bool, discarded: Chains | None = None) -> _Moment:
        """From the checkpoint if there is one; or afresh with tempering, in place of `discarded` chains."""
        saved = self._checkpoint.header if self._checkpoint and not discarded else None
        tempers = saved["tempered"] if saved else bool(discarded or self._request.tempering)
        problem, count = tempered(self._problem) if tempers else self._problem, self._count
        start = problem.start(np.random.default_rng(self._for_start), min(count, SUPERCHAINS))
        if self._request.chains or self._request.draws:
            self._check_memory(start, timed)
        superchain = superchains(count)
        ensemble = dataclasses.replace(
            start, states=jax.tree.map(lambda x: np.asarray(x)[superchain], start.states)
        )
        record, step = Record(superchain, problem.plan.padding), 0
        stage = Schedule(problem.plan, self._request, count).after_windows(0)
        if saved and self._checkpoint:
            ensemble, record, step, stage = self._checkpoint.restore(ensemble, record)
        seeds = self._for_chains.generate_state(count, np.uint64)
        chains = Chains(problem, self._machine, seeds, ensemble, record, step)
        return _Moment(chains, stage, start, tempers, discarded)

    def save(self, finished: bool = False) -> None:
        if self._checkpoint and self._moment:
            self._checkpoint.write(*self._moment[:4], finished)

    def _finish(self, chains: Chains, found: Diagnostics) -> Any:
        states = chains.problem.plan.whole_states
        ensemble = chains.continued(min(states, self._count * chains.step // 8) if found.stopped else states)
        return chains.problem.finish(np.random.default_rng(self._for_finish), ensemble, chains.record, found)

    def cut_short(self, reason: str) -> Any:
        """The fit of the draws so far, after a first step if there are none."""
        if not self.has_draws and (fit := self.proceed(silent, -math.inf)) is not None:
            return fit
        assert self._moment is not None
        chains, stage, _, _, discarded = self._moment
        warming_up = discarded is not None or stage.name != "sampling"
        found = dataclasses.replace(_judge(discarded or chains), stopped=reason, warming_up=warming_up)
        return self._finish(discarded or chains, found)

    def _decide(self, chains: Chains, stage: Stage) -> tuple[Decision, Diagnostics | None]:
        schedule = Schedule(chains.problem.plan, self._request, self._count)
        if stage.name == "window":
            return Decision(schedule.after_windows(stage.window + 1), adapt=True), None
        found = _judge(chains)
        return schedule.after(stage, found, chains.record.scalars["k"][:, -1].mean()), found

    def _next(self, moment: _Moment, report: Report, seconds: float) -> Any:
        """One round of steps, or one decision. Returns the fit if that was the last."""
        chains, stage, discarded = copy.copy(moment.chains), moment.stage, moment.discarded
        if chains.draws < stage.total:
            asked = stage.name == "sampling" and self._request.draws
            chains.advance(stage.total, np.inf if asked else _ENOUGH_SNAPSHOTS, seconds)
            if discarded and chains.draws >= min(discarded.draws, chains.problem.plan.first_check):
                discarded = None
            self._moment = moment._replace(chains=chains, discarded=discarded)
            report("Sampling" if stage.name == "sampling" else "Warming up", chains.draws, stage.total)
            return None
        decision, found = self._decide(chains, stage)
        if decision.stuck and self._request.tempering is None and chains.problem.plan.tempers:
            self._moment = self._begin(seconds < math.inf, discarded=chains)
        elif decision.stage is None:
            assert found is not None
            self.save(finished=True)
            return self._finish(chains, found)
        else:
            if decision.adapt:
                discarded = moment.chains
                chains.adapt()
            self._moment = moment._replace(chains=chains, stage=decision.stage, discarded=discarded)
        return None

    def warm_up(self) -> Ensemble:
        """The chains as they stand when sampling would begin."""
        self._moment = self._begin(timed=False)
        while self._moment.stage.name != "sampling":
            self._next(self._moment, silent, math.inf)
        return self._moment.chains.ensemble

    def proceed(self, report: Report, deadline: float) -> Any:
        """The fit, or None if the deadline came first. There are draws by then, and the run can go on."""
        self._moment = self._moment or self._begin(deadline < math.inf)
        while True:
            due = self._checkpoint is not None and self._checkpoint.is_due()
            due, seconds = self._machine.gather((due, deadline - time.monotonic()))[0]
            if (late := seconds <= 0 and self.has_draws) or due:
                self.save()
            if late:
                return None
            if (fit := self._next(self._moment, report, seconds)) is not None:
                return fit
