"""Problems from their starts to their fits. Each stage of the work is done for many of them at once."""

import collections
import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrj.jump.runtime import double_precision
from jaxrj.priors.settings import number
from jaxrj.results.diagnostics import SUPERCHAINS, Diagnostics, diagnose, superchains
from jaxrj.results.record import Record
from jaxrj.run import rounds
from jaxrj.run.chains import Chains
from jaxrj.run.checkpoint import Checkpoint
from jaxrj.run.chunk import size_of
from jaxrj.run.limits import host_memory
from jaxrj.run.machine import Machine
from jaxrj.run.progress import Report, silent
from jaxrj.run.protocol import NAN_REMEDY, Ensemble, Problem
from jaxrj.run.rounds import Goal
from jaxrj.run.schedule import Decision, Request, Schedule, Stage
from jaxrj.run.tempering import tempered

_START, _CHAINS, _FINISH = range(3)  # the uses of random numbers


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


@contextlib.contextmanager
def blaming(label: str) -> Iterator[None]:
    """Says which series, if there is a `label`, a ValueError is about."""
    try:
        yield
    except ValueError as error:
        if not label:
            raise
        raise ValueError(f"{label}: {error}") from error


class _Moment(NamedTuple):
    """Replaced in one assignment, so that an interrupt finds a whole one."""

    chains: Chains
    stage: Stage
    start: Ensemble
    tempers: bool
    discarded: Chains | None  # the last stretch of warm-up, until there are enough later draws


@dataclasses.dataclass(eq=False)
class Run:
    """Random numbers derive from the seed, the `series`' number, the chain and the step."""

    problem: Problem
    request: Request
    machine: Machine
    checkpoint: Checkpoint | None = None
    series: int = 0
    label: str = ""
    moment: _Moment | None = None
    fit: Any = None

    @property
    def now(self) -> _Moment:
        assert self.moment is not None
        return self.moment

    @property
    def has_draws(self) -> bool:
        return self.moment is not None and bool(self.moment.chains.draws or self.moment.discarded)

    def seeds(self, use: int) -> np.random.SeedSequence:
        return np.random.SeedSequence([self.request.seed, self.series], spawn_key=[use])

    def save(self, finished: bool = False) -> None:
        if self.checkpoint and self.moment and not (self.machine.whole and jax.process_index()):
            self.checkpoint.write(*self.moment[:4], finished or self.fit is not None)

    def cut_short(self, reason: str) -> Any:
        """The fit of the draws so far, after a first step if there are none."""
        if not self.has_draws:
            proceed([self], silent, -math.inf)
        if self.fit is not None:
            return self.fit
        chains, stage, _, _, discarded = self.now
        warming_up = discarded is not None or stage.name != "sampling"
        found = dataclasses.replace(_judge([discarded or chains])[0], stopped=reason, warming_up=warming_up)
        return _finish([self], [discarded or chains], [found])[0]

    def warm_up(self) -> Ensemble:
        """The chains as they stand when sampling would begin."""
        _begin([self], timed=False)
        while self.now.stage.name != "sampling":
            _next([self], silent, math.inf)
        return self.now.chains.ensemble


def _for_each(
    method: str, runs: Sequence[Run], problems: Sequence[Problem], *arguments: Sequence[Any]
) -> list[Any]:
    """Every problem's `method`, for all those of a class at once where it can be."""
    results, groups = {}, collections.defaultdict(list)
    for run, problem, *own in zip(runs, problems, *arguments, strict=True):
        if hasattr(problem, f"{method}_many"):
            groups[type(problem)].append((run, problem, *own))
        else:
            with blaming(run.label):
                results[run] = getattr(problem, method)(*own)
    for kind, group in groups.items():
        members, *columns = zip(*group, strict=True)
        results.update(zip(members, getattr(kind, f"{method}_many")(*columns), strict=True))
    return [results[run] for run in runs]


