"""Which column is the value, which is the time, and the order of the rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from unicodedata import normalize

import numpy as np

from jaxrj.files.cells import Column, counts_rows, factorize, is_number, numbers
from jaxrj.files.dates import CLOCK, dates, in_order, layout, numeric_times
from jaxrj.files.formats import Source, load
from jaxrj.files.labels import series_label
from jaxrj.files.table import is_datum

Names = str | Sequence[str] | None
_UNNAMED = "'column 1', 'column 2'"
_STAMP = re.compile(r"1\d{9}(\d{3}|\.\d+)?|(1[89]|20)\d\d").fullmatch
_TIME_NAME = re.compile(
    r"(?i)(t|ts|times?|(.*[ _])?(date|timestamp|epoch)|date[ _]?time|unix[ _]?time|year|month|week|day|period"
    r"|index|step|__index_level_0__)([ _](s|ms|utc)| ?[(\[].*)?"
)


@dataclass(frozen=True, eq=False)
class Series:
    """Values `y` (NaN is a gap) at ascending times `x`, their columns' names, and further columns, `data`."""

    y: np.ndarray
    x: np.ndarray
    column: str | tuple[str, ...]
    time: str | None
    data: dict[str, np.ndarray] = field(default_factory=dict)


def read_series(path: Source, column: Names = None, time: str | None = None, **options: Any) -> Series:
    """Read one series from delimited text, JSON, a workbook or Parquet; `"-"` is standard input.

    `column`, `time` and `sheet=` are needed only where several could serve; `time="none"` keeps the order of
    the rows. `decimal=`, `day_first=` and `encoding=` settle spellings, and `missing=` lists numbers or words
    that are gaps. `data={"trials": "visits"}` reads a further column. An ambiguous file raises ValueError.
    """
    return read_groups(path, None, column, time, **options)[""]


def read_columns(path: Source, names: Sequence[str], **options: Any) -> dict[str, np.ndarray]:
    """Read columns as float64 or datetime64, in file order, under the names they were asked for by."""
    table = _Table(path, None, **options)
    found = [(name, table.find(name, "the option")) for name in names]
    return {k: dates(c, table.day_first) if c.share(layout) > 0.5 else table.values(c) for k, c in found}


def read_groups(
    path: Source, by: str | None, column: Names = None, time: str | None = None, **options: Any
) -> dict[str, Series]:
    """Read a long table as one series for each label in column `by`, with the options of `read_series`."""
    data, table = options.pop("data", None) or {}, _Table(path, by, **options)
    chosen = [table.find(c, "--column") for c in ([column] if isinstance(column, str) else column or ())]
    further = {key: table.find(name, f"--{key.partition(':')[0]}") for key, name in data.items()}
    taken = [*chosen, *further.values(), *filter(None, [table.by])]
    free = [c for c in table.columns if c not in taken]
    untimed = time == "none" and all(c.name != time for c in free)
    when = None if time is None or untimed else table.find(time, "--time")
    if twice := [c for c in taken if c is when or taken.count(c) > 1]:
        raise ValueError(f"Column {twice[0].name!r} is named twice. The options must name different columns.")
    when = _time_column(free, bool(chosen)) if time is None and len(table.columns) > 1 else when
    chosen = chosen or [_value_column([c for c in free if c is not when])]
    others = [c for c in free if c not in (when, *chosen)]
    y = np.column_stack(list(map(table.values, chosen))) if len(chosen) > 1 else table.values(chosen[0])
    names = tuple(c.name for c in chosen) if len(chosen) > 1 else chosen[0].name
    extra = {key: table.values(c) for key, c in further.items()}
    x = np.arange(len(y)) if when is None else table.times(when, others)
    labels, group, time_name = [""], np.zeros(len(y), np.int64), when.name if when else None
    if table.by:
        table.by.refuse(table.by.cells == "", "is empty, so the row is in no group of --by")
        labels, group = factorize([cell.replace("\u00a0", " ") for cell in table.by.cells])
    if others and not untimed and (name := series_label(others, group, x, y, time is not None)):
        fix = "Split the file by it" if by else f"Pass --by {name!r} to fit each"
        raise ValueError(f"Column {name!r} shows several series. {fix}, or pass --time none to pool them.")
    series, members = {}, np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
    for label, rows in zip(labels, members, strict=True):
        if when and time is None and x.dtype.kind != "M" and not in_order(x[rows]):
            fix = f"Pass --time {when.name!r} to sort by it, --time none to keep the rows' order, or --by"
            raise ValueError(f"Column {when.name!r} is named like a time but is not in order. {fix}.")
        rows, at = _sorted(rows, x[rows]) if when else (rows, np.arange(len(rows)))
        series[label] = Series(y[rows], at, names, time_name, {key: extra[key][rows] for key in extra})
    return series


