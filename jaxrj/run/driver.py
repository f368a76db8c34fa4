"""`sample`: warm up, then run until the diagnostics are met."""

import os
import warnings
from typing import Any

import jax

from jaxrj.jump.runtime import double_precision
from jaxrj.run.checkpoint import Checkpoint
from jaxrj.run.machine import Machine, local_devices
from jaxrj.run.progress import progress_bar
from jaxrj.run.protocol import Model
from jaxrj.run.run import Interrupted, Run, deadline_after, proceed
from jaxrj.run.schedule import Request


class ConvergenceWarning(UserWarning):
    """A run ended before its diagnostics were met."""


def require_model(model: Any) -> None:
    if isinstance(model, type) or not hasattr(model, "bind"):
        raise ValueError(f"model must be a model, such as jaxrj.Changepoints(), not {model!r}.")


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
    checkpoint: str | os.PathLike[str] | None = None,
    tempering: bool | None = None,
    seconds: float | None = None,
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
        progress: whether to show a bar on standard error. By default a terminal gets one, and a long run
            elsewhere logs a line now and then.
        checkpoint: a file that keeps the run's state. The same call resumes from it, to the very draws of an
            unbroken run; with a larger `draws` it extends a finished one.
        tempering: whether to use parallel tempering. By default a `Model` does when plain chains disagree.
        seconds: a time limit, after which the draws so far are returned with a caveat. Compilation and the
            first step can't be cut short.

    A run that ends without meeting the diagnostics gives a `ConvergenceWarning`. Ctrl-C raises `Interrupted`,
    which holds the draws so far.
    """
    request, deadline = Request(chains, draws, warmup, seed, tempering), deadline_after(seconds)
    require_model(model)
    with double_precision():
        problem = model.bind(y, x, data)
        saved = None if checkpoint is None else Checkpoint(checkpoint, model, (y, x, data), request)
        run = Run(problem, request, Machine(local_devices()), saved)
        try:
            with progress_bar(progress) as report:
                proceed([run], report, deadline)
                fit = run.fit or run.cut_short("time limit")
            run.machine.gather(None)  # no host goes on while the checkpoint is still being written
        except KeyboardInterrupt:
            if jax.process_count() > 1:  # the other hosts can't be asked for their part
                raise
            run.save()
            raise Interrupted(lambda: run.cut_short("interrupt"), run.has_draws) from None
    if not fit.converged:
        warnings.warn(fit.verdict(), ConvergenceWarning, stacklevel=2)
    return fit
