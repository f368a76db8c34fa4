"""The text of a column as numbers or as times."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from jaxrj.cli.reading.table import MONTH, Column, Table

# SQL expressions in `s`, the text of a cell.
_BARE = r"""replace(regexp_replace(s, '^([-+−]?)R?[$€£¥] ?|[ \x{a0}]?[%$€£¥]$', '\1', 'g'), '−', '-')"""
_IS_NUMBER = {
    mark: rf"regexp_full_match({_BARE}, '[-+]?((\d+|[1-9]\d{{0,2}}([{group} ''’\x{{a0}}\x{{202f}}]\d{{3}})+)"
    rf"([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?')"
    for mark, group in (".,", ",.")
}
IS_NUMBER = f"({_IS_NUMBER['.']} OR {_IS_NUMBER[',']})"
_UNIT = r"^([-+−]?[\d.,]*\d) ?([\pL°/]+)$"
IS_CLOCK = r"regexp_full_match(s, '(?i)\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?')"
IS_DATE = (
    r"regexp_full_match(s, '(?i)(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    r"|(\d\d?[-/]\d\d?[-/]|\d\d\.\d\d\.)\d\d)([ ,T].*)?|\d{4}([-/M]\d\d?|[- ]?Q[1-4])"
    rf"|\d\d?[-/]\d{{4}}|(\w+, )?(\d\d?[- ])?{MONTH}[- ]\d.*')"
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED = ("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y", "%A %B %d %Y")
_MONTHS = ("%Y %m", "%YM%m", "%m %Y", "%b %Y", "%B %Y")


def numbers(table: Table, column: Column, decimal: str | None) -> np.ndarray:
    """The column as float64, with NaN for gaps."""
    column = _undecorated(column)
    fits = {mark: column.select(f"coalesce({test}, true)") for mark, test in _IS_NUMBER.items()}
    column.refuse(
        ~(fits["."] | fits[","]),
        "is not a number. Correct it, declare it a gap with --missing, or choose another column",
    )
    mark = column.decimal or decimal or _decimal_mark(table, column, fits)
    column.refuse(~fits[mark], f"is not a number with the decimal mark {mark!r}. Correct it or set --decimal")
    digits = f"replace(regexp_replace({_BARE}, '[^-+0-9eE{mark}]', '', 'g'), ',', '.')"
    values = column.select(f"coalesce(try_cast({digits} AS DOUBLE), if(s IS NULL, 'nan', 'inf')::DOUBLE)")
    column.refuse(np.isinf(values), "is too large a number")
    return values


def _undecorated(column: Column) -> Column:
    """An accountant's (1.5) as -1.5, and without a unit such as ms if every cell has the same one."""
    if column.select("starts_with(raw, '(')").any():
        column = replace(column, sql=rf"regexp_replace({column.sql}, '^\(([^-+a-z]*\d.?)\)$', '-\1')")
    if column.share(f"regexp_matches(s, '{_UNIT}')") < 1:
        return column
    units = column.select(f"coalesce(regexp_extract(s, '{_UNIT}', 2), '')")
    unit = next(filter(None, units))
    column.refuse(
        column.select("s IS NOT NULL") & (units != unit),
        f"is not in {unit}, as the first value is. Export the numbers unformatted, in one unit",
    )
    if re.fullmatch(rf"[-+\d.,]+ ?{unit}", column.name):
        raise ValueError(f"The first value, {column.name!r}, looks like a column's name. Add a header.")
    return replace(column, sql=rf"regexp_replace({column.sql}, '{_UNIT}', '\1')")


def _decimal_mark(table: Table, column: Column, fits: dict[str, np.ndarray]) -> str:
    """Go by the column, or by the rest of the file where every number in it is spelled like 1.234."""
    if not (fits["."].all() and fits[","].all()):
        return max(fits, key=lambda mark: fits[mark].sum())
    marked = column.select("regexp_matches(raw, '[.,][0-9]')")
    if not marked.any():
        return "."
    shown = {
        mark
        for other in table.columns
        for mark, rival in (".,", ",.")
        if not other.decimal and other.share(_IS_NUMBER[mark]) == 1 and other.share(_IS_NUMBER[rival]) < 1
    }
    if len(shown) == 1:
        return shown.pop()
    if shown or not table.plain or column.select("contains(raw, ',')").any():
        column.refuse(
            marked,
            "may have a decimal mark or a thousands separator. "
            "Pass --decimal . if this file writes one half as 0.5, or --decimal , if as 0,5",
        )
    return "."


