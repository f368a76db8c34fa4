"""Any function as a competitor in a study, beside jaxrj's models."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from jaxrj.run import inputs
from jaxrj.studies.scores import Estimate


def is_competitor(model: Any) -> bool:
    return callable(model) and not isinstance(model, type) and not hasattr(model, "bind")


def answer(function: Callable[..., Any], truth: Any, seed: int) -> Any:
    """`function(y)`, with those of `x`, `data` and `seed` that it names. It gets copies, since every model is
    to see the same series."""
    offered = {"x": getattr(truth, "x", None), "data": getattr(truth, "data", None), "seed": seed}
    named = list(inspect.signature(function).parameters)[1:]
    return function(deepcopy(truth.y), **{name: deepcopy(offered[name]) for name in named if name in offered})


def estimate(name: str, found: Any, truth: Any) -> Estimate:
    """A competitor's answer, as the built-in scores take it."""
    parts = found if isinstance(found, Mapping) else {"locations": found}
    n, locations = len(truth.y), parts.get("locations")
    if locations is not None:
        locations = np.asarray(locations)
        if (
            locations.ndim != 1
            or locations.dtype.kind not in "iuf"
            or not np.isin(locations, range(n + 1)).all()
        ):
            raise ValueError(
                f"{name!r} returned {found!r:.60}, which the built-in scores can't read. Return the indices "
                "at which segments start, or a dict with 'locations', 'k' or 'signal'; or pass a score of "
                "your own."
            )
        locations = np.setdiff1d(locations, [0, n]).astype(int)  # many libraries list the series' ends too
    signal = parts.get("signal")
    if signal is not None and (signal := inputs.numbers(f"the signal of {name!r}", signal)).shape != np.shape(
        truth.y
    ):
        raise ValueError(f"The signal of {name!r} has shape {signal.shape}, and y has {np.shape(truth.y)}.")
    return Estimate(parts.get("k", None if locations is None else len(locations)), locations, signal)
