"""A file as named columns of text, without the titles above them."""

from __future__ import annotations

import gzip
import io
import os
import re
import sys
import tempfile
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

GAPS = ("", "null", "na", "n/a", "#n/a", "nan", "nat", "none", "-", "--", ".")
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Loosely a number or a date: enough to tell data from the titles and names above them.
_DATUM = re.compile(
    rf"([-+−(\s.,]|R?[$€£¥]|{MONTH} )*\d([-+\d\s.,:;/'’%$€£¥)etzqm]|[ap]m|utc|{MONTH})*", re.I
)
# What stands where a number should: a spreadsheet's error, an infinity, or a bound such as <0.5.
_SPOILT = re.compile(r"#[a-z/0]+[!?]|[-+]?(inf|infinity|∞)|([<>~≈≤≥]|about|approx\.?) ?[-+]?[\d.,]+")


@dataclass(frozen=True)
class Column:
    """`sql` gives the column's trimmed text in the table `cells`, whose `row` counts data rows from 1."""

    db: DuckDBPyConnection
    name: str
    sql: str
    decimal: str | None = None  # set where the file stores numbers rather than text

    def _rows(self) -> str:
        return f"(SELECT row, {self.sql} AS raw, if(lower(raw) IN {GAPS}, NULL, raw) AS s FROM cells)"

    def select(self, expression: str) -> np.ndarray:
        """Evaluate on each row, in file order; `raw` is the cell and `s` the same with gaps as NULL."""
        return self.db.sql(f"SELECT {expression} AS v FROM {self._rows()} ORDER BY row").fetchnumpy()["v"]

    def share(self, condition: str) -> float:
        """The fraction of the first filled cells that meet the condition."""
        sample = f"(FROM {self._rows()} WHERE s IS NOT NULL LIMIT 1000)"
        return self.db.sql(f"SELECT avg(if({condition}, 1, 0)) FROM {sample}").fetchall()[0][0] or 0.0

    def refuse(self, wrong: np.ndarray, why: str) -> None:
        """Raise for the first row marked as wrong, if there is one."""
        if wrong.any():
            row = int(wrong.argmax()) + 1
            cell = self.db.sql(f"SELECT raw FROM {self._rows()} WHERE row = {row}").fetchall()[0][0]
            raise ValueError(f"Data row {row}, column {self.name!r}: {cell[:60]!r} {why}.")


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    plain: bool  # bare numbers between commas, which a decimal-comma locale does not write

    def find(self, name: str, option: str) -> Column:
        """Match the exact name, else the name in any case, else a position counted from 1."""
        name = name.replace("\u00a0", " ").strip()
        found = (
            [c for c in self.columns if c.name == name]
            or [c for c in self.columns if _folded(c.name) == _folded(name)]
            or [c for i, c in enumerate(self.columns, 1) if str(i) == name]
        )
        if len(found) != 1:
            cause = "Several columns are" if found else "No column is"
            raise ValueError(
                f"{cause} named {name!r}; the file has {listed(self.columns)}. "
                f"Give {option} a name or a position, counted from 1."
            )
        return found[0]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def listed(columns: list[Column]) -> str:
    return ", ".join(repr(c.name) for c in columns[:20]) + (", ..." if len(columns) > 20 else "")


@contextmanager
def open_table(path: str | os.PathLike[str], encoding: str, decimal: str | None) -> Iterator[Table]:
    import duckdb

    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal is '.' or ',', not {decimal!r}.")
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{path} is a workbook or a zip archive. Save the table as CSV.")
    offline = {"autoload_known_extensions": False, "autoinstall_known_extensions": False}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={**offline}) as db:
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        copy = Path(folder, "table")  # DuckDB would take the user's file name for a glob or a URL
        try:
            if data.startswith(b"PAR1") and b"\0" in data:
                copy.write_bytes(data)
                table = _parquet(db, copy)
            else:
                table = _delimited(db, copy, _decode(data, encoding), decimal)
        except duckdb.Error as error:
            cause = " ".join(str(error).replace(str(copy), str(path)).splitlines()[:3])
            raise ValueError(f"{path} is not a regular table. {cause[:400]}") from None
        if not db.sql("FROM cells LIMIT 1").fetchall():
            raise ValueError(f"{path} has no data rows.")
        _refuse_total(table.columns[0])
        yield table


def _refuse_total(first: Column) -> None:
    summary = first.select("regexp_full_match(raw, '(?i)((grand )?totals?|sum|average|mean):?')")
    if summary[-1] and summary.sum() <= 2 < len(summary) and summary[-summary.sum() :].all():
        first.refuse(summary, "starts a row that sums up the others. Remove the row")


def _decode(data: bytes, encoding: str) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"The file cannot be read as {encoding} ({error}). "
            "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    if "\0" in text:
        raise ValueError(f"The file is not {encoding} text. If it is UTF-16, pass --encoding utf-16-le.")
    if not text.strip():
        raise ValueError("The file is empty.")
    return text


