"""A changepoint fit in words."""

from typing import Any

import numpy as np

from jaxrj.changepoints.changes import Change, Changes
from jaxrj.changepoints.estimates import Estimates
from jaxrj.results import text

_MOST_NAMED = 4  # columns in a row of the table


def _percent(before: float, after: float) -> str:
    """Only a quantity that keeps its sign has a meaningful one."""
    if not before * after > 0:
        return ""
    share = 100 * (after - before) / abs(before)
    return f" ({share:+,.0f}%)" if abs(share) >= 10 else f" ({share:+.2g}%)"


def _what(change: Change, columns: list[str], per: str, positive: Any) -> str:
    """A percentage of a level means something only in a column that is never negative."""
    named = [name for name in change.what if name not in change.parts]
    if len(named) > 1:
        shown = ", ".join(named[:_MOST_NAMED]) + f" and {len(named) - _MOST_NAMED} more" * (
            len(named) > _MOST_NAMED
        )
        return f"{', '.join(change.parts)} in columns {shown}"
    phrases = []
    for name, sides in change.parts.items():
        before, after = (side[columns.index(named[0])] if named else side for side in sides)
        level = text.level_format(abs(after - before))
        if name in ("season", "correlation"):
            phrases.append(name + _percent(before, after).replace(")", " in amplitude)") * (name == "season"))
        else:
            meaningful = name != "level" or positive[columns.index(named[0]) if named else 0]
            unit = per if name == "slope" else _percent(before, after) * bool(meaningful)
            phrases.append(f"{name} {level(before)} to {level(after)}{unit}")
    return "; ".join(phrases) + "".join(f" in column {name}" for name in named)


def table(fit: Estimates, changes: Changes, most: int | None) -> list[str]:
    if not changes:
        return ["No change is more probable than not."]
    sizes = np.abs([np.atleast_1d(change.size) for change in changes])
    typical = np.median(sizes, axis=0)
    ranks = np.argsort(-(sizes / np.where(typical > 0, typical, 1.0)).max(axis=1), kind="stable")
    shown, x = [changes[i] for i in np.sort(ranks[:most])], fit.observed["x"]
    place = text.coordinate_format(x)
    rows = [
        [
            str(change.index),
            place(change.x),
            f"{change.probability:.2f}",
            "exactly" if change.low == change.high else f"{place(change.x_low)} to {place(change.x_high)}",
        ]
        for change in shown
    ]
    skip = int(x.dtype.kind in "iu" and np.array_equal(x, np.arange(len(x))))
    lines = text.table(["index", "at", "probability", "within"][skip:], [row[skip:] for row in rows])
    per = " a day" if x.dtype.kind in "mM" else " a point" if skip else " for each unit of x"
    positive = np.atleast_1d(np.nanmin(fit.observed["y"], axis=0) >= 0)
    whats = ["what changed", *(_what(change, fit.column_names, per, positive) for change in shown)]
    more = [f"These are the {len(shown)} largest of the {len(changes)} in fit.changes."]
    return [f"{line}  {what}" for line, what in zip(lines, whats, strict=True)] + more * (
        len(shown) < len(changes)
    )


def left_out(fit: Estimates, remedy: str) -> list[str]:
    count = len(fit.minor_changes)
    return [f"Not listed: {count:,} more, each under a tenth of the tenth largest. See {remedy}."] * bool(
        count
    )


def background(fit: Estimates) -> list[str]:
    """What the general model allowed for."""
    lines, days = [], " days" * (fit.observed["x"].dtype.kind in "mM")
    responses: Any = getattr(fit.model.family, "responses", ())
    if scales := sorted({response.scale_name for response in responses} - {""}):
        lines.append(f"Values are modelled on the {' or '.join(scales)} scale, as are the parameters below.")
    if any(response.zeros for response in responses):
        lines.append("Exact zeros are modelled apart, and the level is that of the other values.")
    if fit.periods:
        lines.append(f"Cycles: every {' and '.join(f'{period:.5g}' for period in fit.periods)}{days}.")
    if fit.coefficients and not fit.column_names:
        each = [f"{name} {values.mean():+.3g}" for name, values in fit.coefficients.items()]
        lines.append(f"Mean effect of one unit of each covariate: {', '.join(each)}.")
    return lines


def unusual_points(fit: Estimates) -> list[str]:
    x, outlier, lines = fit.observed["x"], fit.outlier_probability, []
    place = text.coordinate_format(x)
    if (far := np.flatnonzero(outlier > 0.5)).size:
        lines.append(
            f"Outliers: {len(far):,}, at {', '.join(map(place, x[far[:5]]))}{', …' if len(far) > 5 else '.'}"
        )
    if fit.newest_unusual:
        lines.append("The newest points are unusual: they are outliers, or the start of a change.")
    return lines


def lines(fit: Estimates, changes: list[str], interface: str) -> list[str]:
    """All but the first line of a summary, around the table of `changes`."""
    return [
        *fit.notes.get("remarks", ()),
        *background(fit),
        fit.describe_count("changes"),
        *changes,
        *unusual_points(fit),
        *fit.describe_parameters(),
        *fit.describe_caveats(interface),
        fit.verdict(),
    ]
