"""A file of any format as columns of text."""

import gzip
import io
import re
import sys
import tempfile
import zlib
from os import PathLike
from pathlib import Path

import numpy as np

from jaxrj.files.cells import Column
from jaxrj.files.table import grid_of, is_datum, named_columns, separator_of

Source = str | PathLike[str]
_JSON = "read_json($path, sample_size=-1, dateformat='%Y!', timestampformat='%Y!')"  # so dates stay text


def load(path: Source, encoding: str, decimal: str | None, sheet: str | None) -> tuple[list[Column], bool]:
    """The columns, and whether they are bare numbers between commas, which no decimal-comma locale writes."""
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return named_columns(_sheet(data, sheet, decimal or ".")), False
        if data.startswith(b"PAR1") and b"\0" in data:
            return _typed(data, "read_parquet($path)"), False
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"The file is not {encoding} ({error}). Try --encoding cp1252.") from None
    if "\0" in text:
        raise ValueError(f"The file is not {encoding} text. If it is UTF-16, pass --encoding utf-16-le.")
    if not (start := text[:10_000].strip()):
        raise ValueError("The file is empty.")
    if re.match(r'[\[{]\s*(["{\[\]]|-?[\d.]+,)', start):
        if start[0] == "[" and not text.rstrip().endswith("]"):  # DuckDB would take the records so far
            raise ValueError("The JSON ends before its list does. Save the file again.")
        return _typed(text.encode(), _JSON), True
    columns = named_columns(grid_of(text, separator := separator_of(text, decimal)))
    return columns, separator == "," and not re.search(r'"\d+[.,]\d+"|\b\d\d?[./]\d\d?[./]\d\d', start)


def _sheet(data: bytes, sheet: str | None, mark: str) -> np.ndarray:
    """The cells of the named sheet, or else of the only visible one that holds data."""
    import python_calamine as calamine

    try:
        book = calamine.load_workbook(io.BytesIO(data))
        shown = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        names = [sheet] if sheet else shown
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in names}
    except calamine.CalamineError as error:
        raise ValueError(f"The file is not a workbook, is damaged or lacks that sheet: {error}.") from None
    sizes = {name: sum(any(is_datum(str(v)) for v in row) for row in sheets[name][:200]) for name in sheets}
    if len(names := [name for name in sheets if sizes[name] >= min(3, max(sizes.values()))]) != 1:
        raise ValueError(f"Several sheets hold data: {', '.join(map(repr, names))}. Choose one with --sheet.")
    cells = np.array(sheets[names[0]] or [[""]], object)
    for at, v in np.ndenumerate(cells):  # with 16 decimals, a point can't be taken for one of thousands
        cells[at] = f"{v:.{'16e' if v % 1 else '0f'}}".replace(".", mark) if type(v) is float else str(v)
    return np.frompyfunc(str.strip, 1, 1)(cells)


def _typed(data: bytes, source: str) -> list[Column]:
    import duckdb

    offline = {"autoload_known_extensions": False, "autoinstall_known_extensions": False}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={**offline}) as db:
        db.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET enable_progress_bar = false")
        (copy := Path(folder, "table")).write_bytes(data)  # DuckDB would take a user's path for a glob or URL
        try:
            table = db.sql(f"FROM {source}", params={"path": str(copy)})
            text = table.project("""trim(replace(coalesce(COLUMNS(*)::TEXT, ''), chr(0), ''), ' "')""")
            marks = [None if kind == "VARCHAR" else "." for kind in table.types]
            return list(map(Column, table.columns, text.fetchnumpy().values(), marks))
        except duckdb.Error as error:
            raise ValueError(f"The file is damaged. {str(error).replace(folder, '')[:300]}") from None
