"""`sample_many`: one model on many series, run together."""

import collections
import math
import os
import threading
import time
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrj.jump import compiled
from jaxrj.jump.runtime import double_precision
from jaxrj.run import hosts
from jaxrj.run.checkpoint import Checkpoint
from jaxrj.run.driver import ConvergenceWarning, require_model
from jaxrj.run.frames import as_pandas
from jaxrj.run.limits import cores
from jaxrj.run.machine import Machine, local_devices
from jaxrj.run.progress import progress_bar
from jaxrj.run.protocol import Model
from jaxrj.run.run import Interrupted, Run, blaming, deadline_after, proceed
from jaxrj.run.schedule import Request

_WORTH_COMPILING = 32  # series, for a program of their own
_WIDTH = {True: 16, False: 256}  # the most series that a device takes in one call, by `on_cpu`
_BATCH_POINTS = {True: 2**16, False: 2**22}  # the most observations in a batch of several series, likewise
_FEEDERS = 3  # the most cores that do the host's work for accelerators
_CALLS = 4  # that a batch fills, at the most


def _named(ys: Any) -> dict[Any, Any]:
    if hasattr(ys, "columns") and not ys.columns.is_unique:
        raise ValueError(f"ys has two columns named {ys.columns[ys.columns.duplicated()][0]!r}. Rename one.")
    if isinstance(ys, Mapping) or hasattr(ys, "columns"):
        return {name: ys[name] for name in ys}
    if isinstance(ys, str) or not np.iterable(ys):
        raise ValueError(f"ys must be a list, a dict or a DataFrame of series, not {ys!r}.")
    return dict(enumerate(ys))


def _for_each(argument: str, values: Any, names: list[Any], each: bool) -> list[Any]:
    """A value for every series, from one that they share or from one `each`."""
    if not each:
        return [values] * len(names)
    if isinstance(values, Mapping) or hasattr(values, "columns"):
        return [values[name] for name in names]
    if len(values) != len(names):
        raise ValueError(f"{argument} has {len(values)} entries for {len(names)} series. Pass one for each.")
    return list(values)


def _has_one_each(values: Any, names: list[Any], arrays: bool) -> bool:
    """Whether `values` is a list or table with an entry for each series, rather than one shared value."""
    if isinstance(values, Mapping) or hasattr(values, "columns"):
        return all(name in values for name in names)
    if isinstance(values, list | tuple):
        return all(value is None or isinstance(value, Mapping) or np.ndim(value) > 0 for value in values)
    return arrays and np.ndim(values) > 1 and len(values) == len(names)


