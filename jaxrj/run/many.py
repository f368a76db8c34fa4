"""`sample_many`: one model on many series, run together."""

import collections
import contextlib
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrj.jump.runtime import double_precision
from jaxrj.run import hosts
from jaxrj.run.checkpoint import Checkpoint
from jaxrj.run.driver import ConvergenceWarning, require_model
from jaxrj.run.frames import as_pandas
from jaxrj.run.limits import cores
from jaxrj.run.machine import Machine, local_devices, on_cpu
from jaxrj.run.progress import progress_bar
from jaxrj.run.protocol import Model
from jaxrj.run.run import Interrupted, Run, deadline_after
from jaxrj.run.schedule import Request
from jaxrj.run.together import Together

_WORTH_COMPILING = 64  # series, for a program that fits their length closely
_LANES = 64  # series on one accelerator at a time
_LANE_POINTS = 2**22  # or fewer, if they would hold more observations than this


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


@contextlib.contextmanager
def _blaming(name: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Series {name!r}: {error}") from error


def _functions(value: Any) -> list[Any]:
    """Those in a model, in an order that every process agrees on."""
    if callable(value):
        return [value]
    parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return [function for part in parts.values() for function in _functions(part)]


def _machines(count: int, points: int) -> list[tuple[Machine, Callable[[], None]]]:
    """One for each thread, with what it must call when it runs out of series."""
    devices = local_devices()
    if on_cpu():
        threads = min(count, max(cores(), len(devices)) + 1)  # a spare covers waits for the interpreter
        return [(Machine([devices[i % len(devices)]], False), lambda: None) for i in range(threads)]
    lanes = max(1, min(-(-count // len(devices)), _LANES, _LANE_POINTS // points))
    batches = [(device, Together(lanes, device)) for device in devices]
    return [(Machine([device], False, batch.run_chunk), batch.leave) for device, batch in batches] * lanes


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
    inputs = list(zip(series.values(), xs, data, strict=True))

    def checkpoint_of(index: int) -> Checkpoint | None:
        if checkpoint is None:
            return None
        return Checkpoint(Path(checkpoint, f"{index}.checkpoint"), model, inputs[index], request)

    if checkpoint is not None:
        Path(checkpoint).expanduser().mkdir(exist_ok=True)
    with double_precision():
        for index, name in enumerate(names):
            with _blaming(name):
                getattr(model, "check", model.bind)(*inputs[index])
                checkpoint_of(index)

    own = hosts.share(len(names))
    fits: dict[int, Any] = {}
    runs: dict[int, Run] = {}  # begun, and not finished
    queue, stop = collections.deque(own), threading.Event()

    def carry_on(stage: str, done: int, total: int) -> None:
        if stop.is_set():
            raise KeyboardInterrupt

    def take_turn(index: int, machine: Machine) -> bool:
        """Run a series for its share of the time that is left. Returns whether it has its fit."""
        if index not in runs:
            problem = model.bind(*inputs[index])
            if len(names) >= _WORTH_COMPILING and hasattr(problem, "pad_less"):
                problem.pad_less()
            runs[index] = Run(problem, request, machine, checkpoint_of(index), index)
        now, share = time.monotonic(), min(1, len(machines) / (len(own) - len(fits)))
        fit = runs[index].proceed(carry_on, now + share * (deadline - now))
        if fit is None and time.monotonic() < deadline:
            return False
        fits[index] = runs[index].cut_short("time limit") if fit is None else fit
        del runs[index]
        return True

    def work(machine: Machine, leave: Callable[[], None]) -> None:
        unfinished: collections.deque[int] = collections.deque()  # which stay with this machine
        with double_precision(machine.devices[0]), contextlib.ExitStack() as cleanup:
            cleanup.callback(leave)
            while not stop.is_set():
                try:
                    index = queue.popleft()
                except IndexError:
                    if not unfinished:
                        return
                    index = unfinished.popleft()
                with _blaming(names[index]):
                    if not take_turn(index, machine):
                        unfinished.append(index)
                report("Series", len(fits), len(own))

    def arranged(found: list[Any]) -> Any:
        return dict(zip(names, found, strict=True)) if by_name else found

    def so_far() -> Any:
        cut = {index: run.cut_short("interrupt") for index, run in runs.items() if run.has_draws}
        return arranged([fits.get(index, cut.get(index)) for index in own])

    longest = max((len(y) for y in series.values() if hasattr(y, "__len__")), default=1)
    machines = _machines(len(own), longest)
    try:
        with progress_bar(progress) as report, ThreadPoolExecutor(max(1, len(machines))) as threads:
            try:
                for job in as_completed([threads.submit(work, *machine) for machine in machines]):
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
        results = hosts.collect([fits[i] for i in own], _functions(model))
    if failed := [name for name, fit in zip(names, results, strict=True) if not fit.converged]:
        shown = ", ".join(map(repr, failed[:5])) + ", …" * (len(failed) > 5)
        message = f"{len(failed)} of {len(names)} series did not converge: {shown}. See each fit's summary."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return arranged(results)
