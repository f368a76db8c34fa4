"""From the faults in a fit's residuals to its caveats, each with a remedy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.families.criticism import faults
from jaxrj.results.caveats import noted

FAR_SCORE = 4.72  # where the fences in `outliers` stand for standard normal residuals
_GENERAL = (
    "Use family=families.Structural(), which allows for this.",
    "Use --family structural, which allows for this.",
)
_LARGE = "Trust only large changes: see fit.changes_larger_than.", "Trust only large changes: see --min-size."
_CYCLE = (
    "If there is a cycle, give its length as period.",
    "If there is a cycle, give its length as --period.",
)


def caveats(name: str, draws: list[tuple[NDArray[Any], NDArray[Any]]]) -> list[dict[str, str]]:
    """Posterior predictive checks. Each draw is residuals, `(n,)` or `(n, columns)` with NaN in gaps, that
    the model holds to be independent and standard normal; and its segments' edges. Most draws must show a
    fault."""
    found: dict[str, list[str]] = {}
    for scores, edges in draws:
        own: dict[str, str] = {}
        for column in scores.reshape(len(scores), -1).T:
            seen = ~np.isnan(column)
            own = faults(column[seen], np.unique(np.append(0, np.cumsum(seen))[edges])) | own
        for code, fault in own.items():
            found.setdefault(code, []).append(fault)
    return [
        noted(
            code,
            f"The {name} family fits badly: {each[0]}. Some changes may be false.",
            *(_CYCLE if code == "cycle" else _LARGE if name == "Structural" else _GENERAL),
        )
        for code, each in found.items()
        if 2 * len(each) > len(draws)
    ]


def about_columns(scores: NDArray[Any], dropped: int) -> list[dict[str, str]]:
    """What a conjugate family can't do with several columns."""
    (n, d), found = scores.shape, []
    unit = scores / np.sqrt((scores**2).sum(axis=0)).clip(1e-300)
    if np.linalg.norm(unit, 2) > 1 + np.sqrt(d / n) + 2 / np.sqrt(n):  # more than chance gives
        found.append(
            noted("columns", "The columns' noise is correlated, so it counts several times.", *_GENERAL)
        )
    if dropped:
        found.append(
            noted("gaps", f"{dropped:,} rows are left out, for a gap in some of their columns.", *_GENERAL)
        )
    return found


def outliers(residuals: NDArray[Any]) -> NDArray[Any]:
    """Which residuals, along the first axis, lie beyond Tukey's far fences: three interquartile ranges
    outside the quartiles. NaN is no outlier."""
    low, high = np.nanquantile(residuals, [0.25, 0.75], axis=0)
    return (np.abs(residuals - (low + high) / 2) > 3.5 * (high - low)) & (high > low)
