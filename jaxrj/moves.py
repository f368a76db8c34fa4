"""Moves for `jaxrj.rjmcmc`, and the lists that they act on."""

from jaxrj.custom.algorithm import Jump, Move, RJState
from jaxrj.custom.check import MoveError
from jaxrj.custom.involution import Involution
from jaxrj.custom.standard import BirthDeath, RandomWalk, SplitMerge, Within
from jaxrj.jump.lists import Padded, where

__all__ = [
    "BirthDeath",
    "Involution",
    "Jump",
    "Move",
    "MoveError",
    "Padded",
    "RJState",
    "RandomWalk",
    "SplitMerge",
    "Within",
    "where",
]
