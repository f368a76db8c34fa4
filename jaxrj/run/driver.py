"""`sample`: warm up, then run until the diagnostics are met."""

import dataclasses
import math
import warnings
from typing import Any

import jax
import numpy as np

from jaxrj.priors.settings import integer
from jaxrj.run.chains import SUPERCHAINS, Chains, default_chains
from jaxrj.run.diagnostics import Diagnostics, diagnose
from jaxrj.run.progress import Report, progress_bar
from jaxrj.run.protocol import Model, Problem
from jaxrj.run.record import Record

_FAR = 5.0  # draws this many times short of enough become warm-up: retuning is worth more than they are
_FEWEST_STEPS, _MOST_STEPS = 512, 200_000


class ConvergenceWarning(UserWarning):
    """A run ended before its diagnostics were met."""


def sample(
    model: Model,
    y: Any,
    x: Any = None,
    *,
    data: Any = None,
    chains: int | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Any:
    """Draw from a model's posterior, and return its fit.

    Args:
        model: what to fit, such as `Changepoints()`.
        y: the observations, with NaN where one is missing.
        x: where they were made: numbers or dates. Defaults to a Series' index, or 0 … n-1.
        data: further per-observation arrays that the model asks for.
        chains: how many to run. The default suits the device.
        draws: per chain. By default the run goes on until nested R-hat is under 1.01, 400 effective draws
            are in hand and every monitored probability has a Monte Carlo error under 0.01.
        warmup: steps to discard first. By default, as many as the chains need to agree.
        seed: the same seed gives the same fit, for the same `chains` and kind of device.
        progress: whether to show a bar on standard error. By default, only on a terminal.

    A run that ends without meeting the diagnostics raises a `ConvergenceWarning`.
    """
    seed = integer("seed", seed)
    draws = None if draws is None else integer("draws", draws, 1)
    warmup = None if warmup is None else integer("warmup", warmup)
    chains = None if chains is None else integer("chains", chains, 1)
    if chains == 1 and draws is None:
        raise ValueError("chains=1 leaves nothing to judge convergence by. Use more chains, or give draws.")
    if isinstance(model, type) or not hasattr(model, "bind"):
        raise ValueError(f"model must be a model, such as jaxrj.Changepoints(), not {model!r}.")
    with jax.enable_x64(True):
        problem = model.bind(y, x, data)
        with progress_bar(progress) as report:
            fit = run(problem, np.random.SeedSequence(seed), chains, draws, warmup, report)
    if not fit.converged:
        warnings.warn(fit.verdict(), ConvergenceWarning, stacklevel=2)
    return fit


def run(
    problem: Problem,
    seed: np.random.SeedSequence,
    chains: int | None,
    draws: int | None,
    warmup: int | None,
    report: Report,
) -> Any:
    for_start, for_chains, for_finish = seed.spawn(3)
    count = chains or default_chains(problem.plan)
    superchain = np.arange(count) * min(count, SUPERCHAINS) // count
    start = problem.start(np.random.default_rng(for_start), int(superchain[-1]) + 1)
    start = dataclasses.replace(start, states=jax.tree.map(lambda x: np.asarray(x)[superchain], start.states))
    population = Chains(problem, start, for_chains.generate_state(count, np.uint64), superchain)
    record, diagnostics = _follow_schedule(population, draws, warmup, report)
    return problem.finish(np.random.default_rng(for_finish), population.ensemble, record, diagnostics)


def _windows(first: tuple[int, ...], warmup: int | None) -> list[int]:
    """The plan's windows; or doubling ones that fill a given warm-up, the last taking what is left."""
    if warmup is None:
        return list(first)
    windows, size = [], first[0]
    while warmup:
        windows.append(size if warmup >= 2 * size else warmup)
        warmup, size = warmup - windows[-1], 2 * size
    return windows


def _follow_schedule(
    chains: Chains, draws: int | None, warmup: int | None, report: Report
) -> tuple[Record, Diagnostics]:
    plan = chains.problem.plan
    record = chains.new_record()

    def advance(stage: str, total: int) -> None:
        chains.advance(record, total - record.draws, lambda done: report(stage, done, total))

    def judge() -> Diagnostics:
        return diagnose(record, chains.step - record.draws, plan.events)

    def steps_left() -> int:
        limit = plan.work / (record.scalars["k"][:, -1].mean() + 1)
        return int(np.clip(limit, _FEWEST_STEPS, _MOST_STEPS)) - chains.step

    for window in _windows(plan.warmup, warmup):
        advance("Warming up", window)
        record = chains.adapt(record)

    total = plan.first_check
    if draws is not None:
        while warmup is None:
            advance("Warming up", total)
            found, total = judge(), 2 * total
            settled = found.shortfall < _FAR and not found.drifting
            affordable = total <= min(steps_left(), max(draws, 16 * plan.first_check))
            record = chains.adapt(record)
            if settled or not affordable:
                break
        advance("Sampling", draws)
        return record, judge()

    while True:
        advance("Sampling", total)
        found, left = judge(), steps_left()
        if found.converged or left <= 0:
            return record, found
        if warmup is None and (found.drifting or found.shortfall > _FAR) and left >= 4 * total:
            record, total = chains.adapt(record), 2 * total
        else:
            wanted = total * float(np.clip(1.1 * found.shortfall, 1.25, 3.0))
            total = min(math.ceil(wanted / plan.chunk) * plan.chunk, total + left)
