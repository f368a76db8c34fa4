"""The figure of a particle filter: one-step forecasts against the data, and what the filter learnt."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from jaxrj.plots import series, style

if TYPE_CHECKING:
    from jaxrj.measures.filtering import Filtered


def plot_filtered(
    filtered: "Filtered", x_label: str | None = None, y_label: str | None = None, interface: str = "python"
) -> Figure:
    order = np.argsort(filtered.observed["x"], kind="stable")
    line = series.Line(filtered.observed["x"][order], x_label or filtered.notes.get("x_label"))
    y, at = filtered.observed["y"][order], line.positions(line.x)
    paths = {
        name: path for name, path in filtered.parameter_means.items() if name in ("decay", "mass", "discount")
    }
    heights = [3.4, *[1.3] * bool(paths), 1.1]
    figure = style.figure(10, sum(heights) + 1.2)
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)

    mean = filtered.predictive_mean[order]
    band = mean + filtered.predictive_sd[order] * np.array([[-2], [2]])
    line.points(panels[0], y, series.frame(y, band), "0.2")
    look = {"color": style.ESTIMATE, "rasterized": len(y) > 2000}
    panels[0].fill_between(at, *band, alpha=0.3, linewidth=0, label="forecast ± 2 sd, one step ahead", **look)
    panels[0].plot(at, mean, linewidth=1, label="forecast", **look)
    line.finish(panels[0], y_label or filtered.notes.get("y_label") or "y")
    if paths:
        for name, path in paths.items():
            panels[1].semilogy(at, path[order], linewidth=1.2, label=name)
        line.finish(panels[1], "learnt mean")
    panels[-1].semilogy(at, filtered.effective_particles[order], color=style.DATA, linewidth=0.6)
    panels[-1].set_ylim(1, 1.5 * filtered.particles)
    line.finish(panels[-1], "effective\nparticles")
    for axes in panels[:-1]:
        axes.set_xlabel("")
    figure.align_ylabels()
    return style.with_caveats(figure, filtered, interface)
