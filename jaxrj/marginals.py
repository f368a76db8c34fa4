"""Marginals for `DensityRegression`."""

from jaxrj.measures.marginals import *  # noqa: F403
from jaxrj.measures.marginals import __all__  # noqa: F401
