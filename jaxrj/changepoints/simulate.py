"""Series drawn from a changepoint model's prior."""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.changepoints import spacing
from jaxrj.changepoints.description import ChangepointDescription
from jaxrj.changepoints.families import Structural
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.structural import simulate as structural
from jaxrj.changepoints.structural.design import Design
from jaxrj.jump.padded import widen
from jaxrj.priors.settings import integer, number, replace
from jaxrj.run import inputs
from jaxrj.run.simulation import Truth, check_given, design, given_count


def _given_locations(model: ChangepointDescription, n: int, values: Any) -> NDArray[Any]:
    locations = np.atleast_1d(np.asarray(values, float))
    locations = locations[locations != -1]
    if (locations % 1 != 0).any() or (np.diff([0, *locations, n]) < model.min_length).any():
        raise ValueError(
            f"given['locations'] must be increasing indices that cut 0 … {n - 1} into segments of at least "
            f"{model.min_length} points, not {values!r}."
        )
    return locations.astype(int)


def _given_segments(name: str, values: Any) -> NDArray[Any]:
    array = inputs.numbers(f"given[{name!r}]", np.atleast_1d(values), gaps=True)
    return array[inputs.observed(array)]


def _draw_counts(
    model: ChangepointDescription, rng: np.random.Generator, n: int, count: int, implied: dict[str, int]
) -> NDArray[Any]:
    """k for each replicate. `implied` has the k that each given value fixes."""
    fewest, most = model.count_range(n)
    if len(set(implied.values())) > 1:
        raise ValueError(f"given disagrees about the number of changes: {implied}. There are k + 1 segments.")
    for name, k in implied.items():
        if not fewest <= k <= most:
            raise ValueError(f"given[{name!r}] means {k} changes, but the model allows {fewest} to {most}.")
        return np.full(count, k)
    return rng.choice(
        most + 1, count, p=special.softmax(model.count.log_weight(np.arange(most + 1), model.k_max))
    )


def _signal(own: dict[str, NDArray[Any]], elapsed: NDArray[Any]) -> NDArray[Any]:
    return own["heights"] + (own["slopes"].T * elapsed).T if "slopes" in own else own["heights"]


def _implied_counts(
    model: ChangepointDescription, n: int, given: dict[str, Any]
) -> tuple[dict[str, int], NDArray[Any] | None]:
    """The k that a given k or given locations fix, and those locations."""
    implied = {"k": integer("given['k']", given["k"])} if "k" in given else {}
    if "locations" not in given:
        return implied, None
    locations = _given_locations(model, n, given["locations"])
    return implied | {"locations": len(locations)}, locations


def _simulate_structural(
    model: ChangepointDescription,
    rng: np.random.Generator,
    where: NDArray[Any],
    count: int,
    given: dict[str, Any],
    data: Any,
) -> Truth:
    n, extra = len(where), inputs.further(data, Structural.data_names, len(where))
    layout = Design.of(model, inputs.as_numbers(where), extra.get("covariates"), inputs.covariate_names(data))
    check_given(given, ["k", "locations"])
    implied, fixed = _implied_counts(model, n, given)
    counts, drawn = _draw_counts(model, rng, n, count, implied), []
    for k in counts:
        locations = (
            spacing.draw_locations(rng, model.spacing, n, k, model.min_length) if fixed is None else fixed
        )
        y, signal, own = structural.draw(rng, layout, locations, extra)
        own["heights"] = widen(own["heights"], counts.max() + 1, np.nan, axis=0)
        parts = jax.tree.map(lambda a: a[..., 0] if a.shape[-1] == 1 else a, (y, signal, own))
        drawn.append((*parts, widen(locations, counts.max(), -1)))
    y, signal, own, locations = jax.tree.map(lambda *each: np.stack(each), *drawn)
    parameters = (
        {"k": counts, "locations": locations} | own | model.count.draw_parameters(rng, counts, model.k_max)
    )
    return Truth(y, where, parameters, signal, data or None)


def simulate_series(
    model: ChangepointDescription,
    rng: np.random.Generator,
    x: Any,
    count: int,
    given: dict[str, Any],
    data: Any,
) -> Truth:
    where = design(x)
    inputs.require_ordered(where)
    n, family = len(where), model.family
    if isinstance(family, Structural):
        return _simulate_structural(model, rng, where, count, given, data)
    extra = inputs.further(data, family.data_names, n)
    series = Series(np.zeros(n), inputs.as_numbers(where), extra, np.arange(n))

    shared = {name: prior.sample(rng, count) for name, prior in family.learnt().items()}
    own_names = list(family.fixed({name: v[0] for name, v in shared.items()}).draw_prior(rng, 1))
    count_names = list(model.count.draw_parameters(rng, np.zeros(1, int), model.k_max))
    check_given(given, ["k", "locations", *own_names, *shared, *count_names])
    for name in given.keys() & shared.keys():
        shared[name] = np.full(count, value := number(f"given[{name!r}]", given[name]))
        settled = family.fixed({name: value})
        for each in getattr(settled, "each", [settled]):
            type(each)(**vars(each))  # the family's own check of the value
    prior, fixed_count = given_count(model.count, given, count)
    model = replace(model, count=prior)
    fixed = {name: _given_segments(name, given[name]) for name in own_names if name in given}
    implied, fixed_locations = _implied_counts(model, n, given)
    counts = _draw_counts(
        model, rng, n, count, {name: len(values) - 1 for name, values in fixed.items()} | implied
    )

    ys, signals, padded = [], [], []
    for replicate, k in enumerate(counts):
        locations = fixed_locations
        if locations is None:
            locations = spacing.draw_locations(rng, model.spacing, n, k, model.min_length)
        settled = family.fixed({name: values[replicate] for name, values in shared.items()})
        own = settled.draw_prior(rng, k + 1) | fixed
        lengths = np.diff([0, *locations, n])
        pointwise = {name: np.repeat(values, lengths, axis=0) for name, values in own.items()}
        first = np.repeat([0, *locations], lengths)
        ys.append(settled.draw_data(rng, pointwise | {"first": first}, series))
        signals.append(_signal(pointwise, series.x - series.x[first]))
        own = {name: widen(values, counts.max() + 1, np.nan, axis=0) for name, values in own.items()}
        padded.append({"locations": widen(locations, counts.max(), -1)} | own)

    parameters = {"k": counts} | shared | model.count.draw_parameters(rng, counts, model.k_max)
    parameters |= fixed_count
    parameters |= {name: np.stack([each[name] for each in padded]) for name in padded[0]}
    return Truth(np.stack(ys), where, parameters, np.stack(signals), extra or None)
