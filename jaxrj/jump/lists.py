"""Lists of variable length inside a position, and which of a position's numbers count."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jaxrj.jump import padded


class Padded(NamedTuple):
    """A list of `k` items. `values` is a pytree of arrays whose first axis is the capacity, and whatever
    lies beyond the first k entries is padding. Put these anywhere in a position or an auxiliary draw."""

    values: Any
    k: Any

    @property
    def capacity(self) -> int:
        return len(jax.tree.leaves(self.values)[0])

    @property
    def active(self) -> Array:
        return jnp.arange(self.capacity) < self.k

    def take(self, index: ArrayLike) -> Any:
        """The item at `index`, or at the nearer end of the arrays."""
        return jax.tree.map(lambda array: padded.take(array, index), self.values)

    def put(self, index: ArrayLike, item: Any) -> "Padded":
        return Padded(jax.tree.map(lambda array, x: padded.put(array, index, x), self.values, item), self.k)

    def insert(self, index: ArrayLike, item: Any) -> "Padded":
        """With `item` at `index`, from 0 to k, and the later items moved up."""
        values = jax.tree.map(lambda array, x: padded.insert(array, index, x), self.values, item)
        return Padded(values, self.k + 1)

    def remove(self, index: ArrayLike) -> "Padded":
        """Without the item at `index`. The last entry is repeated, so padding stays as harmless as it was."""
        values = jax.tree.map(lambda array: padded.remove(array, index, array[-1]), self.values)
        return Padded(values, self.k - 1)

    def insert_or_remove(self, grows: ArrayLike, index: ArrayLike, item: Any) -> "Padded":
        return where(grows, self.insert(index, item), self.remove(index))


def is_list(node: Any) -> bool:
    return isinstance(node, Padded)


def lists(tree: Any) -> list[Padded]:
    return [node for node in jax.tree.leaves(tree, is_leaf=is_list) if is_list(node)]


def where(condition: ArrayLike, first: Any, second: Any) -> Any:
    """`jnp.where` on whole pytrees, for a move that goes one of two ways."""
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), first, second)


def counted(tree: Any) -> Any:
    """The same tree of booleans: false for padding."""

    def mark(node: Any) -> Any:
        if not is_list(node):
            return jnp.ones(jnp.shape(node), bool)
        rows = jax.tree.map(lambda x: jnp.broadcast_to(node.active, x.shape[::-1]).T, node.values)
        return Padded(rows, jnp.bool_(True))

    return jax.tree.map(mark, tree, is_leaf=is_list)


def is_real(leaf: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.floating)


def coordinates(tree: Any) -> tuple[Array, Array, Callable[[Array], Any]]:
    """A tree's floating-point numbers as one vector, which of them count, and the way back to the tree."""
    leaves, structure = jax.tree.flatten(tree)
    marks = [mark for leaf, mark in zip(leaves, jax.tree.leaves(counted(tree)), strict=True) if is_real(leaf)]
    vector, unravel = ravel_pytree([leaf for leaf in leaves if is_real(leaf)])

    def rebuild(vector: Array) -> Any:
        reals = iter(unravel(vector))
        return jax.tree.unflatten(structure, [next(reals) if is_real(leaf) else leaf for leaf in leaves])

    return vector, ravel_pytree(marks)[0].astype(bool), rebuild


def fits(tree: Any) -> Array:
    return jnp.all(jnp.array([node.k <= node.capacity for node in lists(tree)], bool))


def is_valid(tree: Any) -> Array:
    return jnp.all(jnp.array([node.k >= 0 for node in lists(tree)], bool))
