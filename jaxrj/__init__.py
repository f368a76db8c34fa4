"""Reversible-jump MCMC for JAX.

Names are imported on first use, so that the command line can answer `--help` without loading JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaxrj.version import __version__

if TYPE_CHECKING:
    from jaxrj import components, families, kernels, marginals, moves, priors
    from jaxrj.changepoints.exact import exact
    from jaxrj.changepoints.model import Changepoints
    from jaxrj.custom.algorithm import rjmcmc
    from jaxrj.custom.check import check_move
    from jaxrj.custom.model import Model
    from jaxrj.files import read_columns, read_groups, read_series
    from jaxrj.loading import load
    from jaxrj.measures.filtering import particle_filter
    from jaxrj.measures.model import DensityRegression
    from jaxrj.measures.prior.correlation import autocorrelation, correlation
    from jaxrj.measures.prior.intensities import intensity
    from jaxrj.run.algorithm import algorithm
    from jaxrj.run.driver import ConvergenceWarning, sample
    from jaxrj.run.many import sample_many
    from jaxrj.run.run import Interrupted
    from jaxrj.run.simulation import simulate
    from jaxrj.studies.calibration import calibrate
    from jaxrj.studies.study import study

_NAMESPACES = ("components", "families", "kernels", "marginals", "moves", "priors")
_HOMES = {
    "Changepoints": "changepoints.model",
    "ConvergenceWarning": "run.driver",
    "DensityRegression": "measures.model",
    "Interrupted": "run.run",
    "Model": "custom.model",
    "algorithm": "run.algorithm",
    "autocorrelation": "measures.prior.correlation",
    "calibrate": "studies.calibration",
    "check_move": "custom.check",
    "correlation": "measures.prior.correlation",
    "exact": "changepoints.exact",
    "intensity": "measures.prior.intensities",
    "load": "loading",
    "particle_filter": "measures.filtering",
    "read_columns": "files",
    "read_groups": "files",
    "read_series": "files",
    "rjmcmc": "custom.algorithm",
    "sample": "run.driver",
    "sample_many": "run.many",
    "simulate": "run.simulation",
    "study": "studies.study",
}

__all__ = [
    "Changepoints",
    "ConvergenceWarning",
    "DensityRegression",
    "Interrupted",
    "Model",
    "__version__",
    "algorithm",
    "autocorrelation",
    "calibrate",
    "check_move",
    "components",
    "correlation",
    "exact",
    "families",
    "intensity",
    "kernels",
    "load",
    "marginals",
    "moves",
    "particle_filter",
    "priors",
    "read_columns",
    "read_groups",
    "read_series",
    "rjmcmc",
    "sample",
    "sample_many",
    "simulate",
    "study",
]


def __getattr__(name: str) -> Any:
    if name in _NAMESPACES:
        return importlib.import_module(f"jaxrj.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxrj.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxrj' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
