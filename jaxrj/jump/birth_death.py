"""Birth and death, as the jumps of a process in which each happens at a rate (Geyer and Møller 1994; Cappé,
Robert and Rydén 2003).

A newborn goes to a uniform place in the list, so the ratio holds even for a density that reads the order.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrj.jump.lists import Padded, where
from jaxrj.jump.mixture import choose


def propose(
    uniforms: Array,
    items: Padded,
    born: Any,
    birth_rate: Callable[[Array], Array],
    death_rates: ArrayLike,
    weigh: Callable[[Any], tuple[Array, ArrayLike]],
) -> tuple[Padded, Array, Array]:
    """A candidate, the log of Green's ratio without the target's, and the candidate's `death_rates`.

    `uniforms` are three, in (0, 1]. `born` is a draw from the proposal, and `birth_rate` a function of k.
    `weigh(item)` gives the proposal's log density and the item's death rate.
    """
    deaths = jnp.where(items.active, death_rates, 0.0)
    total = birth_rate(items.k) + deaths.sum()
    grows = uniforms[0] * total <= birth_rate(items.k)
    slot = choose(*where(grows, (uniforms[2], jnp.arange(items.capacity) <= items.k), (uniforms[1], deaths)))
    item = where(grows, born, items.take(slot))
    logdensity, death_rate = weigh(item)
    candidate = items.insert_or_remove(grows, slot, item)
    sign, few = jnp.where(grows, 1, -1), jnp.minimum(items.k, candidate.k)
    gain = jnp.log(death_rate * (few + 1) / birth_rate(few)) - logdensity
    log_ratio = sign * gain + jnp.log(total / (birth_rate(candidate.k) + deaths.sum() + sign * death_rate))
    return candidate, log_ratio, Padded(deaths, items.k).insert_or_remove(grows, slot, death_rate).values
