"""The changepoint posterior with no Markov chain: recursions over segments, quadrature over the rest."""

from jaxrj.changepoints.exact.solver import exact

__all__ = ["exact"]
