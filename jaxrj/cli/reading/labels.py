"""Columns of labels, which may show that a file holds several series."""

import re

import numpy as np

from jaxrj.cli.reading.table import Column

_GROUP_NAME = re.compile(
    r"host(name)?|series|group|symbol|ticker|sensor|device|station|metric|variable", re.I
)


def codes(column: Column) -> np.ndarray:
    """One integer per distinct cell, rising in order of first appearance."""
    return column.select("min(row) OVER (PARTITION BY raw)")


def refuse_interleaving(
    others: list[Column], group: np.ndarray, x: np.ndarray | None, by: Column | None
) -> None:
    """Refuse a column of labels that accounts for repeated times, or that is named like a series label."""
    if not others:
        return
    n = len(group)
    slot = np.arange(n) if x is None else _pairs(group, np.unique(x, return_inverse=True)[1])
    repeats = n - 1 - slot.max()
    for other in others:
        named = _GROUP_NAME.fullmatch(other.name)
        if not named and repeats < n / 10:
            continue
        label = _pairs(group, codes(other))
        count, unexplained = label.max() + 1, n - 1 - _pairs(slot, label).max()
        explains = repeats >= n / 10 and unexplained <= repeats / 10
        alternates = named and len(np.flatnonzero(np.diff(label[np.argsort(group, kind="stable")]))) >= count
        if len(np.unique(group)) < count <= n / 2 and (explains or alternates):
            fix = "Split the file by it" if by else f"Pass --by {other.name!r} to fit each"
            raise ValueError(
                f"Column {other.name!r} shows several interleaved series. "
                f"{fix}, or pass --time none to take the rows as one series in file order."
            )


def _pairs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of two arrays of codes from 0."""
    return np.unique(a * (b.max() + 1) + b, return_inverse=True)[1]
