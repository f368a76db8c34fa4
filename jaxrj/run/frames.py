"""Other libraries' tables and series as pandas objects, the one labelled kind that the rest handles."""

import sys
from typing import Any

import numpy as np

_NATIVE = ("builtins", "numpy", "pandas", "jax", "jaxlib", "jaxrj")


def as_pandas(value: Any, *, in_time: bool = False) -> Any:
    """An xarray object, or a frame or series that narwhals knows, as pandas'. Anything else is unchanged.

    With `in_time`, its rows are to follow time: a frame's only column of dates becomes its index, and an
    array's time dimension comes first.
    """
    if type(value).__module__.partition(".")[0] in _NATIVE or hasattr(value, "iloc"):
        return value
    if (xarray := sys.modules.get("xarray")) and isinstance(value, xarray.DataArray | xarray.Dataset):
        return _from_xarray(value, in_time)
    import narwhals

    table = narwhals.from_native(value, allow_series=True, pass_through=True)
    if table is value:
        return value
    import pandas

    if isinstance(table, narwhals.Series):
        return pandas.Series(table.to_numpy(), name=table.name or None)
    columns = table.lazy().collect().iter_columns()
    frame = pandas.DataFrame({column.name: column.to_numpy() for column in columns})
    dated = [name for name in frame if frame[name].dtype.kind == "M"]
    return frame.set_index(dated[0]) if in_time and len(dated) == 1 < frame.shape[1] else frame


def has_index(value: Any) -> bool:
    """Whether a series brings its own times, as a pandas index or an xarray coordinate."""
    converted = as_pandas(value, in_time=True)
    return hasattr(converted, "iloc") and (converted is value or converted.index.name is not None)


def _from_xarray(value: Any, in_time: bool) -> Any:
    import pandas

    def index(dimension: Any) -> Any:
        """The dimension's own coordinate, unless it only numbers the rows beside one of dates."""
        along = [name for name, each in value.coords.items() if each.dims == (dimension,)]
        dated = [name for name in along if value[name].dtype.kind in "mM"]
        name = dated[0] if len(dated) == 1 else dimension
        if name not in along:
            return pandas.RangeIndex(value.sizes[dimension])
        return pandas.Index(value[name].values, name=name)

    def likeness_to_time(dimension: Any) -> tuple[bool, bool, bool, int]:
        kind = index(dimension).dtype.kind
        return kind in "mM", dimension == "time", kind in "iuf", value.sizes[dimension]

    if hasattr(value, "data_vars"):
        dimensions = {each.dims for each in value.data_vars.values()}
        if len(dimensions) != 1 or len(shared := dimensions.pop()) != 1:
            sizes = {name: each.dims for name, each in value.data_vars.items()}
            raise ValueError(f"A Dataset's variables must share one dimension, not {sizes}. Select some.")
        return pandas.DataFrame({name: each.values for name, each in value.items()}, index(shared[0]))
    if value.ndim == 1:
        return pandas.Series(value.values, index(value.dims[0]), name=value.name)
    if value.ndim != 2 or not (value.coords or "time" in value.dims):
        return np.asarray(value)[()]
    value = value.transpose(max(value.dims, key=likeness_to_time), ...) if in_time else value
    return pandas.DataFrame(value.values, *map(index, value.dims))
