"""A move as an auxiliary draw and an involution, with the Jacobian from autodiff."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrj.custom.algorithm import Jump
from jaxrj.jump import lists


def autodiff_log_jacobian(involution: Callable[[Any, Any], Any], position: Any, auxiliary: Any) -> Array:
    """log |det| of the map between the real numbers that count. NaN if it changes how many there are."""
    vector, before, rebuild = lists.coordinates((position, auxiliary))

    def flat(vector: Array) -> tuple[Array, Array]:
        return lists.coordinates(involution(*rebuild(vector)))[:2]

    jacobian, after = jax.jacfwd(flat, has_aux=True)(vector)
    size = min(jacobian.shape)
    rows, columns = (jnp.argsort(~mask, stable=True)[:size] for mask in (after, before))
    inside = jnp.arange(size) < before.sum()
    square = jnp.where(inside[:, None] & inside[None, :], jacobian[rows][:, columns], jnp.eye(size))
    return jnp.where(before.sum() == after.sum(), jnp.linalg.slogdet(square)[1], jnp.nan)


@dataclasses.dataclass(frozen=True)
class Involution(Jump):
    """Draw an auxiliary value, then apply a map that is its own inverse.

    Args:
        draw: `(key, position) -> auxiliary`, any pytree. Integers and booleans are choices. Floats are
            dimensions, so one that only some directions draw goes in a `Padded`, whose k says if it counts.
        logdensity: `(position, auxiliary) ->` the normalised log density of `draw`, choices included.
        apply: `(position, auxiliary) -> (candidate, auxiliary)`, returning the draw that would lead back.
        log_jacobian: `(position, auxiliary) -> log |det|` of `apply`. Autodiff supplies it by default, at a
            cost that is cubic in the size of the padded position.
    """

    draw: Callable[[Array, Any], Any]
    logdensity: Callable[[Any, Any], Array]
    apply: Callable[[Any, Any], tuple[Any, Any]]
    log_jacobian: Callable[[Any, Any], Array] | None = None

    def __post_init__(self) -> None:
        for name, function in vars(self).items():
            if not callable(function) and (name != "log_jacobian" or function is not None):
                raise ValueError(f"{name} must be a function, not {function!r}.")

    def propose(self, key: Array, position: Any) -> tuple[Any, Array]:
        auxiliary = self.draw(key, position)
        candidate, back = self.apply(position, auxiliary)
        if self.log_jacobian is None:
            log_jacobian = autodiff_log_jacobian(self.apply, position, auxiliary)
        else:
            log_jacobian = self.log_jacobian(position, auxiliary)
        return candidate, self.logdensity(candidate, back) - self.logdensity(
            position, auxiliary
        ) + log_jacobian
