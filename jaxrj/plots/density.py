"""The figures of a density fit: the predictive along one covariate, volatility, and maps over two."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray

from jaxrj.measures.components import Volatility
from jaxrj.measures.description import covariates
from jaxrj.plots import series, style
from jaxrj.plots.maps import plot_maps
from jaxrj.priors.settings import choice, number
from jaxrj.results import text

if TYPE_CHECKING:
    from jaxrj.measures.fit import DensityFit

_DRAWS = 200
_ROWS = 120
_HEAT = LinearSegmentedColormap.from_list("heat", ["white", "#c4d9f0", "#6fa3db", style.ESTIMATE])


def plot_density(
    fit: "DensityFit",
    kind: str | None = None,
    *,
    at: Any = None,
    quantiles: Any = None,
    threshold: float | None = None,
    x_label: Any = None,
    y_label: str | None = None,
    interface: str = "python",
) -> Figure:
    """The figure that suits the fit, or the one that `kind` names.

    Args:
        kind: along one covariate, "density" (a heat map with quantiles), "conditional" (the density of y at a
            few x) or "volatility". Over several, "mean", "sd", "quantile", "exceedance" or "conditional".
        at: the x of each conditional density.
        quantiles: the levels of the curves, or of the maps.
        threshold: for a map of P(y > threshold).
        x_label: a name, or one for each covariate.
        interface: "command" words the caveats' remedies for the command line.
    """
    x, dimensions = fit.observed["x"], covariates(fit.observed["x"]).shape[1]
    kinds = ("density", "volatility") if dimensions == 1 else ("mean", "sd", "quantile", "exceedance")
    choice("kind", kind, (None, *kinds, "conditional"))
    x_label, y_label = x_label or fit.notes.get("x_label"), y_label or fit.notes.get("y_label") or "y"
    levels = None if quantiles is None else [number("quantiles", q, 0, 1) for q in np.ravel(quantiles)]
    names = _names(x_label, dimensions)
    rough = fit.thinned(_DRAWS)
    if kind == "conditional" or (at is not None and dimensions > 1):
        figure = style.figure(10, 4.5)
        _conditionals(figure.add_subplot(), rough, at, names, y_label)
    elif dimensions > 1:
        figure = plot_maps(rough, kind, levels, threshold, names, y_label)
    else:
        second = "volatility" if isinstance(fit.model.component, Volatility) and at is None else "conditional"
        panels = [kind] if kind else ["density", second]
        figure = style.figure(10, 1.4 + 3.1 * len(panels))
        line = series.Line(x.reshape(-1), x_label and names[0])
        for axes, panel in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
            if panel == "conditional":
                _conditionals(axes, rough, at, names, y_label)
            elif panel == "density":
                _heat(axes, rough, line, levels or [0.05, 0.25, 0.5, 0.75, 0.95], y_label)
            else:
                _volatility(axes, rough, line, y_label)
    return style.with_caveats(figure, fit, interface)


def _names(given: Any, dimensions: int) -> list[str]:
    if given and not isinstance(given, str):
        if len(given) != dimensions:
            raise ValueError(f"x_label has {len(given)} names for {dimensions} columns. Give one for each.")
        return list(map(str, given))
    return [f"{given or 'x'}[{axis}]" for axis in range(dimensions)] if dimensions > 1 else [given or "x"]


def _grid(fit: "DensityFit", line: series.Line) -> NDArray[Any]:
    return line.grid(500 if fit.model.kernel.one_sided else 160)


def _heat(axes: Axes, fit: "DensityFit", line: series.Line, levels: list[float], y_label: str) -> None:
    xs, y = _grid(fit, line), fit.observed["y"]
    curves = fit.quantile(np.array(levels)[:, None], xs)
    low, high = series.frame(y, curves)
    edges = np.linspace(low, high, _ROWS + 1)
    density = fit.density_grid((edges[1:] + edges[:-1]) / 2, xs)
    norm = PowerNorm(0.7, 0, min(density.max(), 2 * np.median(density.max(axis=0))))
    at = line.positions(xs)
    mesh = axes.pcolormesh(at, (edges[1:] + edges[:-1]) / 2, density, cmap=_HEAT, norm=norm, rasterized=True)
    side, beyond = axes.inset_axes((1.01, 0, 0.015, 1)), "max" if norm.vmax < density.max() else "neither"
    bar = axes.figure.colorbar(mesh, cax=side, extend=beyond, label="predictive density")
    bar.outline.set_visible(False)
    line.points(axes, y, (low, high), "0.2")
    named = set()
    for level, curve in zip(levels, curves, strict=True):
        pair = sorted({q for q in levels if np.isclose(q, level) or np.isclose(q, 1 - level)})
        name = "median" if level == 0.5 else " and ".join(f"{100 * q:g}%" for q in pair)
        width = (1.7 - 2 * abs(level - 0.5)) * (0.7 if len(xs) > 200 else 1)
        axes.plot(at, curve, color=style.ACCENT, linewidth=width, label=None if name in named else name)
        named.add(name)
    line.finish(axes, y_label)


def _volatility(axes: Axes, fit: "DensityFit", line: series.Line, y_label: str) -> None:
    xs = line.grid(1500)
    at, sd, band = line.positions(xs), fit.sd(xs), fit.sd_interval(xs, 0.9)
    sizes = np.abs(
        fit.observed["y"] - (0 if isinstance(fit.model.component, Volatility) else fit.mean(line.x))
    )
    line.points(axes, sizes, (0, series.frame(sizes, band)[1]), style.DATA, "size of return")
    axes.fill_between(at, *band, color=style.ESTIMATE, alpha=0.3, linewidth=0, label="90% band", zorder=3)
    axes.plot(at, sd, color=style.ESTIMATE, linewidth=1.2, label="volatility", zorder=4)
    line.finish(axes, f"sd of {y_label}")


def _conditionals(axes: Axes, fit: "DensityFit", at: Any, names: list[str], y_label: str) -> None:
    x = fit.observed["x"].reshape(-1, len(names))
    if at is None:
        distinct = np.unique(x, axis=0)
        at = distinct[np.unique(((len(distinct) - 1) * np.array([0.1, 0.37, 0.63, 0.9])).round().astype(int))]
    points = np.reshape(at, (-1, len(names)))
    points = points[:, 0] if len(names) == 1 else points
    ends = fit.quantile(np.array([[0.01], [0.99]]), points)
    ends += 0.15 * np.ptp(ends, axis=0) * np.array([[-1], [1]])
    place = text.coordinate_format(points) if points.dtype.kind in "mM" else "{:.6g}".format
    for index, (point, low, high) in enumerate(zip(points, *ends, strict=True)):
        ys = np.union1d(np.linspace(ends.min(), ends.max(), 60), np.linspace(low, high, 120))
        values = [str(v) if points.dtype.kind in "UO" else place(v) for v in np.atleast_1d(point)]
        name = ", ".join(f"{name} = {value}" for name, value in zip(names, values, strict=True))
        asked = points[index : index + 1]
        (curve,) = axes.plot(ys, fit.density(ys, asked), linewidth=1.5, label=name)
        axes.fill_between(
            ys, *fit.density_interval(ys, asked), color=curve.get_color(), alpha=0.18, linewidth=0
        )
    peaks = [np.max(curve.get_ydata()) for curve in axes.lines]
    is_uneven = bool(max(peaks) > 6 * min(peaks))  # a sharp density would flatten the others
    if is_uneven:
        axes.set_yscale("function", functions=(lambda v: np.sqrt(np.maximum(v, 0)), np.square))
    axes.set(xlim=(ends.min(), ends.max()), ylim=(0, None))
    series.legend(axes, min(len(points), 4 if len(names) == 1 else 2))
    style.label(axes, y_label, "density, with its 90% band" + "\n(square-root scale)" * is_uneven)