def dates(column: Column, day_first: bool | None) -> np.ndarray:
    """The column as datetime64, with NaT for gaps. Times with an offset become UTC."""
    filled = column.select("s IS NOT NULL")
    times = _parse_dates(column, day_first is not False)
    if day_first is None:
        yearless = column.select(r"regexp_matches(raw, '^\d\d?[-/.]\d\d?[-/.]')")
        rival = _parse_dates(column, False) if yearless.any() else times
        failures, rival_failures = np.isnat(times).sum(), np.isnat(rival).sum()
        if rival_failures < failures:
            times = rival
        else:
            if rival_failures == failures == (~filled).sum():
                why = "may have the day or the month first. Pass --day-first or --month-first"
                column.refuse(filled & (times != rival), why)
            column.refuse(
                column.select(r"regexp_matches(raw, '^\d\d[-/.]\d\d?[-/.]\d\d\b')"),
                "may have the day or the year first. Pass --day-first, or write years with four digits",
            )
    column.refuse(
        filled & np.isnat(times),
        "is not a date, or not in the order of the others. Correct or remove the row, pass --day-first or "
        "--month-first, or choose another column with --time (--time none keeps the order of the rows)",
    )
    return _coarsest(times)


def _parse_dates(column: Column, day_first: bool) -> np.ndarray:
    order = "%d %m" if day_first else "%m %d"
    formats = [day + clock for day in (f"{order} %y", f"{order} %Y", *_NAMED) for clock in _CLOCKS]
    year_first = ["%Y %m %d" + clock for clock in _CLOCKS]
    spaced = r"regexp_replace(regexp_replace(s, '^(\d+)\.(\d+)\.', '\1 \2 '), '[-/, ]+', ' ', 'g')"
    quarter = "make_date(s[:4]::INT, 3 * s[-1]::INT - 2, 1)"
    parsed = rf"""CASE
        WHEN regexp_full_match(s, '\d{{4}}[- ]?[Qq][1-4]') THEN {quarter}
        WHEN regexp_full_match(s, '\d{{4}}[-/M]\d\d?|(\d\d?|[A-Za-z]+)[-/ ]\d{{4}}')
            THEN try_strptime({spaced}, {list(_MONTHS)})
        WHEN regexp_matches(s, '^\d{{4}}') THEN CASE
            WHEN regexp_matches(s, '^\d{{4}}\.|[AaPp][Mm]$') THEN try_strptime({spaced}, {year_first})
            ELSE try_cast(s AS TIMESTAMPTZ)::TIMESTAMP END
        ELSE try_strptime({spaced}, {formats}) END"""
    return np.ma.filled(column.select(f"({parsed})::TIMESTAMP"), np.datetime64("NaT", "us")).astype("M8[us]")


def numeric_times(column: Column, values: np.ndarray) -> np.ndarray:
    """Dates where the numbers are epoch times, 20240306, 202403 or spreadsheet days; else the numbers."""
    low, high = values.min(), values.max()
    whole = bool((values == np.round(values)).all())
    for pattern, scale in (("%Y%m", 1e2), ("%Y%m%d", 1e4), ("%Y%m%d%H%M%S", 1e10)):
        if whole and low >= 1800 * scale and high < 2200 * scale:
            times = column.select(f"try_strptime(s, '{pattern}')")
            if not np.ma.is_masked(times):
                return _coarsest(np.asarray(times, "M8[us]"))
    for per_second in (1, 1e3, 1e6, 1e9):
        if low >= 3e8 * per_second and high < 4.2e9 * per_second:  # 1979 to 2103
            return _coarsest(np.round(values * (1e6 / per_second)).astype(np.int64).astype("M8[us]"))
    if column.name.casefold() in ("date", "datetime") and low >= 20_000 and high < 70_000:
        return _coarsest(np.datetime64("1899-12-30") + np.round(values * 86_400).astype("m8[s]"))
    return values.astype(np.int64) if whole and max(-low, high) < 2**53 else values


def _coarsest(times: np.ndarray) -> np.ndarray:
    for unit in ("M8[D]", "M8[s]", "M8[ms]"):
        if np.array_equal(times.astype(unit), times, equal_nan=True):
            return times.astype(unit)
    return times