def _check_memory(chains: Chains, draws: int, count: int) -> None:
    state = size_of(chains.states) / len(jax.tree.leaves(chains.states)[0])
    # Joining and diagnosing the draws holds a few copies of them.
    need = 4 * count * (state + draws * size_of(chains.setup.observed.scalars))
    if need > host_memory():
        raise ValueError(
            f"{count:,} chains × {draws:,} draws need about {need / 2**30:,.1f} GiB, and this "
            f"process may use {host_memory() / 2**30:,.1f}. Ask for fewer chains or draws."
        )


def _begin(runs: Sequence[Run], timed: bool) -> None:
    """From the checkpoint if there is one. A run that has begun before starts afresh, with tempering."""
    headers = [run.checkpoint.header if run.checkpoint else None for run in runs]
    problems, counts = [], []
    for run, saved in zip(runs, headers, strict=True):
        tempers = run.moment or (saved["tempered"] if saved else run.request.tempering)
        problems.append(tempered(run.problem) if tempers else run.problem)
        counts.append(
            saved["chains"] if saved else run.request.chains or run.machine.default_chains(run.problem.plan)
        )
    rngs = [np.random.default_rng(run.seeds(_START)) for run in runs]
    starts = _for_each("start", runs, problems, rngs, [min(count, SUPERCHAINS) for count in counts])
    for run, saved, problem, count, start in zip(runs, headers, problems, counts, starts, strict=True):
        request, superchain = run.request, superchains(count)
        seeds, record = (
            run.seeds(_CHAINS).generate_state(count, np.uint64),
            Record(superchain, problem.plan.padding),
        )
        if request.chains or request.draws:
            draws = (not timed and request.draws) or problem.plan.first_check
            _check_memory(Chains.of(problem, seeds, start, record, 0), draws, count)
        states = jax.tree.map(lambda x, superchain=superchain: np.asarray(x)[superchain], start.states)
        ensemble, step = dataclasses.replace(start, states=states), 0
        stage = Schedule(problem.plan, request, count).after_windows(0)
        if saved and run.checkpoint and not run.moment:
            with blaming(run.label):
                ensemble, record, step, stage = run.checkpoint.restore(ensemble, record)
        chains = Chains.of(problem, seeds, ensemble, record, step)
        run.moment = _Moment(
            chains, stage, start, problem is not run.problem, run.moment.chains if run.moment else None
        )


def _advance(runs: Sequence[Run], goals: Sequence[Goal], seconds: float) -> dict[int, Chains]:
    """One round for the chains that have gone least far, and for as many of their kind as go with them. They
    are returned by their places in `goals`."""
    order = sorted(range(len(goals)), key=lambda place: goals[place].chains.step)
    kind = goals[order[0]].chains.setup.kind
    order = [place for place in order if goals[place].chains.setup.kind == kind]
    advanced = rounds.advance(runs[0].machine, [goals[place] for place in order], seconds)
    for place, chains in zip(order, advanced, strict=False):
        if chains.invalid:
            with blaming(runs[place].label):
                raise ValueError(
                    "loglikelihood returned NaN (or +inf) during sampling, at values that the priors allow. "
                    + NAN_REMEDY
                )
    return dict(zip(order, advanced, strict=False))


def _judge(each: Sequence[Chains]) -> list[Diagnostics]:
    return diagnose([(own.record, own.step - own.draws, own.problem.plan.events) for own in each])


def _continued(runs: Sequence[Run], each: Sequence[Chains], counts: Sequence[float]) -> list[Ensemble]:
    """The ensembles, with the states of as many further steps as make at least `counts` in all."""
    each, states = list(each), [[chains.states] for chains in each]
    while waiting := [i for i, count in enumerate(counts) if len(states[i]) * len(each[i].seeds) < count]:
        goals = [Goal(each[i], each[i].draws + 1, 1) for i in waiting]
        for place, chains in _advance([runs[i] for i in waiting], goals, math.inf).items():
            index = waiting[place]
            grown, each[index] = chains.step == each[index].step, chains
            states[index] = [*([] if grown else states[index]), chains.states]
    return [
        dataclasses.replace(chains.ensemble, states=jax.tree.map(lambda *parts: np.concatenate(parts), *own))
        for chains, own in zip(each, states, strict=True)
    ]


