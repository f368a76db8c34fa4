"""`check_move`: a wrong ratio gives healthy-looking chains, so test a move where the answer is known."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray
from scipy import special

from jaxrj.custom.algorithm import LogDensity, Move, RJState, as_moves, init
from jaxrj.custom.involution import Involution, autodiff_log_jacobian
from jaxrj.jump import compiled, lists
from jaxrj.jump.runtime import double_precision
from jaxrj.priors.settings import integer

_FALSE_ALARMS = 1e-4  # the chance that a right move fails to recover the prior
_TOLERANCE = 1e-5
_ROUNDING = 0.002  # the share of trials in which a right map may be too ill-conditioned to invert


class MoveError(ValueError):
    """A move failed the check named in `check`: "dimension matching", "round trip", "Jacobian" or
    "prior recovery"."""

    def __init__(self, check: str, detail: str) -> None:
        super().__init__(check, detail)
        self.check = check

    def __str__(self) -> str:
        return "{} failed: {}".format(*self.args)


def _try_involution(move: Involution, logdensity_fn: LogDensity, key: Array, position: Any) -> dict[str, Any]:
    auxiliary = move.draw(key, position)
    start, there = (position, auxiliary), tuple(move.apply(position, auxiliary))
    back = tuple(move.apply(*there))
    if len({jax.tree.structure(tree) for tree in (start, there, back)}) > 1:
        raise MoveError(
            "round trip", "apply must return (position, auxiliary) in the structure that it was given."
        )
    misses = jax.tree.map(
        lambda x, y, counts: jnp.any(counts & ~jnp.isclose(x * 1.0, y * 1.0, _TOLERANCE, 1e-9)),
        start,
        back,
        lists.counted(start),
    )
    automatic = autodiff_log_jacobian(move.apply, *start)
    allowed = (logdensity_fn(there[0]) > -jnp.inf) & (move.logdensity(*there) != -jnp.inf)
    given = automatic if move.log_jacobian is None else move.log_jacobian(*start)
    return {
        "possible": lists.is_valid(there) & lists.fits(there) & allowed,
        "dimensions": jnp.stack([lists.coordinates(tree)[1].sum() for tree in (start, there)]),
        "misses": misses,
        "jacobians": jnp.stack([given, automatic]),
    }


def _check_involution(move: Involution, logdensity_fn: LogDensity, keys: Array, positions: Any) -> None:
    trials = compiled.jit(jax.vmap(lambda *given: _try_involution(move, logdensity_fn, *given)))(
        keys, positions
    )
    possible = np.asarray(trials["possible"])
    trials, count = jax.tree.map(lambda x: np.asarray(x)[possible], trials), int(possible.sum())
    if (bad := trials["dimensions"][:, 0] != trials["dimensions"][:, 1]).any():
        before, after = trials["dimensions"][bad][0]
        raise MoveError(
            "dimension matching",
            f"a position and its auxiliary draw held {before} real numbers, and apply returned {after}. "
            "Hold a number that only one direction draws in a Padded, with k = 0 in the other direction.",
        )
    for label, part in zip(("position", "auxiliary"), trials["misses"], strict=True):
        for path, missed in jax.tree.leaves_with_path(part):
            if missed.sum() > _ROUNDING * count:
                raise MoveError(
                    "round trip",
                    f"applying the move twice didn't restore {label}{jax.tree_util.keystr(path)} in "
                    f"{missed.sum():,} of {count:,} trials. apply must be its own inverse.",
                )
    given, automatic = trials["jacobians"].T
    if (bad := ~np.isclose(given, automatic, _TOLERANCE, _TOLERANCE)).sum() > _ROUNDING * count:
        raise MoveError(
            "Jacobian",
            f"log_jacobian gave {given[bad][0]:.4g} where autodiff gives {automatic[bad][0]:.4g}, and they "
            f"differ in {bad.sum():,} of {count:,} trials.",
        )


def _statistics(states: RJState) -> dict[str, NDArray[Any]]:
    """Numbers that describe each position: its density, each k, and each array's sum and first entry."""
    found = {"the log density": np.asarray(states.logdensity)}
    marks = jax.tree.leaves(jax.vmap(lists.counted)(states.position))
    for (path, leaf), mark in zip(jax.tree.leaves_with_path(states.position), marks, strict=True):
        name, rows = f"position{jax.tree_util.keystr(path)}", len(leaf)
        values = np.where(mark, leaf, 0.0).reshape(rows, -1)
        if values.shape[1] == 1:
            found[name] = values[:, 0]
        elif values.size:
            mean = values.sum(axis=1) / np.maximum(np.asarray(mark).reshape(rows, -1).sum(axis=1), 1)
            found |= {f"the mean of {name}": mean, f"the first of {name}": values[:, 0]}
            found[f"the sum of squares of {name}"] = (values**2).sum(axis=1)
    return found