@dataclass
class _Table:
    path: Source
    label: str | None
    decimal: str | None = None
    day_first: bool | None = None
    encoding: str = "utf-8"
    missing: Any = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        self.columns, self.plain = load(self.path, self.encoding, self.decimal, self.sheet)
        if not self.columns or not len((first := self.columns[0]).cells):
            raise ValueError("The file has no data rows.")
        totals = first.where(re.compile("(?i)((grand )?totals?|sum|average|mean):?").fullmatch)
        if totals.sum() <= 2 < len(totals) and totals[-totals.sum() :].all():
            first.refuse(totals, "starts a row that sums up the others. Remove the row")
        self.by = None if self.label is None else self.find(self.label, "--by")
        declared = {str(v).strip().lower() for v in np.ravel(() if self.missing is None else self.missing)}
        self.words = {item for item in declared if not is_number(item) or set(item) - set("0123456789.e+-")}
        self.sentinels = list(map(float, declared - self.words))
        for i, c in enumerate(self.columns):
            if self.words and c is not self.by:
                gaps = [cell.lower() in self.words for cell in c.cells]
                self.columns[i] = replace(c, cells=np.where(gaps, "", c.cells))

    def find(self, name: str, option: str) -> Column:
        """Match the exact name, else the name in any case, else a position counted from 1."""
        folded = {c: normalize("NFKC", c.name).casefold() for c in self.columns}
        found = [c for c in self.columns if c.name == name]
        found = found or [c for c in self.columns if folded[c] == normalize("NFKC", name).casefold().strip()]
        if len(found := found or [c for i, c in enumerate(self.columns, 1) if str(i) == name]) != 1:
            cause = f"{'Several columns are' if found else 'No column is'} named {name!r}; the file has"
            raise ValueError(f"{cause} {_listed(self.columns)}. Give {option} a name, or a position from 1.")
        return found[0]

    def values(self, column: Column) -> np.ndarray:
        y = numbers(column, self.decimal, self.columns, self.plain)
        y[np.isin(y, self.sentinels) | ((y < 0) & ("negative" in self.words))] = np.nan
        if np.isnan(y).all():
            raise ValueError(f"Column {column.name!r} has only gaps. Check --column and --missing.")
        return y

    def times(self, when: Column, others: list[Column]) -> np.ndarray:
        """Numbers or dates. A column of clock times that completes the dates is taken out of `others`."""
        when.refuse(~when.where(), "leaves the row without a time. Correct or remove it, or pass --time none")
        if when.share(is_number) > 0.5:
            when.refuse(~when.where(is_number), "is not a time. Correct or remove the row, or set --time")
            return numeric_times(when.name, numbers(when, self.decimal, self.columns, self.plain))
        names = ("time", "hour", "hora", "heure", "zeit", "uhrzeit", "column")
        clocks = [c for c in others if c.share(CLOCK.fullmatch) > 0.5 and c.name.lower().startswith(names)]
        if len(clocks) == 1 and not when.share(CLOCK.search):
            when = replace(when, cells=when.cells + " " + others.pop(others.index(clocks[0])).cells)
        return dates(when, self.day_first)


def _listed(columns: list[Column]) -> str:
    return ", ".join(repr(c.name) for c in columns[:20]) + (", ..." if len(columns) > 20 else "")


def _time_column(free: list[Column], value_named: bool) -> Column | None:
    if not (found := [c for c in free if c.share(lambda cell: layout(cell) or layout(cell[:10])) > 0.5]):
        # Whatever its name, a first column may hold years or epoch times, or count the rows under no header.
        first = [c for c in free[:1] if len(set(c.head)) == len(c.head) > 4 and c.share(_STAMP) == 1]
        first = [c for c in first if in_order(np.array(c.head, float))]
        first += [c for c in free[:1] if _listed(free[:2]) == _UNNAMED and counts_rows(c.head)]
        found = [c for c in free if _TIME_NAME.fullmatch(c.name) or c in first]
        if not value_named and not any(c.share(is_datum) or not c.head for c in free if c not in found):
            found = [c for c in found if not c.name.lower().startswith("time")]  # as in "commit,time"
    if len(found) > 1:
        raise ValueError(f"The time could be any of {_listed(found)}. Pass --time NAME, or --time none.")
    return found[0] if found else None


def _value_column(free: list[Column]) -> Column:
    found = [c for c in free if c.share(is_number) > 0.2]
    spare = [c for c in free if c not in found and c.share(is_datum) > 0.9 and not c.share(CLOCK.search)]
    if len(found + spare) > 1 and found[:1] == free[:1]:
        unnamed = free[0].name == "column 1" and free[1].name != "column 2"
        found = found[1:] if unnamed or counts_rows(free[0].head) else found  # row numbers
    if len(found := found or spare or free) != 1:
        hint = ". For a decimal comma, pass --decimal ," * (_listed(free) == _UNNAMED)
        raise ValueError(f"The values could be any of {_listed(found)}. Choose with --column{hint or '.'}")
    return found[0]


def _sorted(rows: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if (x[1:] < x[:-1]).sum() > (x[1:] > x[:-1]).sum():  # newest first, among repeated times too
        rows, x = rows[::-1], x[::-1]
    if x.dtype.kind == "M":  # summer time ends by repeating an hour of a Sunday night: keep those rows' order
        before, after = (t[x[1:] < x[:-1]].astype("M8[h]").astype(int) for t in (x[:-1], x[1:]))
        if all((before == after) & np.isin(after % 168, (73, 74, 75))) and all(np.diff(after) > 8000):
            return rows, np.maximum.accumulate(x)
    return rows[order := np.argsort(x, kind="stable")], x[order]
