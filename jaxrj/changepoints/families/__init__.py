"""What happens inside a segment. A family knows nothing of how changes are searched for."""

from jaxrj.changepoints.families.base import Family
from jaxrj.changepoints.families.binomial import Binomial
from jaxrj.changepoints.families.columns import Columns
from jaxrj.changepoints.families.exponential import Exponential
from jaxrj.changepoints.families.gamma import Gamma
from jaxrj.changepoints.families.gaussian import Gaussian
from jaxrj.changepoints.families.linear import Linear
from jaxrj.changepoints.families.outline import Outline
from jaxrj.changepoints.families.poisson import Poisson
from jaxrj.changepoints.families.response import Response
from jaxrj.changepoints.families.robust import Robust
from jaxrj.changepoints.families.structural import Structural

__all__ = [
    "Binomial",
    "Columns",
    "Exponential",
    "Family",
    "Gamma",
    "Gaussian",
    "Linear",
    "Outline",
    "Poisson",
    "Response",
    "Robust",
    "Structural",
]
