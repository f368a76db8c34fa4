"""The figure of a changepoint fit: data and signal, the probability of a change, and P(k)."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import ndimage

from jaxrj.plots import style

if TYPE_CHECKING:
    from jaxrj.changepoints.changes import Changes
    from jaxrj.changepoints.fit import ChangepointFit

_BINS = 900  # about one a pixel
_MOST_POINTS = 20_000  # longer series are drawn as an envelope
_MOST_COLUMNS = 6
_MOST_GUIDES = 40


def plot_changepoints(
    fit: "ChangepointFit",
    x_label: str | None = None,
    y_label: str | Sequence[str] | None = None,
    changes: "Changes | None" = None,
    interface: str = "python",
) -> Figure:
    """`y_label` may name each of several columns. Of many columns, those that change most are shown.
    `changes` are the ones to mark, by default `fit.changes`. Remedies are for the `interface`."""
    changes = fit.changes if changes is None else changes
    x, unit = _positions(fit.observed["x"])
    y = fit.observed["y"].reshape(len(x), -1)
    per = next((name for name in ("exposure", "trials") if name in fit.observed), None)
    if per:  # the signal is then a rate
        y = y / np.where(fit.observed[per] > 0, fit.observed[per], np.nan)[:, None]
    signal, band = fit.signal.reshape(y.shape), fit.signal_interval(0.9).reshape(2, *y.shape)
    moving = signal.std(axis=0) / np.maximum(np.nanstd(y, axis=0), 1e-300)
    shown = np.sort(np.argsort(-moving, kind="stable")[:_MOST_COLUMNS])
    names = _names(y_label, y.shape[1], per)

    parts = {"cycles": fit.season, "covariates": fit.covariate_effect}
    parts = {name: part.reshape(y.shape) for name, part in parts.items() if part.any()}
    apart = len(parts) + 1 if parts and len(shown) == 1 else 0  # panels for the whole fit and for its parts
    caption = _caption(fit, interface, len(shown), bool(parts) and not apart)
    heights = [2.2] * bool(apart) + [max((2.4 if apart else 3.6) / len(shown), 1.4)] * len(shown)
    heights += [1.1] * max(apart - 1, 0) + [1.2, max(1.2, 0.17 * caption.count("\n"))]
    figure = style.figure(10, sum(heights) + 1.4)
    grid = figure.add_gridspec(len(heights), 2, height_ratios=heights)
    panels = [figure.add_subplot(grid[0, :])]
    panels += [figure.add_subplot(grid[row, :], sharex=panels[0]) for row in range(1, len(heights) - 1)]
    bins = _bins(x)
    guides = [x[change.index] for change in changes if len(changes) <= _MOST_GUIDES]
    adjusted, sloped = y - sum(parts.values()), "slopes" in fit.states
    if apart:
        _parts(panels, x, y[:, 0], signal[:, 0], parts, bins, names[0])
        names = [f"less {' and '.join(parts)}"]
    for axes, column in zip(panels[bool(apart) :], shown, strict=False):
        _data(axes, x, adjusted[:, column], bins)
        _signal(axes, x, signal[:, column], band[..., column], bins, sloped)
        _frame(axes, x, adjusted[:, column], signal[:, column], bins)
        if y.shape[1] == 1 and 0 < (far := fit.outlier_probability > 0.5).sum() <= _MOST_GUIDES:
            axes.plot(x[far], adjusted[far, 0], "o", color="0.25", fillstyle="none", mew=0.7, label="outlier")
        style.label(axes, y=textwrap.fill(names[column], int(11 * heights[bool(apart)]), max_lines=3))
    for axes in panels[:-1]:
        for at in guides:
            axes.axvline(at, color=style.ACCENT, linewidth=0.7, alpha=0.35, zorder=0)
        axes.tick_params(labelbottom=False)
    _probability(panels[-1], fit, x, bins)
    _intervals(panels[-1], changes, x)
    style.label(panels[-1], " ".join(filter(None, [x_label, unit])), "P(change)")
    if fit.observed["x"].dtype.kind == "M":
        panels[-1].xaxis_date()
        style.date_ticks(panels[-1], fit.observed["x"])
        for axes in panels[:-1]:
            axes.xaxis.get_offset_text().set_visible(False)
    else:
        panels[-1].ticklabel_format(axis="x", scilimits=(-4, 10), useOffset=False)
    margin = 0.01 * (x[-1] - x[0]) or 1.0
    panels[-1].set_xlim(x[0] - margin, x[-1] + margin)

    keys = {name: key for axes in panels for key, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=8, frameon=False, fontsize="small")
    style.count_bars(figure.add_subplot(grid[-1, 0]), fit.k_probability, "changes")
    axes = figure.add_subplot(grid[-1, 1])
    look: dict[str, Any] = {"fontsize": "small", "linespacing": 1.4, "parse_math": False, "in_layout": False}
    axes.text(0, 1, caption, va="top", color=style.ACCENT if fit.caveats else "0.2", **look)
    axes.set_axis_off()
    figure.align_ylabels()
    return figure


def _parts(
    panels: list[Axes],
    x: NDArray[Any],
    y: NDArray[Any],
    signal: NDArray[Any],
    parts: dict[str, NDArray[Any]],
    bins: NDArray[Any],
    name: str,
) -> None:
    """The data with the whole fit in the first panel, and each part in one of its own after the signal's."""
    whole = signal + sum(part[:, 0] for part in parts.values())
    look: dict[str, Any] = {"color": style.PART, "linewidth": 0.8 if len(x) < 1000 else 0.4}
    _data(panels[0], x, y, bins)
    panels[0].plot(x, whole, label="whole fit", **look)
    _frame(panels[0], x, y, whole, bins)
    style.label(panels[0], y=textwrap.fill(name, 24, max_lines=3))
    for axes, (title, part) in zip(panels[2:], parts.items(), strict=False):
        axes.plot(x, part[:, 0], **look)
        style.label(axes, y=title)


