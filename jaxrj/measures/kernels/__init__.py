"""How an atom's weight falls away from its place."""

from jaxrj.measures.kernels.base import Kernel
from jaxrj.measures.kernels.custom import Custom
from jaxrj.measures.kernels.standard import Box, Gaussian, Laplace, OrnsteinUhlenbeck

__all__ = ["Box", "Custom", "Gaussian", "Kernel", "Laplace", "OrnsteinUhlenbeck"]
