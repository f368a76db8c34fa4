"""Which column is the value, which is the time, and the order of the rows."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from jaxrj.cli.reading.cells import IS_CLOCK, IS_DATE, IS_NUMBER, dates, numbers, numeric_times
from jaxrj.cli.reading.gaps import Missing, values, without_words
from jaxrj.cli.reading.labels import codes, refuse_interleaving
from jaxrj.cli.reading.table import Column, Table, listed, open_table

Source = str | os.PathLike[str]
Names = str | Sequence[str] | None

_TIME_NAME = re.compile(
    r"(t|ts|times?|(.*[ _])?(date|timestamp|epoch)|date[ _]?time|unix[ _]?time|year|month|week|day|period"
    r"|index|step|__index_level_0__)([ _](s|ms|utc)| ?[(\[].*)?",
    re.I,
)


@dataclass(frozen=True, eq=False)
class Series:
    """Values `y` (NaN is a gap) at ascending times `x`, and the names of the columns they came from.

    `data` holds further columns in the same order, as `jaxrj.sample` takes them.
    """

    y: np.ndarray
    x: np.ndarray
    column: str | tuple[str, ...]
    time: str | None
    data: dict[str, np.ndarray] = field(default_factory=dict)


def read_series(
    path: Source,
    column: Names = None,
    time: str | None = None,
    *,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str = "utf-8",
    missing: Missing = None,
    data: Mapping[str, str] | None = None,
) -> Series:
    """Read one series from a delimited, gzipped or Parquet file, or from standard input (`"-"`).

    `column` and `time` are needed only where several columns could serve; `time="none"` keeps the order
    of the rows. `decimal` ("." or ",") and `day_first` settle spellings such as 1.234 and 01/02/2024.
    Values equal to a number or a word in `missing` become gaps, as do all below zero if it holds "negative".
    Several names in `column` give a `y` of shape `(n, d)`. `data={"trials": "visits"}` also reads the column
    visits, as `series.data["trials"]`. A wrong or ambiguous file raises ValueError.
    """
    with open_table(path, encoding, decimal) as table:
        return _read(table, None, column, time, decimal, day_first, missing, data or {})[""]


def read_groups(
    path: Source,
    by: str,
    column: Names = None,
    time: str | None = None,
    *,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str = "utf-8",
    missing: Missing = None,
    data: Mapping[str, str] | None = None,
) -> dict[str, Series]:
    """Read a long table as one series per label in column `by`, in order of first appearance."""
    with open_table(path, encoding, decimal) as table:
        return _read(table, by, column, time, decimal, day_first, missing, data or {})


def read_columns(
    path: Source,
    names: Sequence[str],
    *,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str = "utf-8",
    missing: Missing = None,
) -> dict[str, np.ndarray]:
    """Read columns as float64 or datetime64, in file order, under the names they were asked for by."""
    with open_table(path, encoding, decimal) as table:
        found = {name: without_words(table.find(name, "the option"), missing) for name in names}
        return {
            name: dates(c, day_first) if c.share(IS_DATE) > 0.5 else values(table, c, decimal, missing)
            for name, c in found.items()
        }


def _read(
    table: Table,
    label_name: str | None,
    column: Names,
    time: str | None,
    decimal: str | None,
    day_first: bool | None,
    missing: Missing,
    data: Mapping[str, str],
) -> dict[str, Series]:
    by = None if label_name is None else table.find(label_name, "--by")
    table = replace(table, columns=[c if c == by else without_words(c, missing) for c in table.columns])
    chosen = [
        table.find(name, "--column") for name in ([column] if isinstance(column, str) else column or ())
    ]
    further = {key: table.find(name, f"--{key.partition(':')[0]}") for key, name in data.items()}
    taken = [*chosen, *further.values(), *filter(None, [by])]
    free = [c for c in table.columns if c not in taken]
    untimed = time == "none" and all(c.name != time for c in free)
    when = None if time is None or untimed else table.find(time, "--time")
    if twice := [c for c in taken if c == when or taken.count(c) > 1]:
        raise ValueError(f"Column {twice[0].name!r} is named twice. The options must name different columns.")
    if time is None:
        when = _time_column(table, free, bool(chosen))
    chosen = chosen or [_value_column(table, [c for c in free if c != when])]
    others = [c for c in free if c not in (when, *chosen)]
    each = [values(table, c, decimal, missing) for c in chosen]
    y = np.column_stack(each) if len(each) > 1 else each[0]
    names = tuple(c.name for c in chosen) if len(each) > 1 else chosen[0].name
    extra = {key: values(table, c, decimal, missing) for key, c in further.items()}
    x = None if when is None else _times(table, when, others, decimal, day_first)

    groups = {"": np.arange(len(y))}
    group = np.zeros(len(y), np.int64)
    if by:
        by.refuse(by.select("raw = ''"), "is empty, so the row is in no group of --by")
        group, labels = codes(by), by.select("raw")
        order = np.argsort(group, kind="stable")
        groups = {labels[r[0]]: r for r in np.split(order, np.flatnonzero(np.diff(group[order])) + 1)}
    if not untimed:
        refuse_interleaving(others, group, x, by)

    series = {}
    for label, rows in groups.items():
        if when is None or x is None:
            series[label] = Series(y[rows], np.arange(len(rows)), names, None, _taken(extra, rows))
            continue
        rises, falls = (x[rows[1:]] > x[rows[:-1]]).sum(), (x[rows[1:]] < x[rows[:-1]]).sum()
        if rises and falls and time is None and x.dtype.kind != "M":  # it may be a duration
            raise ValueError(
                f"Column {when.name!r} is named like a time but is not in order. Pass --time {when.name!r} "
                "to sort by it, --time none to keep the order of the rows, or --by for several series."
            )
        rows = rows[::-1] if falls > rises else rows  # newest first, among repeated times too
        rows = rows[np.argsort(x[rows], kind="stable")]
        series[label] = Series(y[rows], x[rows], names, when.name, _taken(extra, rows))
    return series


def _taken(arrays: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: array[rows] for name, array in arrays.items()}


def _time_column(table: Table, free: list[Column], value_named: bool) -> Column | None:
    if len(table.columns) == 1:
        return None
    found = [c for c in free if c.share(IS_DATE) > 0.5]
    if not found:
        found = [c for c in free if _TIME_NAME.fullmatch(c.name) or (c is free[0] and _counts_time(c))]
        if not value_named and not any(
            c.share(IS_NUMBER) or not c.share("true") for c in free if c not in found
        ):
            found = [c for c in found if not c.name.lower().startswith("time")]  # as in "commit,time"
    if len(found) > 1:
        raise ValueError(
            f"Several columns could be the time: {listed(found)}. "
            "Choose one with --time, or keep the order of the rows with --time none."
        )
    return found[0] if found else None


def _counts_time(column: Column) -> bool:
    """Whether a column holds epoch times or years that run one way, whatever its name."""
    if column.share(r"regexp_full_match(s, '1\d{9}(\d{3}|\.\d+)?|(1[89]|20)\d\d')") < 1:
        return False
    steps = np.diff(column.select("coalesce(try_cast(s AS DOUBLE), 'nan'::DOUBLE)"))
    return len(steps) > 3 and bool((steps > 0).all() or (steps < 0).all())


def _value_column(table: Table, free: list[Column]) -> Column:
    found = [c for c in free if c.share(IS_NUMBER) > 0.2]
    if len(found) > 1 and found[0].name == "column 1" and found[1].name != "column 2":
        found = found[1:]  # the unnamed row numbers that pandas and R write
    if len(found) > 1:
        hint = " If it is one column with a decimal comma, pass --decimal ,"
        raise ValueError(
            f"Several columns hold numbers: {listed(found)}. Choose one with --column."
            + (hint if listed(table.columns) == "'column 1', 'column 2'" else "")
        )
    if not found and len(free) != 1:
        raise ValueError(f"No column of values among {listed(table.columns)}. Name one with --column.")
    return (found or free)[0]


def _times(
    table: Table, when: Column, others: list[Column], decimal: str | None, day_first: bool | None
) -> np.ndarray:
    when.refuse(
        when.select("s IS NULL"),
        "leaves the row without a time. Fill it in, "
        "remove the row if it holds units or totals, or pass --time none",
    )
    if when.share(IS_NUMBER) > 0.5:
        when.refuse(
            when.select(f"NOT {IS_NUMBER}"), "is not a time. Correct or remove the row, or set --time"
        )
        return numeric_times(when, numbers(table, when, decimal))
    clocks = [c for c in others if c.share(IS_CLOCK) > 0.5 and re.match("time|hour|hora|zeit", c.name, re.I)]
    if len(clocks) == 1 and not when.share("contains(s, ':')"):
        others.remove(clocks[0])
        when = replace(when, sql=f"{when.sql} || ' ' || {clocks[0].sql}")
    return dates(when, day_first)
