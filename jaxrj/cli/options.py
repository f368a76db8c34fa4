"""The options that several commands share."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from typing import Annotated, Any

import typer


def option(name: str, metavar: str | None, text: str, **settings: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False, **settings)


File = Annotated[
    str,
    typer.Argument(metavar="FILE", help="Delimited text, JSON, a workbook or Parquet; - is standard input."),
]
Time = Annotated[
    str | None, option("--time", "NAME", "The column of times, or none to keep the order of the rows.")
]
Missing = Annotated[
    list[str] | None,
    option(
        "--missing", "VALUE", "A number or word that marks a gap, or negative for all below 0. Repeatable."
    ),
]
Decimal = Annotated[str | None, option("--decimal", ".|,", "The decimal mark, where 1.234 could be either.")]
DayFirst = Annotated[bool | None, option("--day-first/--month-first", None, "How to read 01/02/2024.")]
Encoding = Annotated[str, option("--encoding", "NAME", "Such as cp1252 or utf-16. The default is UTF-8.")]
Sheet = Annotated[str | None, option("--sheet", "NAME", "The sheet, in a workbook where several hold data.")]

Json = Annotated[bool, option("--json", None, "Print the results as JSON.")]
Plot = Annotated[str | None, option("--plot", "PATH", "Write a figure: .png, .pdf or .svg.")]
Save = Annotated[str | None, option("--save", "PATH", "Save the fit, for jaxrj show, jaxrj.load or ArviZ.")]
Seed = Annotated[int, option("--seed", "N", "The same seed gives the same result. The default is 0.", min=0)]
Chains = Annotated[int | None, option("--chains", "N", "The default suits the machine.", min=1)]
Draws = Annotated[int | None, option("--draws", "N", "Per chain. By default, until converged.", min=1)]
Seconds = Annotated[float | None, option("--seconds", "S", "Stop sampling then, with the draws so far.")]


def _size(size: float | None) -> float | None:
    if size is not None and not 0 <= size < math.inf:
        raise typer.BadParameter(f"{size:g} is not a size. Pass a number from 0 up.")
    return size


MinSize = Annotated[
    float | None,
    option(
        "--min-size", "SIZE", "Report only changes in level this large, in the data's units.", callback=_size
    ),
]
All = Annotated[bool, option("--all", None, "List every change, not only the 30 largest.")]
At = Annotated[
    list[str] | None,
    option("--at", "X", "Where to predict: a number or a date, or a,b for two covariates. Repeatable."),
]


def _confidence(levels: list[float] | None) -> list[float] | None:
    for level in levels or ():
        if not 0.5 <= level < 1:
            raise typer.BadParameter(f"{level:g} is not from 0.5 up to 1. For 99%, pass 0.99.")
    return levels


Levels = Annotated[
    list[float] | None,
    option(
        "--level", "P", "For value at risk. Repeatable. The default is 0.95 and 0.99.", callback=_confidence
    ),
]


@dataclasses.dataclass(frozen=True)
class Common:
    """The options of every command that fits a model."""

    missing: Missing = None
    decimal: Decimal = None
    day_first: DayFirst = None
    encoding: Encoding = "utf-8"
    sheet: Sheet = None
    as_json: Json = False
    plot: Plot = None
    save: Save = None
    seed: Seed = 0
    chains: Chains = None
    draws: Draws = None
    seconds: Seconds = None

    @property
    def reading(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("missing", "decimal", "day_first", "encoding", "sheet")}

    @property
    def sampling(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("seed", "chains", "draws", "seconds")}


def with_common(command: Callable[..., int]) -> Callable[..., int]:
    """Show Typer a command's last parameter, `common`, as one option for each field of `Common`."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = inspect.signature(Common).parameters

    @functools.wraps(command)
    def run(*arguments: Any, **named: Any) -> int:
        common = Common(**{name: named.pop(name) for name in shared if name in named})
        return command(*arguments, **named, common=common)

    vars(run)["__signature__"] = inspect.Signature([*own, *shared.values()])
    return run
