"""Marginals for `DensityRegression`."""

from jaxrj.measures.prior.marginals import *  # noqa: F403
from jaxrj.measures.prior.marginals import __all__  # noqa: F401
