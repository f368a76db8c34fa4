"""The particle filter for measures that evolve in time under the Ornstein-Uhlenbeck kernel."""

from jaxrj.measures.filtering.result import Filtered
from jaxrj.measures.filtering.start import particle_filter

__all__ = ["Filtered", "particle_filter"]
