"""Users' arrays, checked once at the door and turned into NumPy."""

import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.priors.settings import number
from jaxrj.run.frames import as_pandas

_LARGEST = 1e150  # squares and sums of larger values overflow


def _is_gap(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _first(bad: NDArray[Any]) -> str:
    return ", ".join(map(str, np.argwhere(bad)[0]))


def numbers(name: str, values: Any, *, gaps: bool = False) -> NDArray[Any]:
    """A float64 copy, of one or two axes. With `gaps`, NaN, None and masked entries are NaN."""
    values = as_pandas(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths. Pass a rectangular array.") from None
    if array.ndim not in (1, 2):
        what = f"an array of shape {array.shape}" if array.ndim else f"one {type(values).__name__}"
        raise ValueError(f"{name} must be a sequence of numbers, or a table of them, not {what}.")
    if not array.size:
        raise ValueError(f"{name} is empty. Pass at least two observations.")
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations. Convert them to numbers, such as seconds.")
    if array.dtype.kind not in "biuf":
        items = np.asarray(values, dtype=object)
        array = np.empty(items.shape)
        for index, item in np.ndenumerate(items):
            if not _is_gap(item) and (
                isinstance(item, str | bytes | complex) or not hasattr(item, "__float__")
            ):
                where = ", ".join(map(str, index))
                remedy = "Convert it, or use NaN for a missing value." if gaps else "Convert or drop it."
                raise ValueError(f"{name}[{where}] is {item!r}, which is not a real number. {remedy}")
            array[index] = np.nan if _is_gap(item) else float(item)
    array = array.astype(float)
    if np.ma.isMaskedArray(values):
        array[np.ma.getmaskarray(values)] = np.nan
    if (bad := np.abs(array) > _LARGEST).any():
        problem = "infinite" if np.isinf(array[bad][0]) else f"{array[bad][0]:g}, too large to compute with"
        remedy = "Use NaN for a missing value." if gaps else "Drop or correct it."
        raise ValueError(f"{name}[{_first(bad)}] is {problem}. {remedy}")
    if not gaps and (bad := np.isnan(array)).any():
        raise ValueError(f"{name}[{_first(bad)}] is missing. Fill it in, or drop that observation.")
    return array


def observations(y: Any, least: int = 2) -> NDArray[Any]:
    """`y` as `(n,)` or `(n, d)`, with NaN for gaps and at least `least` rows that hold a value."""
    array = numbers("y", as_pandas(y, in_time=True), gaps=True)
    seen = int((~np.isnan(array.reshape(len(array), -1))).any(axis=1).sum())
    if not seen:
        raise ValueError(f"y has no observed value: all {len(array)} are missing. Check how it was read.")
    if seen < least:
        raise ValueError(f"y has only {seen} observed value. Pass at least {least}.")
    return array


def observed(y: NDArray[Any]) -> NDArray[Any]:
    return ~np.isnan(y.reshape(len(y), -1)).any(axis=1)


def dates(x: Any) -> NDArray[Any] | None:
    """`x` as datetime64 (in UTC, if it has a time zone) or timedelta64; None if it holds no times."""
    x = as_pandas(x)
    if str(getattr(x, "dtype", "")).startswith("period"):
        x = getattr(x, "dt", x).to_timestamp()
    if getattr(getattr(x, "dtype", None), "tz", None) is not None:
        x = getattr(x, "dt", x).tz_convert(None)
    array = np.asarray(x)
    if array.dtype.kind in "mM":
        return array.copy()
    if array.dtype != object or array.ndim != 1 or not all(isinstance(t, datetime.date) for t in array):
        return None
    naive = [
        t.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(t, "tzinfo", None) else t for t in array
    ]
    return np.array(naive, dtype="datetime64")


def coordinates(x: Any, y: Any = None, n: int | None = None) -> NDArray[Any]:
    """`x` as numbers or dates, in the user's own units. It defaults to the index or the time coordinate of
    `y` when that holds numbers or dates, and otherwise to 0 … n-1."""
    x, y = as_pandas(x), as_pandas(y, in_time=True)
    if x is None:
        x = y.index if hasattr(y, "iloc") else ()
        if np.asarray(x[:1]).dtype.kind not in "iuf" and dates(x) is None:
            x = ()
        if not len(x) or n not in (None, len(x)):
            return np.arange(n or 0)
    array = dates(x) if np.ndim(x) == 1 and len(x) else None
    if array is None:
        array = numbers("x", x)
        array = np.array(x) if np.asarray(x).dtype.kind in "iu" else array
    elif (bad := np.isnat(array)).any():
        raise ValueError(f"x[{_first(bad)}] is a missing date. Fill it in, or drop that observation.")
    if n is not None and len(array) != n:
        raise ValueError(f"x has {len(array)} entries but y has {n}. Pass one x for each observation.")
    return array


def coordinate(name: str, value: Any, x: NDArray[Any]) -> Any:
    """One place on the axis `x`: a date, which may be written as text, where `x` holds dates."""
    if x.dtype.kind not in "mM":
        return number(name, value)
    try:
        times = np.array([value], x.dtype.kind + "8") if isinstance(value, str) else dates([value])
    except ValueError:
        times = None
    if times is None or times.dtype.kind != x.dtype.kind or np.isnat(times[0]):
        raise ValueError(f"{name} must be a time like those in x, such as {str(x[0])!r}, not {value!r}.")
    return times[0]


def as_numbers(x: NDArray[Any]) -> NDArray[Any]:
    """Coordinates as float64. Dates count in days, from 1970."""
    if x.dtype.kind == "M":
        return (x - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    return x / np.timedelta64(1, "D") if x.dtype.kind == "m" else x.astype(float)


def require_ordered(x: NDArray[Any]) -> None:
    if x.ndim != 1:
        raise ValueError(f"x must have one axis, not shape {x.shape}: it orders the series.")
    if (bad := x[1:] < x[:-1]).any():
        at = int(bad.argmax()) + 1
        raise ValueError(f"x[{at}] = {x[at]} comes before x[{at - 1}] = {x[at - 1]}. Sort the series by x.")


def central(probability: Any) -> list[float]:
    """The two quantiles that bound a central interval."""
    tail = (1 - number("probability", probability, 0, 1)) / 2
    return [tail, 1 - tail]


def bucket(n: int, smallest: int) -> int:
    """The padded length for n entries: series of similar length share a compiled program."""
    return max(smallest, 1 << (n - 1).bit_length())


def covariate_names(data: Any) -> list[str]:
    """Those of a DataFrame, a dict or a Series under "covariates"; an array's columns are x0, x1, …"""
    if (table := None if data is None else as_pandas(data).get("covariates")) is None:
        return []
    table = as_pandas(table, in_time=True)
    if hasattr(table, "columns") or isinstance(table, dict):
        return list(map(str, table))
    if getattr(table, "name", None) is not None:
        return [str(table.name)]
    return [f"x{j}" for j in range(np.shape(table)[1] if np.ndim(table) == 2 else 1)]


def _covariates(data: Any, n: int) -> NDArray[Any]:
    table, names = as_pandas(data["covariates"], in_time=True), covariate_names(data)
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"data['covariates'] needs at least one column, each with its own name, not {names}."
        )
    if hasattr(table, "columns") or isinstance(table, dict):
        columns = [numbers(f"covariate {name!r}", table[name], gaps=True) for name in table]
    else:
        array = numbers("data['covariates']", table, gaps=True)
        columns = list(array.reshape(len(array), -1).T)
    if wrong := [column.shape for column in columns if column.shape != (n,)]:
        raise ValueError(f"data['covariates'] has {wrong[0][0]} rows. Pass one for each of {n} points.")
    return np.stack(columns, axis=1)


def further(data: Any, names: tuple[str, ...], n: int) -> dict[str, NDArray[Any]]:
    """The per-observation arrays in `data`, which may hold only `names`. A number stands for n of itself."""
    data = as_pandas(data, in_time=True)
    if data is not None and not hasattr(data, "keys"):
        raise ValueError(f"data must be a dict of arrays, not a {type(data).__name__}.")
    arrays = {}
    for name, values in ({} if data is None else data).items():
        if name not in names:
            accepted = f"It takes {' and '.join(map(repr, names))}." if names else "Leave data out."
            raise ValueError(f"data has {name!r}, which this model doesn't use. {accepted}")
        if name == "covariates":
            arrays[name] = _covariates(data, n)
            continue
        arrays[name] = numbers(
            f"data[{name!r}]", np.full(n, values) if np.ndim(values) == 0 else values, gaps=True
        )
        if arrays[name].shape != (n,):
            raise ValueError(
                f"data[{name!r}] has shape {arrays[name].shape}. Pass one value for each of {n} points."
            )
    return arrays
