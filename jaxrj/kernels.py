"""Kernels for `DensityRegression`."""

from jaxrj.measures.kernels import *  # noqa: F403
from jaxrj.measures.kernels import __all__  # noqa: F401
