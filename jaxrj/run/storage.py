"""Results on disk: netCDF through xarray, with a format version and no pickle."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.run.record import Arrays
from jaxrj.version import __version__

if TYPE_CHECKING:
    import xarray

FORMAT = 1


def group(arrays: Arrays, leading: tuple[str, ...] = (), coords: Any = None) -> "xarray.Dataset":
    import xarray

    variables = {}
    for name, array in arrays.items():
        dims = (*leading, *(f"{name}_dim_{axis}" for axis in range(array.ndim - len(leading))))
        # xarray holds no time unit coarser than a second, so the user's own is noted.
        variables[name] = dims, array, {"numpy_dtype": str(array.dtype)} if array.dtype.kind in "mM" else {}
    return xarray.Dataset(variables, coords)


def draws_group(arrays: Arrays, draws: NDArray[Any]) -> "xarray.Dataset":
    chains = max((len(array) for array in arrays.values()), default=0)
    return group(arrays, ("chain", "draw"), {"chain": np.arange(chains), "draw": draws})


def arrays(node: Any) -> Arrays:
    """Undo `group`."""
    return {
        str(name): variable.values.astype(variable.attrs.get("numpy_dtype", variable.dtype), copy=False)
        for name, variable in node.data_vars.items()
    }


def tree(kind: str, groups: dict[str, "xarray.Dataset"], details: str) -> "xarray.DataTree":
    import xarray

    root = xarray.DataTree.from_dict(groups)
    root.attrs.update(
        inference_library="jaxrj",
        inference_library_version=__version__,
        jaxrj_format=FORMAT,
        jaxrj_kind=kind,
        jaxrj_details=details,
    )
    return root


def destination(path: str | os.PathLike[str]) -> Path:
    target = Path(path).expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise ValueError(f"Can't save to {path}: give a file name in a folder that exists.")
    return target


@contextlib.contextmanager
def replacing(target: Path, name: str | None = None) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `target` only once it is whole and on the disk."""
    partial = target.with_name(f".{name or uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write(root: "xarray.DataTree", path: str | os.PathLike[str]) -> None:
    with replacing(destination(path)) as partial:
        root.to_netcdf(partial, engine="h5netcdf")


def read(path: str | os.PathLike[str]) -> "xarray.DataTree":
    import xarray

    source = Path(path).expanduser()
    if not source.is_file():
        raise ValueError(f"There is no file {path}.")
    times: Any = {
        "decode_times": xarray.coders.CFDatetimeCoder(time_unit="s"),  # nanoseconds would span only 1678–2262
        "decode_timedelta": True,
    }
    try:
        with xarray.open_datatree(source.resolve(), engine="h5netcdf", **times) as opened:
            root = opened.load()
    except (OSError, ValueError, KeyError) as error:
        raise ValueError(f"{path} is not a saved fit, or is damaged: {error}") from error
    if "jaxrj_format" not in root.attrs:
        raise ValueError(f"{path} is netCDF, but jaxrj didn't save it.")
    if root.attrs["jaxrj_format"] > FORMAT:
        version = root.attrs["inference_library_version"]
        raise ValueError(f"{path} was saved by jaxrj {version}, in a newer format. Upgrade jaxrj to open it.")
    return root