def _trimmed(sql: str) -> str:
    return f"trim(replace(coalesce({sql}::VARCHAR, ''), '\u00a0', ' '), ' \t')"


def _parquet(db: DuckDBPyConnection, copy: Path) -> Table:
    source = db.read_parquet(str(copy))
    cells = ", ".join(f"{_trimmed(f'#{i + 1}')} AS c{i}" for i in range(len(source.columns)))
    source.project(f"row_number() OVER () AS row, {cells}").create("cells")
    marks = [None if str(kind) == "VARCHAR" else "." for kind in source.types]
    return Table([Column(db, n.strip(), f"c{i}", marks[i]) for i, n in enumerate(source.columns)], False)


def _delimited(db: DuckDBPyConnection, copy: Path, text: str, decimal: str | None) -> Table:
    copy.write_bytes(text.encode())
    source = db.read_csv(
        str(copy), header=False, all_varchar=True, null_padding=True, parallel=False,
        comment="", quotechar='"', escapechar='"',
    )  # fmt: skip
    source.project(", ".join(f"{_trimmed(n)} AS c{i}" for i, n in enumerate(source.columns))).create("lines")
    every = ", ".join(f"c{i}" for i in range(len(source.columns)))
    filled = f"concat({every}) <> ''"
    top = db.sql(f"SELECT rowid, {every} FROM lines WHERE {filled} LIMIT 200").fetchall()
    if not top:
        raise ValueError("The file has no data rows.")
    names, start = _header([row[1:] for row in top])
    first, last = top[start][0], db.sql(f"SELECT max(rowid) FROM lines WHERE {filled}").fetchall()[0][0]
    # In a file of one column, an empty line among the data is an empty cell.
    kept = f"rowid BETWEEN {first} AND {last} AND ({filled} OR {len(source.columns) == 1})"
    db.execute(f"CREATE TABLE cells AS SELECT row_number() OVER () AS row, * FROM lines WHERE {kept}")
    columns = [Column(db, name or f"column {i + 1}", f"c{i}") for i, name in enumerate(names)]
    columns = [c for c, name in zip(columns, names, strict=True) if name or c.select("raw <> ''").any()]
    if any(c.share(r"regexp_matches(s, '^[^;\t]*\d[;\t]\s*-?\d')") > 0.5 for c in columns[:1]):
        raise ValueError(
            "The columns could not be told apart, as happens with decimal commas between semicolons or tabs. "
            "Give the file a header row whose names have no commas."
        )
    plain = "," in text and not re.search(r'[;\t]|"\d+\.\d+"|\b\d\d?[./]\d\d?[./]\d\d', text[:10_000])
    width = max((i + 1 for i, name in enumerate(names) if name), default=0)
    if plain and len(columns) > 1 and ((width == 1 and decimal) or (width == 0 and decimal == ",")):
        joined = f"rtrim(concat_ws(',', {every}), ',')"  # one column, split at the commas in its numbers
        return Table([Column(db, names[0] or "value", joined)], plain)
    for column in columns:
        if width and int(column.sql[1:]) >= width:
            why = "has no name in the header. A decimal comma or a thousands comma may have split a number: "
            column.refuse(column.select("raw <> ''"), why + "quote it or, for one column, pass --decimal")
    if len(columns) == 1 and not width:
        columns = [Column(db, "value", columns[0].sql)]
    return Table(columns, plain and len(columns) > 1)


def _header(rows: list[tuple[str, ...]]) -> tuple[tuple[str, ...], int]:
    """The column names, empty if there is no header, and the index of the first data row."""
    datum = np.array([[bool(_DATUM.fullmatch(cell)) for cell in row] for row in rows])
    if not datum.any():
        if len(rows) < 2:
            raise ValueError("The file has no data rows.")
        return rows[0], 1
    word = np.array([[cell.lower() not in GAPS for cell in row] for row in rows]) & ~datum
    half = len(rows) // 2
    mostly = datum[half:].sum(0) > word[half:].sum(0)
    numeric = np.flatnonzero(mostly if mostly.any() else datum.any(0))
    first = int((datum[:, numeric].any(1) & ~word[:, numeric].any(1)).argmax())
    headers = [i for i in range(first) if word[i].any() and not datum[i].any()]
    if first and word[first - 1, 0] and 0 in numeric:  # names may be numbers, as in "date,2024"
        headers.append(first - 1)
    if not headers:
        return ("",) * len(rows[0]), 0
    used = datum[first] | word[first]

    def merit(i: int) -> tuple[int, bool, bool, int]:
        """A first row of data spoilt by a word shares a date, a number or a label with the rest."""
        recurs = any(a and a == b for row in rows[first:] for a, b in zip(rows[i], row, strict=True))
        valued = any(_DATUM.fullmatch(cell) or _SPOILT.fullmatch(cell) for cell in map(_folded, rows[i]))
        return int((word[i] | datum[i])[used].sum()), not valued, not recurs, i

    header = max(headers, key=merit)
    return rows[header], header + 1
