"""What every figure shares."""

import textwrap
from typing import Any

import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

DATA, ESTIMATE, ACCENT, PART = "#7a8290", "#1f63b4", "#d1561b", "#2a8a6b"


def figure(width: float = 10, height: float = 6) -> Figure:
    return plt.figure(figsize=(width, height), layout="constrained")


def label(axes: Axes, x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    """Name the axes and drop the frame. Names may come from a user's file, so `$` stays a dollar sign."""
    plain: dict[str, Any] = {"parse_math": False, "usetex": False}
    axes.set_xlabel(x or "", **plain)
    axes.set_ylabel(y or "", **plain)
    axes.set_title(title or "", loc="left", **plain)
    axes.spines[["top", "right"]].set_visible(False)


def date_ticks(axes: Axes, x: NDArray[Any]) -> None:
    """Short date labels that don't collide, if `x` holds dates."""
    if x.dtype.kind == "M":
        locator = matplotlib.dates.AutoDateLocator()
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))


def count_bars(axes: Axes, probability: NDArray[Any], noun: str) -> None:
    """P(k), over the range of k that shows."""
    shown = np.flatnonzero(probability >= 1e-3 * probability.max())
    k = np.arange(max(shown[0] - 1, 0), shown[-1] + 2)
    axes.bar(k, np.append(probability, 0.0)[k], color=ESTIMATE)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    label(axes, f"number of {noun}", "probability")


def warnings(fit: Any, interface: str, width: int) -> list[str]:
    """A fit's caveats, in lines of at most `width` letters."""
    short = {"not converged": "NOT CONVERGED: treat the results as rough."}
    return [textwrap.fill(short.get(code, message), width) for code, message in fit.caveats_for(interface)]


def with_caveats(figure: Figure, fit: Any, interface: str) -> Figure:
    if lines := warnings(fit, interface, int(11 * figure.get_figwidth())):
        figure.suptitle("\n".join(lines), color=ACCENT, fontsize="medium", parse_math=False, usetex=False)
    return figure
