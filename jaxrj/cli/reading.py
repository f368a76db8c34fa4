"""What the commands read, and what they say of it."""

from typing import Any

import numpy as np

from jaxrj.cli.process import warn
from jaxrj.files import Series as Series
from jaxrj.files import read_columns as read_columns
from jaxrj.files import read_groups as read_groups
from jaxrj.files import read_series as read_series
from jaxrj.results import text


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
