"""The values that a user declares to be missing."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from jaxrj.cli.reading.cells import numbers
from jaxrj.cli.reading.table import Column, Table

Missing = float | str | Sequence[float | str] | None


def _declared(missing: Missing) -> tuple[list[float], list[str]]:
    """The numbers and the words in `missing`."""
    items = [str(item).strip().lower() for item in ([] if missing is None else np.ravel(missing))]
    words = [item for item in items if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", item)]
    return [float(item) for item in items if item not in words], words


def without_words(column: Column, missing: Missing) -> Column:
    """The column with the declared words, such as "timeout" or "inf", as empty cells."""
    words = _declared(missing)[1]
    if not words:
        return column
    quoted = ", ".join("'" + word.replace("'", "''") + "'" for word in words)
    return dataclasses.replace(column, sql=f"if(lower({column.sql}) IN ({quoted}), '', {column.sql})")


def values(table: Table, column: Column, decimal: str | None, missing: Missing) -> np.ndarray:
    """The column's numbers, with the declared ones as NaN."""
    sentinels, words = _declared(missing)
    y = numbers(table, column, decimal)
    y = np.where(np.isin(y, sentinels) | ((y < 0) & ("negative" in words)), np.nan, y)
    if np.isnan(y).all():
        raise ValueError(f"Column {column.name!r} has only gaps. Check --column and --missing.")
    return y
