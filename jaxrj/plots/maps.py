"""Maps of a density fit over two covariates. A third is held at its median."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from jaxrj.plots import style
from jaxrj.priors.settings import number

if TYPE_CHECKING:
    from jaxrj.measures.fit import DensityFit

_SIDE = 40


def plot_maps(
    fit: "DensityFit",
    kind: str | None,
    levels: list[float] | None,
    threshold: float | None,
    names: list[str],
    y_label: str,
) -> Figure:
    """Without a `kind`: the maps that `levels` and `threshold` ask for, or else the mean and the sd."""
    x, y = fit.observed["x"].astype(float), fit.observed["y"]
    if kind == "exceedance" and threshold is None:
        raise ValueError("A map of exceedance needs a threshold. Pass threshold=, in the units of y.")
    spans = np.ptp(x, axis=0)
    margins = np.where(spans > 0, 0.03 * spans, 0.5)
    first, second = np.linspace(x.min(axis=0) - margins, x.max(axis=0) + margins, _SIDE).T[:2]
    held = np.median(x[:, 2:], axis=0)
    grid = np.stack(np.broadcast_arrays(*np.meshgrid(first, second), *held), axis=-1).reshape(-1, x.shape[1])

    maps: list[tuple[str, Any, str]] = []
    plain = kind is None and levels is None and threshold is None
    if kind == "mean" or plain:
        maps.append((f"mean of {y_label}", fit.mean(grid), "viridis"))
    if kind == "sd" or plain:
        maps.append((f"sd of {y_label}", fit.sd(grid), "Blues"))
    if kind == "quantile" or (kind is None and levels):
        maps += [
            (f"{100 * q:g}% quantile of {y_label}", fit.quantile(q, grid), "viridis") for q in levels or [0.9]
        ]
    if kind in (None, "exceedance") and threshold is not None:
        chance = 1 - fit.cdf(number("threshold", threshold), grid)
        maps.append((f"P({y_label} > {threshold:g})", chance, "Oranges"))

    columns = min(len(maps), 2)
    rows = -(-len(maps) // columns)
    figure = style.figure(1.2 + 5 * columns, 4.6 * rows)
    in_units = np.concatenate([np.nanquantile(y, [0.02, 0.98]), *(v for _, v, c in maps if c == "viridis")])
    limits = {"viridis": (in_units.min(), in_units.max()), "Blues": (None, None), "Oranges": (0, 1)}
    dots: dict[str, Any] = {"s": np.clip(3000 / len(y), 2, 30), "rasterized": len(y) > 2000}
    for index, (title, values, colours) in enumerate(maps):
        axes = figure.add_subplot(rows, columns, index + 1)
        scale: dict[str, Any] = {"cmap": colours, "vmin": limits[colours][0], "vmax": limits[colours][1]}
        mesh = axes.pcolormesh(
            first, second, values.reshape(_SIDE, _SIDE), shading="gouraud", rasterized=True, **scale
        )
        if colours == "viridis" and not len(held):  # each observation on the map's own scale
            edge = 0.5 * (len(y) <= 500)
            axes.scatter(x[:, 0], x[:, 1], c=y, edgecolors="white", linewidths=edge, **scale, **dots)
        else:
            axes.scatter(*x.T[:2], color="0.15", linewidths=0, **dots | {"s": dots["s"] / 4})
        axes.locator_params(nbins=5)
        figure.colorbar(mesh, ax=axes, aspect=30, pad=0.02).outline.set_visible(False)
        style.label(
            axes, names[0], names[1], title + "".join(f", at {names[2]} = {value:.4g}" for value in held)
        )
    return figure
