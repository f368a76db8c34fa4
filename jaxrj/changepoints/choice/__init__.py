"""How `Changepoints()` tells a plain series, which a conjugate family fits quickly, from one that needs the
general model. It runs on the host, with nothing compiled."""

from jaxrj.changepoints.choice.choose import Plain, closest_family, implied, plain_columns, plain_families
from jaxrj.changepoints.choice.together import for_each_column, settle

__all__ = [
    "Plain",
    "closest_family",
    "for_each_column",
    "implied",
    "plain_columns",
    "plain_families",
    "settle",
]
