"""A column of text, and its cells as numbers."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

GAPS = {"", "null", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "none", "-", "--", "."}
BOOLEANS = {"true": 1.0, "false": 0.0}
_SPACES = " '’\u00a0\u202f"  # between thousands
_NUMBER = {
    mark: re.compile(
        r"(?P<debit>\((?![-+−]))?(?:[-+−]?(?P<currency>[A-Z]{0,2}[$€£¥₹])\s?)?[-+−]?"
        rf"(?=[{mark}]?[0-9])([0-9]*|[1-9][0-9]?[0-9]?(,[0-9][0-9](?=,))*([{other}{_SPACES}][0-9]{{3}})+)"
        rf"([{mark}][0-9]*)?([eE][-+]?[0-9]+)?\s?((?P<sign>[%$€£¥₹])|(?P<unit>([^\W\d_]|[°/])+))?(?(debit)\))"
    ).fullmatch
    for mark, other in (".,", ",.")
}


def quantity(cell: str) -> re.Match[str] | None:
    """A number with either decimal mark, and perhaps a unit."""
    return _NUMBER["."](cell) or _NUMBER[","](cell)


def is_number(cell: str) -> bool:
    return bool((match := quantity(cell)) and not match["unit"])


def counts_rows(cells: list[str]) -> bool:
    """Whether the cells are numbers that rise by equal steps."""
    steps = np.diff([float(cell) if cell.replace(".", "", 1).isdecimal() else np.nan for cell in cells])
    return len(steps) > 2 and bool(steps[0] > 0 and np.allclose(steps, steps[0]))


def factorize(cells: list[str]) -> tuple[list[str], np.ndarray]:
    """The distinct cells in order of first appearance, and each cell's index among them."""
    index = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
    return list(index), np.fromiter(map(index.__getitem__, cells), np.int64, len(cells))


@dataclass(eq=False)
class Column:
    name: str
    cells: np.ndarray  # of trimmed `str` objects
    decimal: str | None = None  # set where the file stores numbers rather than text

    @cached_property
    def patterns(self) -> tuple[list[str], np.ndarray]:
        """The cells factorized, with 1 for each digit but a leading 0: few, however many the rows."""
        text = "\0".join(["", *self.cells.tolist()]).replace("\x000", "\0\1").replace("-0", "-\1")
        return factorize(text.translate(str.maketrans("0123456789\1", "11111111110")).split("\0")[1:])

    @cached_property
    def head(self) -> list[str]:
        return list(itertools.islice((cell for cell in self.cells if cell.lower() not in GAPS), 200))

    def share(self, test: Callable[[str], object]) -> float:
        """The fraction of the first filled cells that pass the test."""
        return sum(bool(test(cell)) for cell in self.head) / max(len(self.head), 1)

    def where(self, test: Callable[[str], object] = bool) -> np.ndarray:
        """The filled rows whose pattern passes the test."""
        return np.array([p.lower() not in GAPS and bool(test(p)) for p in self.patterns[0]])[self.patterns[1]]

    def refuse(self, wrong: np.ndarray, why: str) -> None:
        """Raise for the first row marked as wrong, if there is one."""
        for row in np.flatnonzero(wrong):
            raise ValueError(f"Data row {row + 1}, column {self.name!r}: {self.cells[row][:60]!r} {why}.")


def _decimal_mark(column: Column, decimal: str | None, beside: list[Column], plain: bool) -> str:
    """The one that is given, or else that most cells fit."""
    if given := column.decimal or decimal:
        return given
    fits = {mark: column.where(test) for mark, test in _NUMBER.items()}
    marked = column.where(lambda cell: set(cell) & set(".,"))
    if not marked.any() or (fits["."] != fits[","]).any():
        return max(fits, key=lambda mark: fits[mark].sum())
    # Every cell is like 1.234, and fits both.
    shown = [[mark for mark in ".," if c.share(_NUMBER[mark]) == 1] for c in beside if not c.decimal]
    marks = {each[0] for each in shown if len(each) == 1} or ({"."} if plain else set())
    why = "may have a decimal mark or a thousands separator. Pass --decimal . or --decimal ,"
    column.refuse(marked & (len(marks) != 1), f"{why} as the file writes one half: 0.5 or 0,5")
    return marks.pop()


def _unit(column: Column) -> str:
    """The one currency or unit that the cells carry, if any."""
    matches = filter(None, map(quantity, column.patterns[0]))
    units = {match[0]: "".join(filter(None, match.group("currency", "sign", "unit"))) for match in matches}
    unit = next(filter(None, units.values()), "")
    column.refuse(column.where(lambda cell: units[cell] not in (unit, "")), f"is not in {unit}. Use one unit")
    return unit


def numbers(column: Column, decimal: str | None, beside: list[Column], plain: bool) -> np.ndarray:
    """As float64, with NaN for gaps. A `plain` file, or the columns `beside`, may show the decimal mark."""
    if not column.where(lambda cell: cell.lower() not in BOOLEANS).any():
        return np.array([BOOLEANS.get(cell.lower(), np.nan) for cell in column.cells])
    filled, values = column.where(), np.full(len(column.cells), np.nan)
    why = "is not a number. Correct it, declare it a gap with --missing, or choose another column"
    column.refuse(filled & ~column.where(is_number if column.share(is_number) else quantity), why)
    mark = _decimal_mark(column, decimal, beside, plain)
    why = f"doesn't fit the decimal mark {mark!r}. Correct it or set --decimal"
    column.refuse(filled & ~column.where(_NUMBER[mark]), why)
    thousands = ".,".replace(mark, "") + _SPACES
    as_python = str.maketrans(f"{mark}(−", ".--", thousands + ")")  # a debit, (5), is -5
    text = "\0".join(column.cells[filled].tolist()).replace(_unit(column), "").translate(as_python)
    values[filled] = np.fromiter(map(float, text.split("\0")), float)
    column.refuse(np.isinf(values), "is too large a number")
    return values
