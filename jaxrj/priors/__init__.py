"""The distributions that users name. A parameter given as one of these is learnt."""

from jaxrj.priors.continuous import Beta, Gamma, LogUniform, Normal, PowerLaw, Prior, Uniform
from jaxrj.priors.counts import Binomial, CountPrior, Geometric, Poisson, UniformCount

__all__ = [
    "Beta",
    "Binomial",
    "CountPrior",
    "Gamma",
    "Geometric",
    "LogUniform",
    "Normal",
    "Poisson",
    "PowerLaw",
    "Prior",
    "Uniform",
    "UniformCount",
]
