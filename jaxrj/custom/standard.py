"""Ready-made moves for `rjmcmc`."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.stats import norm

from jaxrj.custom.algorithm import Jump, LogDensity, Move, RJState
from jaxrj.jump import birth_death, lists, split_merge
from jaxrj.jump.accept import JumpInfo
from jaxrj.jump.lists import Padded
from jaxrj.priors.settings import number

_OWN_PRIOR = {"EllipSliceInfo": "elliptical_slice", "MarginalInfo": "mgrad_gaussian"}
_NOT_INVARIANT = {
    "MCLMCInfo": "mclmc has no acceptance step. Use adjusted_mclmc",
    "PeriodicOrbitalInfo": "orbital_hmc returns weighted draws. Use hmc",
}


class _OnList(Jump):
    """A move on one list of the position."""

    name: str | None

    @abc.abstractmethod
    def _edit(self, key: Array, items: Padded) -> tuple[Padded, Array]: ...

    def propose(self, key: Array, position: Any) -> tuple[Any, Array]:
        paths, structure = jax.tree.flatten_with_path(position, is_leaf=lists.is_list)
        nodes = [node for _, node in paths]
        names = {
            jax.tree_util.keystr(path, simple=True, separator="."): i
            for i, (path, node) in enumerate(paths)
            if lists.is_list(node)
        }
        found = [index for name, index in names.items() if self.name in (None, name)]
        if len(found) != 1:
            raise ValueError(
                f"{type(self).__name__} needs the position to hold one moves.Padded, or name= to pick one. "
                f"It holds {list(names) or 'none'}, and name is {self.name!r}."
            )
        nodes[found[0]], log_ratio = self._edit(key, nodes[found[0]])
        return jax.tree.unflatten(structure, nodes), log_ratio


@dataclasses.dataclass(frozen=True)
class BirthDeath(_OnList):
    """Add an item from `draw(key)` at a uniform place in a list, or remove a uniform one.

    `logdensity(item)` is the normalised log density of `draw`. `name` picks among several lists.
    """

    draw: Callable[[Array], Any]
    logdensity: Callable[[Any], Array]
    name: str | None = None

    def _edit(self, key: Array, items: Padded) -> tuple[Padded, Array]:
        for_choices, for_item = jax.random.split(key)
        return birth_death.propose(
            1 - jax.random.uniform(for_choices, (3,)),
            items,
            self.draw(for_item),
            birth_rate=lambda k: jnp.maximum(k, 1),  # even odds, unless there is nothing to remove
            death_rates=1.0,
            weigh=lambda item: (self.logdensity(item), 1.0),
        )[:2]


@dataclasses.dataclass(frozen=True)
class SplitMerge(_OnList):
    """Replace an item by two on either side of it, or two items by their mean.

    The two differ by a normal draw with standard deviation `scale`: a number, or one for each field.
    """

    scale: Any
    name: str | None = None

    def __post_init__(self) -> None:
        jax.tree.map(lambda scale: number("scale", scale, 0), self.scale)

    def _edit(self, key: Array, items: Padded) -> tuple[Padded, Array]:
        if not all(map(lists.is_real, jax.tree.leaves(items.values))):
            raise ValueError(
                "SplitMerge can't halve an integer or boolean field. Use BirthDeath, or write an Involution."
            )
        for_direction, for_slots, for_gap = jax.random.split(key, 3)
        grows = jax.random.bernoulli(for_direction)
        slots = jax.random.randint(for_slots, (2,), 0, items.k + grows - jnp.array([1, 0]))
        one = items.take(0)
        scale, unravel = ravel_pytree(jax.tree.map(jnp.full_like, one, jax.tree.broadcast(self.scale, one)))
        (values, k), log_ratio, _ = split_merge.propose(
            Padded(jax.vmap(lambda item: ravel_pytree(item)[0])(items.values), items.k),
            grows,
            slots,
            gap=scale * jax.random.normal(for_gap, scale.shape),
            split=lambda item, gap: jnp.stack([item - gap / 2, item + gap / 2]),
            merge=lambda pair: (pair.mean(axis=0), pair[1] - pair[0]),
            log_odds=lambda made: -norm.logpdf(made.gap, 0, scale).sum(),
        )
        return Padded(jax.vmap(unravel)(values), k), log_ratio


@dataclasses.dataclass(frozen=True)
class Within(Move):
    """A BlackJAX kernel on all the real numbers that count, as one vector, with k held still.

    `algorithm(logdensity_fn)` returns the kernel: `lambda f: blackjax.mala(f, 0.01)`. The vector is as long
    as the padded position. Its padding is stood in for by standard normals, and comes back unchanged.
    A kernel that would sample anything but the density that it is given is refused.
    """

    algorithm: Callable[[LogDensity], Any]

    def _check(self, info: str, like: Array) -> None:
        """BlackJAX's kernels share one signature, and are told apart by the class of their info."""
        if info in _NOT_INVARIANT:
            raise ValueError(
                f"Within needs a kernel that leaves its density invariant, and {_NOT_INVARIANT[info]}."
            )
        if info in _OWN_PRIOR:
            with jax.ensure_compile_time_eval():  # has the user taken that prior out of the density?
                flat = self.algorithm(lambda vector: 0 * vector.sum())
                one, other = (
                    flat.init(jnp.full(like.shape, x, like.dtype), jax.random.key(0)).logdensity
                    for x in (0.3, 1.0)
                )
                if one == other:
                    raise ValueError(
                        f"{_OWN_PRIOR[info]} multiplies a likelihood by a normal prior of its own, but "
                        "Within gives it the whole density. Subtract that prior's log density, as in lambda "
                        "f: blackjax.elliptical_slice(lambda x: f(x) + x @ x / 2, mean=zeros, cov=ones)."
                    )

    def step(self, key: Array, state: RJState, logdensity_fn: LogDensity) -> tuple[RJState, JumpInfo]:
        vector, counts, rebuild = lists.coordinates(state.position)
        for_padding, for_init, for_step = jax.random.split(key, 3)

        def position(extended: Array) -> Any:
            return rebuild(jnp.where(counts, extended, vector))

        def extended_logdensity(extended: Array) -> Array:
            value = logdensity_fn(position(extended)) - 0.5 * jnp.sum(jnp.where(counts, 0, extended) ** 2)
            return jnp.where(jnp.isnan(value), -jnp.inf, value)  # a slice sampler would accept NaN

        kernel = self.algorithm(extended_logdensity)
        start = jnp.where(counts, vector, jax.random.normal(for_padding, vector.shape, vector.dtype))
        after, info = kernel.step(for_step, kernel.init(start, for_init))
        self._check(type(info).__name__, start)
        end = after.position
        logdensity = jnp.asarray(logdensity_fn(position(end)), state.logdensity.dtype)
        return RJState(position(end), logdensity), JumpInfo(jnp.any(end != start), jnp.bool_(False))


@dataclasses.dataclass(frozen=True)
class RandomWalk(Jump):
    """Add a normal step to one of the real numbers that count. Its size varies from `scale` down to a
    hundredth of that, so that one setting suits numbers of different spread."""

    scale: float

    def __post_init__(self) -> None:
        number("scale", self.scale, 0)

    def propose(self, key: Array, position: Any) -> tuple[Any, Array]:
        vector, counts, rebuild = lists.coordinates(position)
        for_entry, for_size, for_step = jax.random.split(key, 3)
        chosen = counts & (jnp.cumsum(counts) == 1 + jax.random.randint(for_entry, (), 0, counts.sum()))
        step = self.scale * 0.01 ** (jax.random.uniform(for_size) ** 2) * jax.random.normal(for_step)
        return rebuild(jnp.where(chosen, vector + step.astype(vector.dtype), vector)), jnp.zeros(())
