"""Parallel tempering: swaps along a ladder of inverse temperatures, and the ladder's spacing.

Even and odd pairs take turns, so a state keeps its direction of travel until a swap is refused. Such a
ladder works best when every pair is refused equally often (Syed and others 2022).
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy import special

from jaxrj.jump.accept import decide

_WIDEST = float(special.erfinv(0.65))  # the distance between rungs that refuse 65% of their swaps
_NEGLIGIBLE = 0.03
_HOTTEST = 40.0  # as -log(inverse temperature)


def swap(uniforms: Array, states: Any, loglikelihood: Array, ladder: Array) -> tuple[Any, Array, Array]:
    """Offer a swap to the even pairs of neighbouring rungs, then to the odd pairs.

    `states` has a leading axis of rungs. Returns them, and for each pair whether it swapped and with what
    probability.
    """
    rungs = jnp.arange(len(ladder))
    order, swapped, chance = rungs, jnp.zeros(len(uniforms), bool), jnp.zeros(len(uniforms))
    for parity in (0, 1):
        offered = rungs[:-1] % 2 == parity
        log_ratio = -jnp.diff(ladder) * jnp.diff(loglikelihood[order])
        accepted = offered & decide(uniforms, log_ratio).is_accepted
        order = order[rungs + jnp.pad(accepted, (0, 1)).astype(int) - jnp.pad(accepted, (1, 0)).astype(int)]
        swapped |= accepted
        chance += jnp.where(offered & ~jnp.isnan(log_ratio), jnp.exp(jnp.minimum(log_ratio, 0.0)), 0.0)
    return jax.tree.map(lambda x: x[order], states), swapped, chance


def first_ladder(rungs: int) -> NDArray[Any]:
    return np.exp(-0.5 * np.arange(rungs))


def respace(ladder: NDArray[Any], acceptance: NDArray[Any]) -> NDArray[Any]:
    """A ladder from 1 downwards whose pairs all swap equally often, given how often these did.

    It reaches as far as it can while a third of swaps succeed, and stops where the likelihood no longer
    matters. Distances are erfinv(refusal rate), which add up when the log-likelihood is normal.
    """
    depth = -np.log(ladder)
    gaps = special.erfinv(np.clip(1 - acceptance, 1e-6, 0.999))
    if gaps.sum() < _NEGLIGIBLE:
        return ladder
    if gaps[-1] > _NEGLIGIBLE and depth[-1] < _HOTTEST:  # one more pair, guessed from the last
        further = min(depth[-1], 4.0)
        gaps = np.append(gaps, gaps[-1] * further / (depth[-1] - depth[-2]))
        depth = np.append(depth, depth[-1] + further)
    distance = np.append(0.0, gaps.cumsum())
    reach = min(distance[-1] - _NEGLIGIBLE / 2, _WIDEST * (len(ladder) - 1))
    return np.exp(-np.interp(np.linspace(0, reach, len(ladder)), distance, depth))
