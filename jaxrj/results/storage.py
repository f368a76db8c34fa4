"""Results on disk: netCDF through xarray, with a format version and no pickle.

A SHA-256 of the netCDF follows it in the file, where other readers don't look. It is checked before anything
is parsed, since HDF5's own checksums leave out its metadata, and damage there can hang the library.
"""

import hashlib
import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.results.atomic import destination, replacing
from jaxrj.results.record import Arrays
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


def write(root: "xarray.DataTree", path: str | os.PathLike[str]) -> None:
    destination(path)
    content = root.to_netcdf(engine="h5netcdf")  # in memory, since HDF5 crashes when a write fails
    with replacing(path) as file:
        file.write(content)
        file.write(hashlib.sha256(content).digest())


def _is_intact(content: memoryview) -> bool:
    """HDF5 states its own length. A file that ends there, such as one that xarray wrote, has no checksum."""
    place = 40 if content[8:9] == b"\0" else 28  # by the version of the superblock
    length = int.from_bytes(content[place : place + 8], "little")
    return length == len(content) or hashlib.sha256(content[:length]).digest() == content[length:]


def read(path: str | os.PathLike[str]) -> "xarray.DataTree":
    import xarray

    source = Path(path).expanduser()
    if not source.is_file():
        raise ValueError(f"There is no file {path}.")
    times: Any = {
        "decode_times": xarray.coders.CFDatetimeCoder(time_unit="s"),  # nanoseconds would span only 1678–2262
        "decode_timedelta": True,
    }
    if not (content := source.read_bytes()).startswith(b"\x89HDF"):
        raise ValueError(f"{path} is not a saved fit, or is damaged.")
    if not _is_intact(memoryview(content)):
        raise ValueError(f"{path} is damaged: it is cut short, or doesn't match its checksum.")
    try:
        with xarray.open_datatree(io.BytesIO(content), engine="h5netcdf", **times) as opened:
            root = opened.load()
    except (OSError, ValueError, KeyError) as error:
        raise ValueError(f"{path} is not a saved fit, or is damaged: {error}") from error
    if "jaxrj_format" not in root.attrs:
        raise ValueError(f"{path} is netCDF, but jaxrj didn't save it.")
    if root.attrs["jaxrj_format"] > FORMAT:
        version = root.attrs["inference_library_version"]
        raise ValueError(f"{path} was saved by jaxrj {version}, in a newer format. Upgrade jaxrj to open it.")
    return root
