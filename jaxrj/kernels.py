"""Kernels for `DensityRegression`."""

from jaxrj.measures.prior.kernels import *  # noqa: F403
from jaxrj.measures.prior.kernels import __all__  # noqa: F401
