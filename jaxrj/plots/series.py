"""Panels along one covariate, which may hold dates."""

from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from jaxrj.plots import style
from jaxrj.run import inputs


def frame(y: NDArray[Any], curves: NDArray[Any]) -> tuple[float, float]:
    """Limits that hold the curves and the data, but for the few values that would flatten the picture."""
    curves = curves[np.isfinite(curves)] if np.isfinite(curves).any() else y
    bulk = np.array([np.nanquantile(y, [0.005, 0.995]), np.nanquantile(curves, [0.002, 0.998])])
    low, high = bulk.min(), bulk.max()
    span = high - low or abs(high) or 1.0
    low, high = np.clip(np.nanmin(y), low - span / 4, low), np.clip(np.nanmax(y), high, high + span / 4)
    return low - 0.04 * span, high + 0.04 * span


def legend(axes: Axes, columns: int = 6) -> None:
    """Above the panel. Names may come from a user's file, so `$` stays a dollar sign."""
    handles, names = axes.get_legend_handles_labels()
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0.1}
    box = axes.legend(handles, names, ncols=columns, frameon=False, fontsize="small", **place)
    for entry in box.get_texts():
        entry.set_parse_math(False)


class Line:
    """The axis of `x`, `(n,)`."""

    def __init__(self, x: NDArray[Any], name: str | None) -> None:
        self.x, self.name = x, name or ("" if x.dtype.kind == "M" else "x")
        self.name += " (days)" * (x.dtype.kind == "m")

    def positions(self, x: NDArray[Any]) -> NDArray[Any]:
        return matplotlib.dates.date2num(x) if x.dtype.kind == "M" else inputs.as_numbers(x)

    def grid(self, count: int) -> NDArray[Any]:
        """Evenly spaced over the data."""
        low, high = self.x.min(), self.x.max()
        if self.x.dtype.kind not in "mM":
            return np.linspace(low - 0.5 * (low == high), high + 0.5 * (low == high), count)
        span = max(high - low, np.timedelta64(count, "us"))
        return low + span * np.linspace(0, 1, count)

    def points(
        self, axes: Axes, y: NDArray[Any], limits: tuple[float, float], colour: str, name: str = "data"
    ) -> None:
        """Those outside the limits are marked at the edge."""
        at, many = self.positions(self.x), len(y) > 1000
        size, alpha = np.clip(130 / np.sqrt(len(y)), 1.8, 7), np.clip(35 / np.sqrt(len(y)), 0.1, 0.8)
        look: dict[str, Any] = {"markersize": 1.3 * size, "alpha": alpha, "markeredgewidth": 0}
        axes.plot(at, y, ".", color=colour, label=name, rasterized=many, **look)
        edge: dict[str, Any] = {"color": "0.25", "markersize": 4, "transform": axes.get_xaxis_transform()}
        for beyond, marker, height in ((y > limits[1], "^", 0.985), (y < limits[0], "v", 0.015)):
            axes.plot(at[beyond], np.full(beyond.sum(), height), marker, markeredgewidth=0, **edge)
        axes.set_ylim(limits)
        axes.ticklabel_format(axis="y", scilimits=(-4, 8), useOffset=False)

    def finish(self, axes: Axes, y_label: str) -> None:
        low, high = self.positions(self.grid(2))
        axes.set_xlim(low - 0.005 * (high - low), high + 0.005 * (high - low))
        if self.x.dtype.kind == "M":
            axes.xaxis_date()
            style.date_ticks(axes, self.x)
        style.label(axes, self.name, y_label)
        if axes.get_legend_handles_labels()[0]:
            legend(axes)
