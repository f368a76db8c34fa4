"""The figure of a study."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxrj.plots import style

_MARKERS = "os^Dv<>P"
_WIDEST = 4  # panels in a row


def _panel(axes: Axes, rows: Any, models: list[Any], places: Any) -> None:
    """`places` has every label of the setting. Numbers are joined by lines, and others stand apart."""
    numeric = rows["setting"].dtype.kind in "iuf" and rows["setting"].notna().all()
    for index, model in enumerate(models):
        own = rows[rows["model"] == model]
        if numeric:
            own = own.sort_values("setting")
            x = own["setting"].to_numpy(float)
        else:
            x = (
                np.array([places.index(text) for text in own["label"]])
                + 0.5 * (index + 0.5) / len(models)
                - 0.25
            )
        look: dict[str, Any] = {
            "color": f"C{index}",
            "marker": _MARKERS[index % len(_MARKERS)],
            "markersize": 4,
        }
        axes.errorbar(x, own["mean"], 2 * own["mcse"].fillna(0), linestyle="-" if numeric else "", **look)
    if not numeric:
        axes.set_xticks(range(len(places)), places, parse_math=False, usetex=False)
        axes.set_xlim(-0.5, len(places) - 0.5)
    elif (low := rows["setting"].min()) > 0 and rows["setting"].max() >= 10 * low:
        axes.set_xscale("log")


def plot_study(table: Any, settings: list[str]) -> Figure:
    """A panel for each score, across the setting that has the most values; and where other settings vary
    too, a column of panels for each of their combinations."""
    if table.empty:
        raise ValueError("The table has no rows to plot.")
    texts = {
        name: table[name].map(lambda v: f"{v:g}" if isinstance(v, float) else str(v)) for name in settings
    }
    varying = sorted(
        (name for name in settings if texts[name].nunique() > 1), key=lambda n: -texts[n].nunique()
    )
    along, *others = varying or [""]
    groups = [", ".join(f"{name} = {texts[name].iloc[i]}" for name in others) for i in range(len(table))]
    setting, label = (table[along], texts[along]) if along else ("", "")
    table = table[["model", "score", "mean", "mcse", "converged"]].assign(
        setting=setting, label=label, group=groups
    )
    scores, groups, models, places = (
        list(dict.fromkeys(table[c])) for c in ("score", "group", "model", "label")
    )
    columns = len(groups) if others else min(len(scores), _WIDEST)
    count = len(scores) * len(groups)
    figure = style.figure(max(3.2 * columns, 6.4), 0.9 + 2.3 * -(-count // columns))
    for row, score in enumerate(scores):
        first = None
        for column, group in enumerate(groups):
            axes = figure.add_subplot(
                -(-count // columns), columns, row * len(groups) + column + 1, sharey=first
            )
            _panel(axes, table[(table["score"] == score) & (table["group"] == group)], models, places)
            style.label(axes, along, str(score) * (column == 0), group * (row == 0))
            first = first or axes
    keys = [container[0] for container in figure.axes[0].containers]
    legend = figure.legend(keys, [""] * len(keys), loc="outside upper center", ncols=6, frameon=False)
    for text, model in zip(legend.get_texts(), models, strict=True):
        text.set(text=str(model), parse_math=False, usetex=False)
    note = "Means, with bars of two Monte Carlo standard errors."
    if (worst := table["converged"].min()) < 1:
        note += f" NOT CONVERGED: up to {1 - worst:.0%} of the fits behind a point."
    figure.supxlabel(note, fontsize="small", color=style.ACCENT if worst < 1 else "0.2")
    return figure
