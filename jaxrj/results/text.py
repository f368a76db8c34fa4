"""Numbers, dates and tables as summaries print them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def coordinate_format(x: NDArray[Any]) -> Callable[[Any], str]:
    """Prints any entry of `x` as briefly as tells them all apart: dates at midnight have no time of day."""
    if x.dtype.kind == "M":
        units: list[Any] = ["D", "m", "s", "ms", "us", "ns"]
        unit: Any = next((unit for unit in units if (x.astype(f"M8[{unit}]") == x).all()), "ns")
        return lambda value: str(np.datetime_as_string(value, unit)).replace("T", " ")
    return str if x.dtype.kind in "ium" else "{:.12g}".format


def level_format(scales: Any) -> Callable[[Any], str]:
    """Prints a level to a hundredth of its scale, however large it is; or a row of them, each to its own."""

    def one(value: float, scale: float) -> str:
        digits = 3 + math.floor(math.log10(abs(value) / scale)) if value and scale else 4
        whole = len(f"{abs(value):.0f}") if abs(value) < 1e12 else 0
        return f"{value:.{max(min(digits, 15), whole, 3)}g}"

    return lambda levels: ", ".join(one(*pair) for pair in np.broadcast(levels, scales))


def table(header: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return ["  " + "  ".join(map(str.rjust, row, widths)) for row in (header, *rows)]
