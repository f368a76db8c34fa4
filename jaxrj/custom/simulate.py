"""Data drawn from a user's model."""

import functools
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.custom import trees
from jaxrj.custom.description import ModelDescription
from jaxrj.custom.layout import Values
from jaxrj.jump import compiled
from jaxrj.priors.settings import integer
from jaxrj.run.simulation import Truth, check_given, design, given_count


def _given_array(name: str, value: Any, shape: tuple[int, ...], is_list: bool) -> NDArray[Any]:
    """A list of items may be padded with NaN, as it is in `fit.draws`."""
    try:
        array = np.array(value, float, ndmin=is_list)
    except (TypeError, ValueError):
        raise ValueError(f"given[{name!r}] must hold numbers, not {value!r}.") from None
    if array.shape[is_list:] != shape:
        each = " for each item" * is_list
        raise ValueError(f"given[{name!r}] has shape {array.shape}, but needs shape {shape}{each}.")
    if is_list:
        array = array[~np.isnan(array).all(axis=tuple(range(1, array.ndim)))]
    if not np.isfinite(array).all():
        raise ValueError(f"given[{name!r}] must hold finite numbers, not {value!r}.")
    return array


def _draw_counts(
    model: ModelDescription, rng: np.random.Generator, count: int, given: Values, lists: Values
) -> Values:
    """k for each replicate, and the count prior's own parameter if it is learnt."""
    prior, fixed = given_count(model.count, given, count)
    implied = {name: len(values) for name, values in lists.items()}
    if "k" in given:
        implied["k"] = integer("given['k']", given["k"])
    if len(set(implied.values())) > 1:
        raise ValueError(f"given disagrees about the number of items: {implied}.")
    weights = prior.log_weight(np.arange(model.k_max + 1), model.k_max)
    k = rng.choice(len(weights), count, p=special.softmax(weights))
    for name, value in implied.items():
        if value > model.k_max or not np.isfinite(weights[value]):
            raise ValueError(f"given[{name!r}] means {value} items, which count and k_max rule out.")
        k[:] = value
    return {"k": k} | prior.draw_parameters(rng, k, model.k_max) | fixed


@functools.partial(compiled.jit, static_argnums=0)
def _draw_data(function: Any, seeds: Any, arguments: tuple[Values, Any, Values], x: Any) -> Any:
    return jax.lax.map(
        lambda given: function(jax.random.key(given[0]), *given[1], x), (seeds, arguments), batch_size=64
    )


def simulate_data(
    model: ModelDescription, rng: np.random.Generator, x: Any, count: int, given: Values
) -> Truth:
    target = model.target()
    where = design(x) if isinstance(x, int | np.integer) else trees.arrays("x", x)
    count_names = model.count.draw_parameters(rng, np.zeros(1, int), model.k_max)
    check_given(given, ["k", *target.item.shapes, *target.shared.shapes, *count_names])

    shared = target.shared.with_fixed(target.shared.draw(rng, {}, 1, count)[:, 0])
    for name in given.keys() & target.shared.shapes.keys():
        shared[name][:] = _given_array(name, given[name], target.shared.shapes[name], False)
    items = target.item.with_fixed(target.item.draw(rng, shared, model.k_max, count))
    shapes = target.item.shapes
    lists = {name: _given_array(name, given[name], shapes[name], True) for name in shapes if name in given}
    parameters = _draw_counts(model, rng, count, given, lists)
    for name, values in lists.items():
        items[name][:, : len(values)] = values

    active = np.arange(model.k_max) < parameters["k"][:, None]
    seeds = rng.integers(2**63, size=count)
    try:
        y = _draw_data(model.simulate, seeds, (items, active, shared), trees.for_likelihood(where))
    except (TypeError, IndexError, KeyError) as error:
        raise ValueError(
            f"simulate can't be traced by JAX: {type(error).__name__}: {error}\nIt is called as "
            "simulate(key, items, active, shared, x). Use jax.numpy and jax.random."
        ) from error
    parameters |= {name: shared[name] for name in target.shared.shapes}
    for name, shape in shapes.items():
        parameters[name] = np.where(active.reshape(active.shape + (1,) * len(shape)), items[name], np.nan)
    return Truth(jax.tree.map(np.asarray, y), where, parameters)
