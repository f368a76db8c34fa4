"""Text as a grid of cells, and a grid as named columns without the titles above them."""

import csv
import io
import re
import unicodedata

import numpy as np

from jaxrj.files.cells import BOOLEANS, GAPS, Column, counts_rows, is_number, quantity
from jaxrj.files.dates import CLOCK, layout


def is_datum(cell: str) -> bool:
    return bool(quantity(cell) or cell.lower() in BOOLEANS or layout(cell) or CLOCK.fullmatch(cell))


def _split(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def separator_of(text: str, decimal: str | None) -> str:
    """The one that yields most numbers and dates. A file of one column gets a tab."""
    top = re.sub('"[^"]*"', lambda quoted: quoted[0].replace("\n", " "), text[:100_000])
    lines = [line.strip(" ")[:5000] for line in top.split("\n") if line.strip()][:200]
    body = lines[len(lines) // 2 :]  # clear of any titles
    rows = {each: [_split(line, each) for line in body] for each in "\t;|, "}
    data = {each: sum(is_datum(cell) for row in rows[each] for cell in row) for each in rows}
    present = [each for each in "\t;|," if max(map(len, rows[each])) > 1]
    separator = max(present, key=data.__getitem__, default=" " if data[" "] > data["\t"] else "\t")
    if separator in ", " and len(lines) > 1 and all(quantity(line) or line.lower() in GAPS for line in body):
        return _separator_in_numbers(lines, separator, decimal, all_spaced=min(map(len, rows[" "])) > 1)
    return separator


def _separator_in_numbers(lines: list[str], separator: str, decimal: str | None, all_spaced: bool) -> str:
    """For lines such as 1,5 or 1 151, which are one number or two. A header or row numbers may show which."""
    start = next(i for i, line in enumerate(lines) if quantity(line))
    names = len(_split(lines[start - 1], separator)) if start else 0

    def is_numbered(mark: str) -> bool:
        return counts_rows([line.split(mark)[0] for line in lines[start:]])

    if is_numbered(" "):
        return " "
    if separator == "," and (names > 1 or (decimal != "," and (is_numbered(",") or not names))):
        return ","
    if all_spaced and names != 1 and not decimal:
        fix = "Separate columns with commas or tabs, or pass --decimal . for one number."
        raise ValueError(f"In {lines[start]!r} the space may separate two columns or thousands. {fix}")
    return "\t"


def grid_of(text: str, separator: str) -> np.ndarray:
    """Trimmed cells, with short rows filled by empty ones."""
    padding = r"(?m)^#| +$" if separator == " " else f'(?<=") +(?=[{separator}\n])'
    text = re.sub(padding, "", text) if separator == " " or '" ' in text else text
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    cells, ends, line = list[str](), [0], 1
    try:
        for row in reader:
            for cell in row if reader.line_num > line and len(row) > 1 else ():  # two stray quotes, or a note
                inner = _split(cell.replace("\n", separator), separator)
                if 0 < cell.count("\n") <= cell.count(separator) and any(map(is_datum, inner)):
                    raise csv.Error("it takes in the rows below")
            cells += row
            ends.append(len(cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"Line {line} has an unclosed or stray quote ({error}). Correct it.") from None
    widths = np.diff(ends)
    for i in np.flatnonzero((widths > 1) & (widths < np.median(widths))) if separator == " " else ():
        if is_datum(cells[ends[i]]):
            raise ValueError(f"Line {i + 1} lacks a cell, and spaces don't show which. Write NA in it.")
    grid = np.full((len(widths), widths.max()), "", object)
    grid[np.arange(widths.max()) < widths[:, None]] = np.fromiter(map(str.strip, cells), object, len(cells))
    return grid


def named_columns(grid: np.ndarray) -> list[Column]:
    """Those with a name or a cell. A single line of numbers is one column."""
    rows, kept = map(np.flatnonzero, ((used := grid.astype(bool)).any(1), used.any(0)))
    top = grid[np.ix_(rows[:200], kept)].tolist()
    if len(top) == 1 and len(kept) > 2 and all(is_number(c) or c.lower() in GAPS for c in top[0]):
        return [Column("value", grid[rows[0], kept[0] : kept[-1] + 1])]
    header, start = _header(top) if len(top) > 1 else ([], 1)
    names = {j: name for j, name in zip(kept, header, strict=False) if name or used[rows[start:], j].any()}
    if len(rows := rows[start:]) and len(names) == 1:  # a blank row among the data is an empty cell
        rows, names = np.arange(rows[0], rows[-1] + 1), {j: name or "value" for j, name in names.items()}
    columns = [Column(name or f"column {j + 1}", grid[rows, j]) for j, name in names.items()]
    if any(header) and not names[max(names)]:
        why = "has no name in the header. A decimal comma or a thousands comma may have split a number"
        columns[-1].refuse(columns[-1].cells != "", f"{why}: quote it, or name every column")
    return columns


def _header(rows: list[list[str]]) -> tuple[list[str], int]:
    """The column names, empty if there is no header, and the index of the first data row."""
    datum = np.array([[is_datum(cell) for cell in row] for row in rows])
    if not datum.any() or _numbered(rows):
        return rows[0], 1
    word = np.array([[cell.lower() not in GAPS for cell in row] for row in rows]) & ~datum
    mostly = datum[len(rows) // 2 :].sum(0) > word[len(rows) // 2 :].sum(0)
    numeric = np.flatnonzero(mostly if mostly.any() else datum.any(0))
    first = int((datum[:, numeric].any(1) & ~word[:, numeric].any(1)).argmax())
    filled, merits = word | datum, {}
    for i in range(first):
        only_words = word[i].any() and not datum[i].any()
        named_by_numbers = i == first - 1 and word[i, 0] and 0 in numeric  # as in "date,2024"
        if only_words or named_by_numbers:
            # A first row of data is told from a header by a spoilt number, or by a label that recurs.
            spoilt = any(map(_is_spoilt_number, rows[i]))
            recurs = any(a and a == b for row in rows[first:] for a, b in zip(rows[i], row, strict=True))
            merits[i] = (filled[i] & filled[first]).sum(), not spoilt, not recurs, i
    if not merits:
        return [""] * len(rows[0]), 0
    best = max(merits, key=merits.__getitem__)
    return rows[best], best + 1


def _is_spoilt_number(cell: str) -> bool:
    """Such as #REF!, inf or <0.5."""
    bare = unicodedata.normalize("NFKC", cell).lower().lstrip("<>~≈≤≥+-about ")
    return bool(re.fullmatch("inf(inity)?|∞|#.*[!?]", bare)) or is_number(bare)


def _numbered(rows: list[list[str]]) -> bool:
    """Whether the first row is 0, 1, …, which pandas writes above columns without names."""
    indexed = not (rows[0][0] and (is_datum(rows[0][0]) or is_datum(rows[1][0]))) and len(rows[0]) > 1
    below = [row[indexed] for row in rows[1:] if row[indexed].lower() not in GAPS]
    if rows[0][indexed:] != list(map(str, range(len(rows[0]) - indexed))):
        return False
    plain = all(is_number(c) and c != "0" and set(c) <= set("0123456789.e+-") for c in below)
    if not rows[0][0] or len(below) < 2 or not plain:
        return not rows[0][0] or rows[1][-1].lower() in BOOLEANS
    values, floats = np.array(below, float), not any(cell.lstrip("-").isdecimal() for cell in below)
    remote = abs(values).min() > 2 * np.median(abs(np.diff(values))) or any(c.endswith(".0") for c in below)
    if not (remote and floats):
        raise ValueError("The first row, 0, may be a value or a header from pandas. Give the column a name.")
    return True