def _check_recovery(before: RJState, after: RJState) -> None:
    """Chains that start at exact draws end at exact draws, so any function's mean change is zero."""
    shifts: dict[str, tuple[float, ...]] = {}
    ends = _statistics(after)
    for name, start in _statistics(before).items():
        both = np.stack([start, ends[name]])
        if np.isnan(both).any():
            raise MoveError("prior recovery", f"{name} became NaN.")
        ranks = np.searchsorted(np.sort(both, axis=None), both) / both.size
        for values in (ranks, *(ranks > cut for cut in (0.02, 0.25, 0.5, 0.75, 0.95))):
            change = values[1] * 1.0 - values[0]
            score = abs(change.sum()) / np.sqrt((change**2).sum() + 1e-300)
            shifts[name] = max(shifts.get(name, (0.0, 0.0, 0.0)), (score, *both.mean(axis=1)))
    name = max(shifts, key=shifts.__getitem__)
    score, old, new = shifts[name]
    if score > -special.ndtri(_FALSE_ALARMS / 2 / (6 * len(shifts))):
        raise MoveError(
            "prior recovery",
            f"the distribution of {name} moved by {score:.0f} standard errors (its mean from {old:.4g} to "
            f"{new:.4g}). The ratio is wrong: look at the probability of choosing each direction and each "
            "item, the proposal's normalising constant and the Jacobian. Or draw isn't from logdensity_fn.",
        )


def _check(move: Move, logdensity_fn: LogDensity, before: RJState, key: Array, steps: int) -> float:
    count = len(before.logdensity)
    for_trials, for_steps = jax.random.split(key)
    if isinstance(move, Involution):
        _check_involution(move, logdensity_fn, jax.random.split(for_trials, count), before.position)

    def chain(key: Array, state: RJState) -> Any:
        return lax.scan(
            lambda state, key: move.step(key, state, logdensity_fn), state, jax.random.split(key, steps)
        )

    after, info = compiled.jit(jax.vmap(chain))(jax.random.split(for_steps, count), before)
    if np.any(info.overflow):
        raise MoveError(
            "prior recovery", "a list outgrew its arrays. Make logdensity_fn -inf beyond their capacity."
        )
    if not np.any(info.is_accepted):
        raise MoveError("prior recovery", "the move was never accepted. Its ratio may be NaN or -inf.")
    _check_recovery(before, after)
    return float(np.mean(info.is_accepted))


def check_move(
    move: Move | Sequence[Move],
    logdensity_fn: LogDensity,
    draw: Callable[[Array], Any],
    *,
    chains: int = 4000,
    steps: int = 30,
    seed: int = 0,
) -> str:
    """Raise `moves.MoveError`, naming the check, if a move for `rjmcmc` is wrong. Or say what passed.

    Args:
        move: one move, or a list whose moves are checked one at a time.
        logdensity_fn: a density that can be drawn from exactly: the prior, with the likelihood left out.
        draw: `key -> position`, one exact draw from it.
        chains: how many draws to start from. Four times as many find an error half the size.
        steps: how many moves each chain makes.

    An `Involution` is checked for dimension matching, the round trip and any hand-made Jacobian. Every move
    must then recover the prior, which a right one fails to do for one seed in 10,000.
    """
    cycle, chains, steps = as_moves(move), integer("chains", chains, 100), integer("steps", steps, 1)
    lines = []
    with double_precision():
        for_draws, key = jax.random.split(jax.random.key(integer("seed", seed)))
        before = compiled.jit(jax.vmap(lambda key: init(draw(key), logdensity_fn)))(
            jax.random.split(for_draws, chains)
        )
        if not np.isfinite(before.logdensity).all():
            raise ValueError(
                "logdensity_fn isn't finite at a position from draw. They must be one distribution."
            )
        for one in cycle:
            acceptance = _check(one, logdensity_fn, before, key, steps)
            checks = "dimension matching, round trip and " * isinstance(one, Involution) + "prior recovery"
            lines.append(
                f"{type(one).__name__} passed {checks}, with {acceptance:.0%} of proposals accepted."
            )
    return "\n".join(lines)
