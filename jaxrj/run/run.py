"""One problem, from its starts to its fit."""

import copy
import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from jaxrj.run.chains import Chains, observed_shapes, size_of
from jaxrj.run.checkpoint import Checkpoint
from jaxrj.run.diagnostics import Diagnostics, diagnose
from jaxrj.run.machine import Machine, host_memory
from jaxrj.run.progress import Report
from jaxrj.run.protocol import Ensemble, Problem
from jaxrj.run.record import Record
from jaxrj.run.schedule import Decision, Request, Schedule, Stage
from jaxrj.run.tempering import tempered

SUPERCHAINS = 16
_ENOUGH_SNAPSHOTS = 6144  # kept over all chains, when the user asked for no particular number of draws


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. `fit` has what was drawn until then, or is None if nothing was."""

    def __init__(self, run: "Run") -> None:
        super().__init__("the draws so far are in this exception's .fit")
        self._run = run

    @functools.cached_property
    def fit(self) -> Any:
        chains = self._run.moment[0]
        with jax.enable_x64(True):
            return self._run.finish(chains, _judge(chains)) if chains.draws else None


def _judge(chains: Chains) -> Diagnostics:
    return diagnose(chains.record, chains.step - chains.draws, chains.problem.plan.events)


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
        self._begin(saved["tempered"] if saved else bool(request.tempering), resume=bool(saved))

    def _check_memory(self, start: Ensemble) -> None:
        draws = self._request.draws or self._problem.plan.first_check
        state = size_of(start.states) / len(jax.tree.leaves(start.states)[0])
        # Joining and diagnosing the draws holds a few copies of them.
        need = 4 * self._count * (state + draws * size_of(observed_shapes(start).scalars))
        if need > host_memory():
            raise ValueError(
                f"{self._count:,} chains × {draws:,} draws need about {need / 2**30:,.0f} GiB, and this "
                f"machine has {host_memory() / 2**30:,.0f}. Ask for fewer chains or draws."
            )

    def _begin(self, tempers: bool, resume: bool = False) -> None:
        problem, count = tempered(self._problem) if tempers else self._problem, self._count
        start = problem.start(np.random.default_rng(self._for_start), min(count, SUPERCHAINS))
        if self._request.chains or self._request.draws:
            self._check_memory(start)
        superchain = np.arange(count) * min(count, SUPERCHAINS) // count
        ensemble = dataclasses.replace(
            start, states=jax.tree.map(lambda x: np.asarray(x)[superchain], start.states)
        )
        self._schedule = Schedule(problem.plan, self._request, count)
        record, step, stage = Record(superchain, problem.plan.padding), 0, self._schedule.after_windows(0)
        if resume and self._checkpoint:
            ensemble, record, step, stage = self._checkpoint.restore(ensemble, record)
        seeds = self._for_chains.generate_state(count, np.uint64)
        # One assignment, so that an interrupt finds a whole moment.
        self.moment = Chains(problem, self._machine, seeds, ensemble, record, step), stage, start, tempers

    def _save(self, finished: bool = False) -> None:
        if self._checkpoint:
            self._checkpoint.write(*self.moment, finished)

    def finish(self, chains: Chains, found: Diagnostics) -> Any:
        ensemble = chains.continued(chains.problem.plan.whole_states)
        return chains.problem.finish(np.random.default_rng(self._for_finish), ensemble, chains.record, found)

    def _decide(self, chains: Chains, stage: Stage) -> tuple[Decision, Diagnostics | None]:
        if stage.name == "window":
            return Decision(self._schedule.after_windows(stage.window + 1), adapt=True), None
        found = _judge(chains)
        return self._schedule.after(stage, found, chains.record.scalars["k"][:, -1].mean()), found

    def _proceed(self, report: Report) -> Any:
        """One round of steps, or one decision. Returns the fit if that was the last."""
        chains, stage, start, tempers = self.moment
        chains = copy.copy(chains)
        if chains.draws < stage.total:
            asked = stage.name == "sampling" and self._request.draws
            chains.advance(stage.total, np.inf if asked else _ENOUGH_SNAPSHOTS)
            self.moment = chains, stage, start, tempers
            report("Sampling" if stage.name == "sampling" else "Warming up", chains.draws, stage.total)
            return None
        decision, found = self._decide(chains, stage)
        if decision.stuck and not tempers and self._request.tempering is None and self._problem.plan.tempers:
            self._begin(tempers=True)
        elif decision.stage is None:
            assert found is not None
            self._save(finished=True)
            return self.finish(chains, found)
        else:
            if decision.adapt:
                chains.adapt()
            self.moment = chains, decision.stage, start, tempers
        return None

    def complete(self, report: Report) -> Any:
        try:
            while True:
                if self._checkpoint and self._machine.gather(self._checkpoint.is_due())[0]:
                    self._save()
                if (fit := self._proceed(report)) is not None:
                    return fit
        except KeyboardInterrupt:
            if (
                self._machine.whole and jax.process_count() > 1
            ):  # the other hosts can't be asked for their part
                raise
            self._save()
            raise Interrupted(self) from None
