"""`jaxrj show`."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxrj
from jaxrj.cli import options
from jaxrj.cli.outputs import Outputs
from jaxrj.cli.process import start_jax


def show(
    file: Annotated[str, typer.Argument(metavar="FIT", help="A file written by --save or by fit.save.")],
    min_size: options.MinSize = None,
    every: options.All = False,
    at: options.At = None,
    levels: options.Levels = None,
    as_json: options.Json = False,
    plot: options.Plot = None,
) -> int:
    """Print or plot a saved fit again.

    \b
    Examples:
      jaxrj show latency.nc --plot latency.pdf
      jaxrj show latency.nc --min-size 5 --json
    """
    outputs = Outputs(file, plot)
    start_jax()
    from jaxrj.cli import answers

    fit = _load(file)
    if not hasattr(fit, "kind"):
        raise ValueError(f"{file} is a checkpoint, not a fit. In Python, jaxrj.load opens its draws.")
    component = getattr(fit.model, "component", None)
    kind = "volatility" if type(component).__name__ == "Volatility" else fit.kind
    for name, given, owner in (
        ("--min-size", min_size, "changepoints"),
        ("--all", every, "changepoints"),
        ("--at", at, "density"),
        ("--level", levels, "volatility"),
    ):
        if given and kind != owner:
            raise ValueError(f"{name} is for {owner} fits, and {file} holds a {kind} fit.")
    if kind == "changepoints":
        report = answers.changepoint_report(fit, min_size, every)
    elif kind == "volatility":
        report = answers.volatility_report(fit, levels)
    else:
        report = answers.density_report(fit, at) if kind == "density" else answers.plain_report(fit)
    return report.deliver(outputs, as_json)


def _load(file: str) -> Any:
    if file != "-":
        return jaxrj.load(file)
    with tempfile.TemporaryDirectory() as folder:  # netCDF is read by seeking
        with Path(folder, "input").open("wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        return jaxrj.load(copy.name)
