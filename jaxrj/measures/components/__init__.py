"""The law of an observation given its atom, and the prior on atoms."""

from jaxrj.measures.components.base import Component
from jaxrj.measures.components.linear import Linear
from jaxrj.measures.components.normal import Normal
from jaxrj.measures.components.volatility import Volatility

__all__ = ["Component", "Linear", "Normal", "Volatility"]
