"""`simulate`: data drawn from a model's prior, with the truth behind them."""

import dataclasses
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.jump.runtime import double_precision
from jaxrj.priors.counts import COUNT_NAMES, CountPrior
from jaxrj.priors.settings import integer, number
from jaxrj.results.record import Arrays
from jaxrj.run import inputs


@dataclasses.dataclass(frozen=True)
class Truth:
    """`parameters` has the names of `fit.draws`. `signal` is the noiseless curve, where a model has one.
    With replicates, everything but `x` and `data` has a leading axis of them."""

    y: Any
    x: Any
    parameters: dict[str, Any]
    signal: NDArray[Any] | None = None
    data: Any = None


def simulate(
    model: Any,
    x: Any,
    *,
    seed: int = 0,
    replicates: int | None = None,
    given: dict[str, Any] | None = None,
    data: Any = None,
) -> Truth:
    """Draw parameters from the model's prior, and data from them, at `x` or at `range(x)`.

    Parameters that the model leaves out take unit-scale defaults, as there are no data to scale them to.
    `given` fixes parameters by their names in `fit.draws`.
    """
    rng = np.random.default_rng(integer("seed", seed))
    count = 1 if replicates is None else integer("replicates", replicates, 1)
    if isinstance(model, type) or not hasattr(model, "simulate_many"):
        raise ValueError(f"model must be a model, such as jaxrj.Changepoints(family), not {model!r}.")
    with double_precision():
        truth = model.simulate_many(rng, x, count, dict(given or {}), data)
    if replicates is not None:
        return truth
    y, parameters, signal = jax.tree.map(lambda array: array[0], (truth.y, truth.parameters, truth.signal))
    return dataclasses.replace(truth, y=y, parameters=parameters, signal=signal)


def design(x: Any) -> NDArray[Any]:
    """The coordinates to simulate at."""
    return np.arange(integer("x", x, 1)) if np.ndim(x) == 0 else inputs.coordinates(x)


def check_given(given: dict[str, Any], names: list[str]) -> None:
    for name in given.keys() - set(names):
        raise ValueError(f"given has {name!r}, which this model doesn't draw. It draws {', '.join(names)}.")


def given_count(prior: CountPrior, given: dict[str, Any], replicates: int) -> tuple[CountPrior, Arrays]:
    """The prior on k with its own parameter fixed, if that is given; and the value for each replicate."""
    for name in given.keys() & COUNT_NAMES:
        value = number(f"given[{name!r}]", given[name])
        return type(prior)(value), {name: np.full(replicates, value)}  # type: ignore[call-arg]
    return prior, {}
