"""What calibration ranks. Each quantity is one array: its value at the truth, then at each draw.

A sampler that ignored the data would pass on every function of the parameters alone, so each kind of model
adds one that involves the data too.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.curves import Curves
from jaxrj.custom import trees
from jaxrj.jump import compiled
from jaxrj.jump.padded import widen
from jaxrj.jump.runtime import double_precision
from jaxrj.results.record import Arrays
from jaxrj.run import inputs
from jaxrj.run.simulation import Truth

DRAWS = 63


def _thinned(fit: Any) -> Any:
    """The fit as one chain of draws, which are as far apart as its chains and their length allow."""
    chains, kept = fit.scalars["k"].shape[0], len(fit.kept)
    if chains * kept < DRAWS:
        raise ValueError(f"Ranks need {DRAWS} draws, and a fit has {chains * kept}. Raise chains or draws.")
    chain, draw = np.divmod(np.linspace(0, chains * kept - 1, DRAWS).astype(int), kept)
    scalars = {name: values[chain, fit.kept[draw]][None] for name, values in fit.scalars.items()}
    states = {name: values[chain, draw][None] for name, values in fit.states.items()}
    return dataclasses.replace(fit, scalars=scalars, states=states, kept=np.arange(DRAWS))


def _beside_truth(fit: Any, truth: Truth) -> Arrays:
    """The parameters that both have."""
    joined = {}
    for name, (draws,) in fit.draws.items():
        if name not in truth.parameters:
            continue
        parts = [np.asarray(truth.parameters[name])[None], draws]
        if name in fit.states:
            slots, fill = max(part.shape[1] for part in parts), np.nan if draws.dtype.kind == "f" else -1
            parts = [widen(part, slots, fill, axis=1) for part in parts]
        joined[name] = np.concatenate(parts)
    return joined


def _of_signal(signal: NDArray[Any], y: NDArray[Any]) -> Arrays:
    """`signal` is `(draws + 1, n, columns)`."""
    return {
        "first level": signal[:, 0, 0],
        "middle level": signal[:, len(y) // 2, 0],
        "distance to y": np.abs(signal - y.reshape(len(y), -1)).sum(axis=(1, 2)),
    }


def _changepoints(fit: Any, truth: Truth, parameters: Arrays) -> Arrays:
    if fit.family_name == "Structural":  # whose level between changes isn't among the draws
        first = parameters["heights"][:, 0].reshape(DRAWS + 1, -1)[:, 0]
        return {"first level": first, "distance to y": np.abs(first - np.ravel(truth.y)[0])}
    curves = Curves({name: values[None] for name, values in parameters.items()}, inputs.as_numbers(truth.x))
    segment = np.repeat(np.arange(len(curves.start)), curves.end - curves.start).reshape(-1, curves.n)
    return _of_signal(curves.level(segment, np.arange(curves.n)), truth.y)


@functools.partial(compiled.jit, static_argnums=0)
def _loglikelihoods(function: Any, arguments: Any, fixed: Arrays, y: Any, x: Any) -> Any:
    return jax.vmap(lambda items, active, shared: function(items, active, shared | fixed, y, x))(*arguments)


def _custom(fit: Any, truth: Truth, parameters: Arrays) -> Arrays:
    def stored(prefix: str) -> Arrays:
        return {name.removeprefix(prefix): a for name, a in fit.results.items() if name.startswith(prefix)}

    items = {}
    for name, padding in stored("padding.").items():
        values = parameters.get(name, np.full((DRAWS + 1, *padding.shape), np.nan))
        items[name] = np.where(np.isnan(values), padding, values)
    active = np.arange(fit.model.k_max) < parameters["k"][:, None]
    arguments = items, active, {name: parameters[name] for name in fit.notes["shared"]}
    y, x = trees.for_likelihood(truth.y), trees.for_likelihood(truth.x)
    with double_precision():
        values = _loglikelihoods(fit.model.loglikelihood, arguments, stored("fixed."), y, x)
    return {"log-likelihood": np.asarray(values)}


def _density(fit: Any, truth: Truth, parameters: Arrays) -> Arrays:
    means = fit.mean(truth.x, average=False)[0]
    return _of_signal(np.vstack([np.asarray(truth.signal), means])[..., None], truth.y)


_OF_KIND = {"changepoints": _changepoints, "custom": _custom, "density": _density}


def evaluate(fit: Any, truth: Truth, more: Callable[..., Any] | None) -> Arrays:
    fit = _thinned(fit)
    parameters, found = _beside_truth(fit, truth), {}
    for name, values in parameters.items():
        rows = values.reshape(len(values), -1)
        if name in fit.states:  # items have no labels, and a sum needs none
            found[f"sum of {name}"] = np.nansum(rows if rows.dtype.kind == "f" else rows.clip(0), axis=1)
        else:
            found |= {f"{name}[{i}]" if values.ndim > 1 else name: column for i, column in enumerate(rows.T)}
    found |= _OF_KIND[fit.kind](fit, truth, parameters)
    if more is not None:
        each = [
            more({name: a[i] for name, a in parameters.items()}, truth.y, truth.x) for i in range(DRAWS + 1)
        ]
        if not isinstance(each[0], dict) or any(np.ndim(value) for value in each[0].values()):
            raise ValueError(f"quantities must return a dict of numbers, not {each[0]!r}.")
        found |= {name: np.array([own[name] for own in each], float) for name in each[0]}
    return found
