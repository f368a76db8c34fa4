"""Families for `Changepoints`."""

from jaxrj.changepoints.families import *  # noqa: F403
from jaxrj.changepoints.families import __all__  # noqa: F401
