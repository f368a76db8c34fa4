"""The law of the random measure at any one x."""

from jaxrj.measures.marginals.base import Marginal
from jaxrj.measures.marginals.custom import Custom
from jaxrj.measures.marginals.standard import NGG, Dirichlet

__all__ = ["NGG", "Custom", "Dirichlet", "Marginal"]
