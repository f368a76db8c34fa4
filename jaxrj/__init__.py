"""Reversible-jump MCMC for JAX.

Names are imported on first use, so that the command line can answer `--help` without loading JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaxrj.version import __version__

if TYPE_CHECKING:
    from jaxrj import families, priors
    from jaxrj.changepoints.exact import exact
    from jaxrj.changepoints.model import Changepoints
    from jaxrj.cli.reading import read_series
    from jaxrj.loading import load
    from jaxrj.run.driver import ConvergenceWarning, sample
    from jaxrj.run.simulation import simulate

_NAMESPACES = ("families", "priors")
_HOMES = {
    "Changepoints": "changepoints.model",
    "ConvergenceWarning": "run.driver",
    "exact": "changepoints.exact",
    "load": "loading",
    "read_series": "cli.reading",
    "sample": "run.driver",
    "simulate": "run.simulation",
}

__all__ = [
    "Changepoints",
    "ConvergenceWarning",
    "__version__",
    "exact",
    "families",
    "load",
    "priors",
    "read_series",
    "sample",
    "simulate",
]


def __getattr__(name: str) -> Any:
    if name in _NAMESPACES:
        return importlib.import_module(f"jaxrj.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxrj.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxrj' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
