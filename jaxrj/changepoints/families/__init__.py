"""What happens inside a segment. A family knows nothing of how changes are searched for."""

from jaxrj.changepoints.families.base import Family
from jaxrj.changepoints.families.exponential import Exponential

__all__ = ["Exponential", "Family"]
