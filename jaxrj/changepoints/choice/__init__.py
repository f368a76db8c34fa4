"""How `Changepoints()` picks a family: by approximate evidence, on the host, with nothing compiled."""

from jaxrj.changepoints.choice.choose import DATA_NAMES, Choice, choose, implied
from jaxrj.changepoints.choice.together import for_each_column, settle

__all__ = ["DATA_NAMES", "Choice", "choose", "for_each_column", "implied", "settle"]
