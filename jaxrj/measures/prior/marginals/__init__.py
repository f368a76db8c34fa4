"""The law of the random measure at any one x."""

from jaxrj.measures.prior.marginals.base import Marginal
from jaxrj.measures.prior.marginals.custom import Custom
from jaxrj.measures.prior.marginals.standard import NGG, Dirichlet

__all__ = ["NGG", "Custom", "Dirichlet", "Marginal"]
