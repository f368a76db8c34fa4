"""Components for `DensityRegression`."""

from jaxrj.measures.components import *  # noqa: F403
from jaxrj.measures.components import __all__  # noqa: F401