def _positions(x: NDArray[Any]) -> tuple[NDArray[Any], str | None]:
    """`x` as matplotlib's numbers, with the unit chosen for durations."""
    if x.dtype.kind != "m":
        return matplotlib.dates.date2num(x) if x.dtype.kind == "M" else x.astype(float), None
    seconds = x / np.timedelta64(1, "s")
    units = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
    unit = next((name for name, size in units.items() if np.ptp(seconds) > 3 * size), "seconds")
    return seconds / units[unit], f"({unit})"


def _names(given: str | Sequence[str] | None, columns: int, per: str | None) -> list[str]:
    if given and not isinstance(given, str):
        if len(given) != columns:
            raise ValueError(f"y_label has {len(given)} names for {columns} columns. Give one for each.")
        names = list(map(str, given))
    else:
        names = [f"{given or 'y'}" + f"[{column}]" * (columns > 1) for column in range(columns)]
    return [f"{name} / {per}" if per else name for name in names]


def _bins(x: NDArray[Any]) -> NDArray[Any]:
    """The first index of each run of points that share a pixel's width."""
    return np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], _BINS, endpoint=False)))


def _data(axes: Axes, x: NDArray[Any], y: NDArray[Any], bins: NDArray[Any]) -> None:
    if len(x) <= _MOST_POINTS:
        size, many = float(np.clip(120 / np.sqrt(len(x)), 2.2, 7)), len(x) > 2000
        look: dict[str, Any] = {"alpha": 0.55 if many else 0.9, "markeredgewidth": 0, "rasterized": many}
        axes.plot(x, y, ".", color=style.DATA, markersize=1.4 * size, label="data", **look)
        return
    parts = [part[~np.isnan(part)] for part in np.split(y, bins[1:])]
    at = x[bins][[len(part) > 0 for part in parts]]
    ends = np.array([np.quantile(part, [0, 0.1, 0.9, 1]) for part in parts if len(part)]).T
    look = {"color": style.DATA, "linewidth": 0.9, "capstyle": "projecting", "snap": False}
    axes.vlines(at, ends[0], ends[3], alpha=0.25, label="range of data", **look)
    axes.vlines(at, ends[1], ends[2], alpha=0.55, label="middle 80%", **look)


