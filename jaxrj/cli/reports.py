"""What a command says: what it read, and a fit's answers as text, JSON and a figure."""

import dataclasses
import json
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxrj.cli.outputs import Outputs
from jaxrj.cli.process import DONE, NOT_CONVERGED, say, warn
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

    @property
    def status(self) -> int:
        return DONE if self.fields.get("converged", True) else NOT_CONVERGED

    def write(self, outputs: Outputs, quiet: bool = False) -> None:
        for path in outputs.write(self.fit, self.draw):
            if not quiet:
                say(f"Wrote {path}.")

    def deliver(self, outputs: Outputs, as_json: bool = False) -> int:
        """Print, write the files, and return the exit status."""
        say(to_json(self.record()) if as_json else self.text())
        self.write(outputs, quiet=as_json)
        return self.status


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
