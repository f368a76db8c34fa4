"""What a command says: what it read, and a fit's answers as text, JSON and a figure."""

import dataclasses
import json
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import jaxrj
from jaxrj.cli.interrupts import INTERRUPTED, was_interrupted
from jaxrj.cli.outputs import Outputs
from jaxrj.cli.process import BAD_INPUT, DONE, NOT_CONVERGED, say, warn
from jaxrj.files import Series
from jaxrj.run import text


@dataclasses.dataclass(frozen=True)
class Report:
    fit: Any
    lines: list[str]
    fields: dict[str, Any]
    draw: Callable[[], Any]

    def text(self) -> str:
        return "\n".join([*filter(None, [self.fit.notes.get("read")]), *self.lines])

    def record(self) -> dict[str, Any]:
        return {"read": self.fit.notes.get("read")} | self.fields

    def write(self, outputs: Outputs, quiet: bool = False) -> int:
        """Write the files, and return the exit status."""
        interrupted = was_interrupted()
        if not outputs.write(self.fit, self.draw, quiet, replace=not interrupted):
            return BAD_INPUT
        return INTERRUPTED if interrupted else DONE if self.fields.get("converged", True) else NOT_CONVERGED

    def deliver(self, outputs: Outputs, as_json: bool = False) -> int:
        """Print, and then `write`."""
        printed = say(to_json(self.record()) if as_json else self.text())
        status = self.write(outputs, quiet=as_json)
        return status if printed else BAD_INPUT


def until_interrupted(sample: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """What `sample` returns, or on Ctrl-C what it had drawn, if anything."""
    try:
        return sample(*arguments, **options)
    except jaxrj.Interrupted as interrupt:
        if not interrupt.has_draws:
            raise
        say("Interrupted. The draws so far follow; Ctrl-C again ends at once.", sys.stderr)
        return interrupt.fit


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple) or np.ndim(value):
        return [_plain(item) for item in value]
    if isinstance(value, np.datetime64):
        return str(value)
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any) -> str:
    """Strict JSON: dates are ISO text, durations are seconds, and a number that isn't finite is null."""
    return json.dumps(_plain(value), indent=2, allow_nan=False)


def gap_count(y: np.ndarray) -> int:
    return int(np.isnan(y.reshape(len(y), -1)).any(axis=1).sum())


def span(name: str, x: np.ndarray) -> str:
    place = text.coordinate_format(x)
    return f"{name!r} from {place(x.min())} to {place(x.max())}"


def describe_reading(file: str, y: np.ndarray, column: str | tuple[str, ...], order: str) -> str:
    names = f"column {column!r}" if isinstance(column, str) else f"columns {', '.join(map(repr, column))}"
    source, gaps = "standard input" if file == "-" else file, gap_count(y)
    return f"Read {len(y):,} rows of {names} from {source}, {gaps:,} missing, {order}."


def notes_on(file: str, series: Series) -> dict[str, Any]:
    """What a saved fit needs to be shown again under the file's own names."""
    order = f"with {span(series.time, series.x)}" if series.time else "in the order of the rows"
    return {
        "read": describe_reading(file, series.y, series.column, order),
        "x_label": series.time or "index",
        "y_label": series.column if isinstance(series.column, str) else list(series.column),
    }


def warn_of_sentinels(y: np.ndarray) -> None:
    """A few round negative numbers, far below data that are otherwise positive, are probably not data."""
    negative, rest = y[y < 0], y[y >= 0]
    if not 0 < len(negative) < len(rest) / 2:
        return
    found = np.unique(negative)
    low, high = np.quantile(rest, [0.05, 0.5])
    if len(found) <= 3 and (found % 1 == 0).all() and low - found[-1] > 10 * (high - low) > 0:
        sentinel = f"{found[0]:g}" if len(found) == 1 else "negative"
        warn(
            f"the only negative values, in {len(negative):,} of the rows, are "
            f"{', '.join(f'{value:g}' for value in found)}. If they mark gaps, pass --missing {sentinel}."
        )


def refuse_group(label: str, why: Any) -> None:
    say(f"Error: group {label!r} can't be fitted: {why}", sys.stderr)
