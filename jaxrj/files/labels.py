"""Columns of labels, which may show that a file holds several series."""

import numpy as np

from jaxrj.files.cells import Column, factorize
from jaxrj.files.dates import MONTHS, WEEKDAYS
from jaxrj.files.table import is_datum


def series_label(others: list[Column], group: np.ndarray, x: np.ndarray, y: np.ndarray, timed: bool) -> str:
    """A column whose labels explain repeats, take turns or, unless `timed` or daily, differ in level."""

    def within(codes: np.ndarray, key: np.ndarray = group) -> np.ndarray:
        return np.unique(key * (codes.max() + 1) + codes, return_inverse=True)[1]

    def roughness(label: np.ndarray) -> float:
        order = np.argsort(label, kind="stable")
        steps = abs(np.diff(y[order], axis=0))[np.diff(label[order]) == 0]
        return np.nansum(steps) / max(np.isfinite(steps).sum(), 1)

    n, found, several, slot = len(y), {}, False, within(np.unique(x, return_inverse=True)[1])
    repeats, cycles = n - 1 - slot.max(), [("D", 7), ("M", 12), ("h", 24)] if x.dtype.kind == "M" else []
    for other in [c for c in others if c.head and (repeats >= n / 10 or len(set(c.head)) < 200)]:
        label, text = within(factorize(other.cells.tolist())[1]), not other.share(is_datum)
        if group.max() + 1 < (count := label.max() + 1) <= n / 2:
            run, period = label[np.argsort(group, kind="stable")], count // (group.max() + 1)
            turns = np.diff(run).astype(bool).mean() > 0.8 and (run[period:] == run[:-period]).mean() > 0.7
            apart = np.count_nonzero(np.diff(run)) >= 2 * count and roughness(label) < 0.7 * roughness(group)
            hint = turns or (apart and (repeats or not (timed or x.dtype == "M8[D]")))
            keys = (within(x.astype(f"M8[{unit}]").astype(int) % m) for unit, m in cycles[: 2 if text else 3])
            hint = hint and not any(within(label, key).max() == key.max() < n / 2 for key in keys)  # calendar
            hint = hint and (other.head[0].lower() not in {*MONTHS, *WEEKDAYS} if text else turns and apart)
            hint = bool(hint or repeats >= max(n / 10, 10 * (n - 1 - within(label, slot).max())))
            found[other.name], several = roughness(label) * (0.7 if hint else 1), several or hint
    return min(found, key=found.__getitem__) if several else ""