def _finish(runs: Sequence[Run], each: Sequence[Chains], found: Sequence[Diagnostics]) -> list[Any]:
    counts = [
        min(
            chains.problem.plan.whole_states,
            len(chains.seeds) * chains.step // 8 if own.stopped else math.inf,
        )
        for chains, own in zip(each, found, strict=True)
    ]
    rngs = [np.random.default_rng(run.seeds(_FINISH)) for run in runs]
    problems, records = [chains.problem for chains in each], [chains.record for chains in each]
    return _for_each("finish", runs, problems, rngs, _continued(runs, each, counts), records, found)


def _decision(run: Run, found: Diagnostics | None) -> Decision:
    chains, stage = run.now[:2]
    schedule = Schedule(chains.problem.plan, run.request, len(chains.seeds))
    if found is None:
        return Decision(schedule.after_windows(stage.window + 1), adapt=True)
    return schedule.after(stage, found, chains.record.scalars["k"][:, -1].mean())


def _decide(runs: Sequence[Run], timed: bool) -> None:
    """For runs that have all reached the end of a stage."""
    judged = [run for run in runs if run.now.stage.name != "window"]
    found = dict(zip(judged, _judge([run.now.chains for run in judged]), strict=True))
    stuck, finished, adapting = [], [], {}
    for run in runs:
        decision = _decision(run, found.get(run))
        if decision.stuck and run.request.tempering is None and run.now.chains.problem.plan.tempers:
            stuck.append(run)
        elif decision.stage is None:
            run.save(finished=True)
            finished.append(run)
        elif decision.adapt:
            adapting[run] = decision.stage
        else:
            run.moment = run.now._replace(stage=decision.stage)
    _begin(stuck, timed)
    each = [run.now.chains for run in adapting]
    arguments = [[getattr(chains, name) for chains in each] for name in ("problem", "ensemble", "record")]
    for run, chains, ensemble in zip(
        adapting, each, _for_each("adapt", [*adapting], *arguments), strict=True
    ):
        blank = Record(chains.record.superchain, chains.record.padding)
        run.moment = run.now._replace(
            chains=chains.moved(ensemble, blank), stage=adapting[run], discarded=chains
        )
    fits = _finish(finished, [run.now.chains for run in finished], [found[run] for run in finished])
    for run, fit in zip(finished, fits, strict=True):
        run.fit = fit


def _next(runs: Sequence[Run], report: Report, seconds: float) -> None:
    """One round of steps; or, once no run has any left in its stage, their decisions."""
    if not (moving := [run for run in runs if run.now.chains.draws < run.now.stage.total]):
        return _decide(runs, seconds < math.inf)
    goals = [Goal(run.now.chains, run.now.stage.total) for run in moving]
    for place, run in enumerate(moving):
        if run.now.stage.name == "sampling" and run.request.draws:
            goals[place] = goals[place]._replace(snapshots=math.inf)
    for place, chains in _advance(moving, goals, seconds / -(-len(moving) // runs[0].machine.width)).items():
        run = moving[place]
        stage, discarded = run.now.stage, run.now.discarded
        if discarded and chains.draws >= min(discarded.draws, chains.problem.plan.first_check):
            discarded = None
        run.moment = run.now._replace(chains=chains, discarded=discarded)
    report("Sampling" if stage.name == "sampling" else "Warming up", chains.draws, stage.total)


def proceed(runs: Sequence[Run], report: Report, deadline: float, left: int = 0) -> None:
    """Until at most `left` of the runs, which share a machine, have no `fit`; or until the deadline. They all
    have draws by then, and can go on."""
    _begin([run for run in runs if run.moment is None], deadline < math.inf)
    while len(runs := [run for run in runs if run.fit is None]) > left:
        due = [run.checkpoint is not None and run.checkpoint.is_due() for run in runs]
        due, seconds = runs[0].machine.gather((due, deadline - time.monotonic()))[0]
        waiting = [run for run in runs if seconds > 0 or not run.has_draws]
        for run, is_due in zip(runs, due, strict=True):
            if is_due or not waiting:
                run.save()
        if not waiting:
            return
        _next(waiting, report, seconds)
