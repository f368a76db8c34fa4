"""Which column is the value, which is the time, and the order of the rows."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxrj.cli.reading.cells import IS_CLOCK, IS_DATE, IS_NUMBER, dates, numbers, numeric_times
from jaxrj.cli.reading.table import Column, Table, listed, open_table

Source = str | os.PathLike[str]
Missing = float | Sequence[float] | None

_TIME_NAME = re.compile(
    r"(t|ts|times?|(.*[ _])?(date|timestamp|epoch)|date[ _]?time|unix[ _]?time|year|month|week|day|period"
    r"|index|step|__index_level_0__)([ _](s|ms|utc)| ?[(\[].*)?",
    re.I,
)
_GROUP_NAME = re.compile(
    r"host(name)?|series|group|symbol|ticker|sensor|device|station|metric|variable", re.I
)


@dataclass(frozen=True, eq=False)
class Series:
    """Values `y` (NaN is a gap) at ascending times `x`, and the names of the columns they came from."""

    y: np.ndarray
    x: np.ndarray
    column: str
    time: str | None


def read_series(
    path: Source,
    column: str | None = None,
    time: str | None = None,
    *,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str = "utf-8",
    missing: Missing = None,
) -> Series:
    """Read one series from a delimited, gzipped or Parquet file, or from standard input (`"-"`).

    `column` and `time` are needed only where several columns could serve; `time="none"` keeps the order
    of the rows. `decimal` ("." or ",") and `day_first` settle spellings such as 1.234 and 01/02/2024.
    Values equal to a number in `missing` become gaps. A wrong or ambiguous file raises ValueError.
    """
    with open_table(path, encoding, decimal) as table:
        return _read(table, None, column, time, decimal, day_first, missing)[""]


def read_groups(
    path: Source,
    by: str,
    column: str | None = None,
    time: str | None = None,
    *,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str = "utf-8",
    missing: Missing = None,
) -> dict[str, Series]:
    """Read a long table as one series per label in column `by`, in order of first appearance."""
    with open_table(path, encoding, decimal) as table:
        return _read(table, table.find(by, "--by"), column, time, decimal, day_first, missing)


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
        found = {name: table.find(name, "the option") for name in names}
        return {
            name: dates(c, day_first) if c.share(IS_DATE) > 0.5 else _values(table, c, decimal, missing)
            for name, c in found.items()
        }


def _values(table: Table, column: Column, decimal: str | None, missing: Missing) -> np.ndarray:
    y = numbers(table, column, decimal)
    y = y if missing is None else np.where(np.isin(y, missing), np.nan, y)
    if np.isnan(y).all():
        raise ValueError(f"Column {column.name!r} has only gaps. Check --column and --missing.")
    return y


def _read(
    table: Table,
    by: Column | None,
    column: str | None,
    time: str | None,
    decimal: str | None,
    day_first: bool | None,
    missing: Missing,
) -> dict[str, Series]:
    value = None if column is None else table.find(column, "--column")
    free = [c for c in table.columns if c not in (by, value)]
    untimed = time == "none" and all(c.name != time for c in free)
    when = None if time is None or untimed else table.find(time, "--time")
    if (value or by) and (value == by or (when and when in (value, by))):
        raise ValueError("--column, --time and --by must name different columns.")
    if time is None:
        when = _time_column(table, free, value)
    value = value or _value_column(table, [c for c in free if c != when])
    others = [c for c in free if c not in (when, value)]
    y = _values(table, value, decimal, missing)
    x = None if when is None else _times(table, when, others, decimal, day_first)

    groups = {"": np.arange(len(y))}
    group = np.zeros(len(y), np.int64)
    if by:
        by.refuse(by.select("raw = ''"), "is empty, so the row is in no group of --by")
        group, labels = _codes(by), by.select("raw")
        order = np.argsort(group, kind="stable")
        groups = {labels[r[0]]: r for r in np.split(order, np.flatnonzero(np.diff(group[order])) + 1)}
    if not untimed:
        _refuse_interleaving(others, group, x, by)
    if when is None or x is None:
        return {label: Series(y[r], np.arange(len(r)), value.name, None) for label, r in groups.items()}

    series = {}
    for label, rows in groups.items():
        rises, falls = (x[rows[1:]] > x[rows[:-1]]).sum(), (x[rows[1:]] < x[rows[:-1]]).sum()
        if rises and falls and time is None and x.dtype.kind != "M":  # it may be a duration
            raise ValueError(
                f"Column {when.name!r} is named like a time but is not in order. Pass --time {when.name!r} "
                "to sort by it, --time none to keep the order of the rows, or --by for several series."
            )
        rows = rows[::-1] if falls > rises else rows  # newest first, among repeated times too
        rows = rows[np.argsort(x[rows], kind="stable")]
        series[label] = Series(y[rows], x[rows], value.name, when.name)
    return series


def _time_column(table: Table, free: list[Column], value: Column | None) -> Column | None:
    if len(table.columns) == 1:
        return None
    found = [c for c in free if c.share(IS_DATE) > 0.5]
    if not found:
        found = [c for c in free if _TIME_NAME.fullmatch(c.name) or (c is free[0] and _counts_time(c))]
        if value is None and not any(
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


def _codes(column: Column) -> np.ndarray:
    """One integer per distinct cell, rising in order of first appearance."""
    return column.select("min(row) OVER (PARTITION BY raw)")


def _refuse_interleaving(
    others: list[Column], group: np.ndarray, x: np.ndarray | None, by: Column | None
) -> None:
    """Refuse a column of labels that accounts for repeated times, or that is named like a series label."""
    if not others:
        return
    n = len(group)
    slot = np.arange(n) if x is None else _pairs(group, np.unique(x, return_inverse=True)[1])
    repeats = n - 1 - slot.max()
    for other in others:
        named = _GROUP_NAME.fullmatch(other.name)
        if not named and repeats < n / 10:
            continue
        label = _pairs(group, _codes(other))
        count, unexplained = label.max() + 1, n - 1 - _pairs(slot, label).max()
        explains = repeats >= n / 10 and unexplained <= repeats / 10
        alternates = named and len(np.flatnonzero(np.diff(label[np.argsort(group, kind="stable")]))) >= count
        if len(np.unique(group)) < count <= n / 2 and (explains or alternates):
            fix = "Split the file by it" if by else f"Pass --by {other.name!r} to fit each"
            raise ValueError(
                f"Column {other.name!r} shows several interleaved series. "
                f"{fix}, or pass --time none to take the rows as one series in file order."
            )


def _pairs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of two arrays of codes from 0."""
    return np.unique(a * (b.max() + 1) + b, return_inverse=True)[1]
