"""The figure of a fit of one's own model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from jaxrj.plots import style

if TYPE_CHECKING:
    from jaxrj.custom.fit import ModelFit

_COLUMNS, _MOST_PANELS = 3, 12


def _entries(name: str, values: NDArray[Any]) -> list[tuple[str, NDArray[Any]]]:
    """Draws `(count, ...)`, split into their scalar entries."""
    return [
        (name + "".join(f"[{i}]" for i in index), values[(slice(None), *index)])
        for index in np.ndindex(values.shape[1:])
    ]


def _histogram(axes: Axes, values: NDArray[Any], draws: int, colour: str) -> None:
    """Bars that add up to the number of values in a draw. Values that span decades get a log axis."""
    if not len(values):
        return
    low, high = np.quantile(values, [0.001, 0.999])
    bins: Any = np.linspace(low, high, 61) if high > low else 1
    if low > 0 and np.quantile(values, 0.9) < high / 8:
        bins = np.geomspace(low, high, 61)
        axes.set_xscale("log")
    axes.hist(values, bins, weights=np.full(len(values), 1 / draws), color=colour)


def _curve(axes: Axes, fit: "ModelFit", curve: Callable[..., Any]) -> None:
    values = fit.evaluate(curve)
    if not isinstance(values, np.ndarray) or values.ndim != 2:
        raise ValueError("curve must return one array with a value for each x.")
    index = np.arange(values.shape[1])
    x, y = (fit.observed.get(name, np.empty(0)) for name in "xy")
    x = x if x.shape == index.shape else index
    if y.shape == index.shape:
        axes.plot(x, y, ".", color=style.DATA, markersize=3, rasterized=len(y) > 5000)
    order = np.argsort(x, kind="stable")
    band = np.quantile(values[:, order], [0.05, 0.95], axis=0)
    axes.fill_between(x[order], band[0], band[1], color=style.ESTIMATE, alpha=0.3, linewidth=0)
    axes.plot(x[order], values.mean(axis=0)[order], color=style.ESTIMATE)
    style.label(axes, "x", "y", "Posterior mean and 90% band")
    style.date_ticks(axes, x)


def plot_model(fit: "ModelFit", curve: Callable[..., Any] | None) -> Figure:
    kept, draws = fit.scalars["k"][:, fit.kept].size, fit.scalars["k"].size
    panels = [
        (*entry, kept, "items per draw", style.ESTIMATE)
        for name in fit.states
        for entry in _entries(name, fit.pooled(name))
    ] + [
        (*entry, draws, "probability", style.ACCENT)
        for name, values in fit.scalars.items()
        if name != "k"
        for entry in _entries(name, np.concatenate(values))
    ]
    panels = panels[: _MOST_PANELS - 1]
    top, columns = int(curve is not None), min(_COLUMNS, len(panels) + 1)
    rows = top + len(panels) // columns + 1
    figure = style.figure(10, 2.6 * rows)
    grid = figure.add_gridspec(rows, columns)
    if curve is not None:
        _curve(figure.add_subplot(grid[0, :]), fit, curve)
    style.count_bars(figure.add_subplot(grid[top, 0]), fit.k_probability, "items")
    for place, (name, values, count, unit, colour) in enumerate(panels, 1):
        axes = figure.add_subplot(grid[top + place // columns, place % columns])
        _histogram(axes, values, count, colour)
        style.label(axes, name, unit)
    return style.with_caveats(figure, fit, "python")
