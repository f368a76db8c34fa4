"""Split and merge (Richardson and Green 1997). A pair of items is its merged item and a *gap*.

A split takes a uniform item, leaves the first of the pair in its slot and puts the second at a uniform place.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrj.jump.lists import Padded, where


class Split(NamedTuple):
    """The split that a move makes or undoes."""

    item: Array
    gap: Array
    pair: Array
    longer: Padded  # the list that holds the pair
    pair_slots: Array


def propose(
    items: Padded,
    grows: Array,
    slots: Array,
    gap: Array,
    split: Callable[[Array, Array], Array],
    merge: Callable[[Array], tuple[Array, Array]],
    log_odds: Callable[[Split], Array],
) -> tuple[Padded, Array, Split]:
    """A candidate, and the log of Green's ratio without the target's. Items are vectors.

    `grows` has even odds. `slots` are the merged item's in the shorter list and the second item's in the
    longer. `merge(pair)` inverts `split(item, gap)`. `log_odds` is the log of: how much likelier a merge is
    to pick the ordered pair than a uniform choice is, times `split`'s Jacobian, over the gap's density.
    """
    parent, place = slots
    pair_slots = jnp.stack([parent + (place <= parent), place])
    one, two = items.take(parent), items.take(pair_slots)
    item, gap, pair = where(grows, (one, gap, split(one, gap)), (*merge(two), two))
    changed = items.put(*where(grows, (parent, pair[0]), (pair_slots[0], item)))
    candidate = changed.insert_or_remove(grows, place, pair[1])
    made = Split(item, gap, pair, where(grows, candidate, items), pair_slots)
    return candidate, jnp.where(made.longer.k > 1, jnp.where(grows, 1, -1) * log_odds(made), -jnp.inf), made