def _signal(
    axes: Axes, x: NDArray[Any], mean: NDArray[Any], band: NDArray[Any], bins: NDArray[Any], sloped: bool
) -> None:
    if len(x) > _MOST_POINTS:  # each bin's ends and extremes draw the same pixels as all of its points
        kept = [bins, np.append(bins[1:], len(x)) - 1]
        for curve, pick in ((mean, np.argmin), (mean, np.argmax), (band[0], np.argmin), (band[1], np.argmax)):
            kept.append(bins + [pick(part) for part in np.split(curve, bins[1:])])
        index = np.unique(kept)
        x, mean, band = x[index], mean[index], band[:, index]
    drawstyle = "default" if sloped else "steps-post"
    axes.plot(x, mean, color=style.ESTIMATE, linewidth=1.4, drawstyle=drawstyle, label="signal", zorder=4)
    look: dict[str, Any] = {"color": style.ESTIMATE, "alpha": 0.25, "linewidth": 0, "zorder": 3}
    axes.fill_between(x, band[0], band[1], step=None if sloped else "post", label="90% band", **look)


def _frame(axes: Axes, x: NDArray[Any], y: NDArray[Any], mean: NDArray[Any], bins: NDArray[Any]) -> None:
    """Leave out spikes that would flatten the picture, and mark them and the gaps at its edge."""
    lasting = ndimage.median_filter(mean[~np.isnan(y)], 5, mode="mirror")
    below, above = np.nanquantile(y - mean, [0.05, 0.95])
    low, high = lasting.min() + min(below, 0), lasting.max() + max(above, 0)
    bottom, top, span = -np.inf, np.inf, high - low
    if span > 1e-9 * (np.nanmax(y) - np.nanmin(y)):
        bottom = low - span / 2 if np.nanmin(y) < low - 1.5 * span else bottom
        top = high + span / 2 if np.nanmax(y) > high + 1.5 * span else top
    if np.isfinite([bottom, top]).any():
        first, last = max(bottom, min(np.nanmin(y), low)), min(top, max(np.nanmax(y), high))
        bottom, top = axes.set_ylim(first - 0.05 * (last - first), last + 0.05 * (last - first))
    axes.ticklabel_format(axis="y", scilimits=(-4, 7))
    marks = [(y > top, "^", 0.985, "above the frame"), (y < bottom, "v", 0.015, "below the frame")]
    for marked, marker, edge, name in [*marks, (np.isnan(y), "|", 0.015, "missing")]:
        if marked.any():
            at = x[bins[np.logical_or.reduceat(marked, bins)]]
            look: dict[str, Any] = {"color": "0.25", "markersize": 4, "markeredgewidth": 0.6, "alpha": 0.7}
            axes.plot(
                at, np.full(len(at), edge), marker, transform=axes.get_xaxis_transform(), label=name, **look
            )


def _probability(axes: Axes, fit: "ChangepointFit", x: NDArray[Any], bins: NDArray[Any]) -> None:
    """Where points share a bin, its bar is the probability of at least one change among them."""
    chance = fit.change_probability
    if len(bins) < len(x):
        locations = fit.states["locations"]
        owner = np.searchsorted(bins, locations, "right") - 1  # padding falls in bin -1
        firsts = owner[(np.diff(owner, axis=-1, prepend=-1) != 0) & (owner >= 0)]
        chance = np.bincount(firsts, minlength=len(bins)) / np.prod(locations.shape[:2])
    width = float(np.clip(400 / len(bins), 1, 5))
    axes.vlines(x[bins], 0, chance, color=style.ESTIMATE, linewidth=width)
    axes.set(ylim=(0, 1.08), yticks=[0, 0.5, 1])


def _intervals(axes: Axes, changes: "Changes", x: NDArray[Any]) -> None:
    if changes:
        at, low, high = x[np.array([(c.index, c.low, c.high) for c in changes]).T]
        sure = [change.probability for change in changes]
        axes.hlines(sure, low, high, color=style.ACCENT, linewidth=1.2)
        size = 4 if len(sure) <= _MOST_GUIDES else 2
        axes.plot(at, sure, "o", color=style.ACCENT, markersize=size, label="change, with its interval")


def _caption(fit: "ChangepointFit", interface: str, shown: int, adjusted: bool) -> str:
    lines, columns = [f"{fit.family_name} family.", fit.describe_count("changes")], len(fit.column_names)
    lines += [f"The {shown} of {columns} columns that change most are shown."] * (shown < columns)
    lines += ["Cycles and covariates are taken out of the data."] * adjusted
    return "\n".join([*(textwrap.fill(line, 72) for line in lines), *style.warnings(fit, interface, 72)])
