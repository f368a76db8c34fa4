"""How an atom's weight falls away from its place."""

from jaxrj.measures.prior.kernels.base import Kernel
from jaxrj.measures.prior.kernels.custom import Custom
from jaxrj.measures.prior.kernels.standard import Box, Gaussian, Laplace, OrnsteinUhlenbeck

__all__ = ["Box", "Custom", "Gaussian", "Kernel", "Laplace", "OrnsteinUhlenbeck"]
