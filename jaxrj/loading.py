"""`load`: open anything that jaxrj saved."""

import importlib
import os
import zipfile
from typing import Any

from jaxrj.results import storage
from jaxrj.run.checkpoint import SavedDraws

# Importing a kind's modules also defines the settings that its files name.
_KINDS = {
    "changepoints": ("changepoints.model", "changepoints.fit", "ChangepointFit"),
    "custom": ("custom.model", "custom.fit", "ModelFit"),
    "density": ("measures.model", "measures.fit", "DensityFit"),
    "filter": ("measures.model", "measures.filtering", "Filtered"),
}


def load(path: str | os.PathLike[str]) -> Any:
    """The fit or filter result that `save` wrote to `path`, or the draws in a checkpoint. Nothing in the
    file is run."""
    if zipfile.is_zipfile(os.path.expanduser(path)):
        return SavedDraws.read(path)
    tree = storage.read(path)
    kind = tree.attrs["jaxrj_kind"]
    if kind not in _KINDS:
        raise ValueError(f"{path} holds a {kind}, not a fit.")
    model, home, name = _KINDS[kind]
    importlib.import_module(f"jaxrj.{model}")
    return getattr(importlib.import_module(f"jaxrj.{home}"), name).from_datatree(tree)