def _machines(count: int) -> list[Machine]:
    """One for each thread. A spare keeps the devices busy while another works on the host. Widths are powers
    of 4, so that few programs are compiled."""
    devices, on_cpu = local_devices(), compiled.on_cpu()
    threads = 1 + (max(1, cores() // len(devices)) if on_cpu else min(cores(), _FEEDERS))
    width = 1
    while width < _WIDTH[on_cpu] and count > width * len(devices):
        if on_cpu and (count < _WORTH_COMPILING or count < 8 * width * len(devices) * threads):
            break  # each thread must have two batches, or slow series would leave cores idle
        width *= 4
    return [Machine(devices, False, width) for _ in range(threads)]


def _batches(lengths: dict[int, int], machines: list[Machine]) -> list[list[int]]:
    """Series of like lengths, the longest first, in enough batches for the threads to end together."""
    call = machines[0].width * len(machines[0].devices)
    most = call * int(np.clip(len(lengths) // (4 * call * len(machines)), 1, _CALLS))
    batches: list[list[int]] = []
    for index in sorted(lengths, key=lambda index: -lengths[index]):
        count = len(batches[-1]) + 1 if batches else math.inf
        if count > most or count * lengths[batches[-1][0]] > _BATCH_POINTS[compiled.on_cpu()]:
            batches.append([])
        batches[-1].append(index)
    return batches


def sample_many(
    model: Model,
    ys: Any,
    xs: Any = None,
    *,
    data: Any = None,
    chains: int | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    tempering: bool | None = None,
    seconds: float | None = None,
) -> Any:
    """Fit `model` to each series of `ys`. A list gives a list of fits; a dict or a DataFrame, a dict.

    Lengths may differ, and each series runs until it has converged itself. `xs` and `data` are either one
    value that all series share, or a list or dict like `ys` with one for each. `checkpoint` is a folder, with
    a file for each series. `seconds` limits the whole call, and the series share it. The other arguments are
    those of `sample`, and hold for each series.

    Ctrl-C raises `Interrupted`, whose `fit` is the list or dict so far, with None for a series not yet begun.
    """
    deadline = deadline_after(seconds)
    ys, xs, data = as_pandas(ys, in_time=True), as_pandas(xs), as_pandas(data)
    request, series = Request(chains, draws, warmup, seed, tempering), _named(ys)
    names, by_name = list(series), isinstance(ys, Mapping) or hasattr(ys, "columns")
    require_model(model)
    xs = _for_each("xs", xs, names, _has_one_each(xs, names, arrays=True))
    data = _for_each("data", data, names, _has_one_each(data, names, arrays=False))
    inputs, labels = list(zip(series.values(), xs, data, strict=True)), [f"Series {name!r}" for name in names]

    def checkpoint_of(index: int) -> Checkpoint | None:
        if checkpoint is None:
            return None
        return Checkpoint(Path(checkpoint, f"{index}.checkpoint"), model, inputs[index], request)

    if checkpoint is not None:
        Path(checkpoint).expanduser().mkdir(exist_ok=True)
    with double_precision():
        for index, label in enumerate(labels):
            with blaming(label):
                getattr(model, "check", model.bind)(*inputs[index])
                checkpoint_of(index)

    own = hosts.share(len(names))
    fits: dict[int, Any] = {}
    runs: dict[int, Run] = {}  # begun, and not finished
    machines, stop = _machines(len(own)), threading.Event()
    lengths = {index: len(y) if hasattr(y := inputs[index][0], "__len__") else 1 for index in own}
    queue = iter(_batches(lengths, machines))

    def begin(batch: list[int], machine: Machine) -> list[Run]:
        if hasattr(model, "bind_many"):
            problems = model.bind_many([inputs[index] for index in batch])
        else:
            problems = [model.bind(*inputs[index]) for index in batch]
        for index, problem in zip(batch, problems, strict=True):
            if len(names) >= _WORTH_COMPILING and hasattr(problem, "pad_less"):
                problem.pad_less()
            runs[index] = Run(problem, request, machine, checkpoint_of(index), index, labels[index])
        return [runs[index] for index in batch]

    def carry_on(stage: str, done: int, total: int) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        report("Series", len(fits) + sum(run.fit is not None for run in list(runs.values())), len(own))

    def take_turn(batch: list[Run], left: int) -> list[Run]:
        """Give the runs their share of the time that remains, or let all but `left` finish. Returns those
        that have no fit yet."""
        now, share = time.monotonic(), min(1, len(machines) * len(batch) / (len(own) - len(fits)))
        proceed(batch, carry_on, now + share * (deadline - now), left)
        late = time.monotonic() >= deadline
        if late and left:  # so that they all have draws, and are saved
            proceed([run for run in batch if run.fit is None], carry_on, deadline)
        for run in batch:
            if run.fit is not None or late:
                fits[run.series] = run.fit or run.cut_short("time limit")
                del runs[run.series]
        report("Series", len(fits), len(own))
        return [run for run in batch if run.series in runs]

    def work(machine: Machine) -> None:
        unfinished: collections.deque[list[Run]] = collections.deque()  # which stay with this machine
        slowest: list[Run] = []  # of the last batch. They join the next, so that no call goes half empty
        with double_precision(None if machine.mesh else machine.devices[0]):
            while not stop.is_set():
                if fresh := next(queue, None):
                    batch, left = slowest + begin(fresh, machine), machine.width // 4
                elif slowest or unfinished:
                    batch, left = slowest or unfinished.popleft(), 0
                else:
                    return
                if len(slowest := take_turn(batch, left)) > left:
                    unfinished.append(slowest)
                    slowest = []

    def arranged(found: list[Any]) -> Any:
        return dict(zip(names, found, strict=True)) if by_name else found

    def so_far() -> Any:
        cut = {index: run.cut_short("interrupt") for index, run in runs.items() if run.has_draws}
        return arranged([fits.get(index, cut.get(index)) for index in own])

    try:
        with progress_bar(progress) as report, ThreadPoolExecutor(len(machines)) as threads:
            try:
                for job in as_completed([threads.submit(work, machine) for machine in machines]):
                    job.result()
            finally:
                stop.set()
    except KeyboardInterrupt:
        with double_precision():
            for run in list(runs.values()):
                run.save()
        if jax.process_count() > 1:  # the other hosts can't be asked for their part
            raise
        raise Interrupted(so_far, bool(fits) or any(run.has_draws for run in runs.values())) from None

    with double_precision():
        results = hosts.collect([fits[i] for i in own], [model])
    if failed := [name for name, fit in zip(names, results, strict=True) if not fit.converged]:
        shown = ", ".join(map(repr, failed[:5])) + ", …" * (len(failed) > 5)
        message = f"{len(failed)} of {len(names)} series did not converge: {shown}. See each fit's summary."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return arranged(results)
