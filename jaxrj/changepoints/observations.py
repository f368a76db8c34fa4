"""The arrays that a user gives a changepoint model, checked and made a `Series`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import defaults
from jaxrj.changepoints.description import ChangepointDescription
from jaxrj.changepoints.families import Family, Structural
from jaxrj.changepoints.families.base import Series
from jaxrj.run import inputs
from jaxrj.run.frames import as_pandas

_LONGEST = 2**23


def _names(y: Any, values: NDArray[Any], data: Any) -> dict[str, Any]:
    """A fit's notes on what its series, columns and covariates are called."""
    notes: dict[str, Any] = {"covariates": inputs.covariate_names(data)}
    if hasattr(y := as_pandas(y, in_time=True), "columns"):
        notes["y_label"] = list(map(str, y.columns)) if values.ndim == 2 else str(y.columns[0])
    elif getattr(y, "name", None) is not None:
        notes["y_label"] = str(y.name)
    return notes


def read(
    model: ChangepointDescription, y: Any, x: Any, data: Any
) -> tuple[Series, dict[str, NDArray[Any]], dict[str, Any]]:
    """The rows that hold a value, the user's arrays whole, and the names that came with them."""
    values = inputs.observations(y)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim == 2 and model.moves == "green":
        raise ValueError(f'y has {values.shape[1]} columns, but moves="green" takes one. Leave moves out.')
    where = inputs.coordinates(x, y, len(values))
    inputs.require_ordered(where)
    names = (*model.family.data_names, "covariates") if model.family else Structural.data_names
    extra = inputs.further(data, tuple(dict.fromkeys(names)), len(values))
    notes = _names(y, values, data)
    gaps = np.isnan(values.reshape(len(values), -1))
    conjugate = isinstance(model.family, Family) and not model.period and "covariates" not in extra
    series = Series(values, inputs.as_numbers(where), extra, np.arange(len(values)))
    series = series.part(~(gaps.any(axis=1) if conjugate else gaps.all(axis=1)))
    if (n := len(series.y)) > _LONGEST:
        raise ValueError(
            f"y has {n:,} observed points, and the most is {_LONGEST:,}. Average neighbours, or split it."
        )
    if n < 2 or (gaps.sum(axis=0) > len(gaps) - 2).any():
        raise ValueError("y needs at least two observed rows, and two values in each column.")
    model.count_range(n)
    if not conjugate:
        defaults.check(model, series, notes["covariates"])
    return series, {"y": values, "x": where} | extra, notes
