"""`Model`: an unknown number of items, under a likelihood that the user writes."""

from typing import Any

import numpy as np

from jaxrj.custom import trees
from jaxrj.custom.description import ModelDescription
from jaxrj.custom.problem import ModelProblem
from jaxrj.custom.simulate import simulate_data
from jaxrj.custom.target import Data
from jaxrj.priors.settings import settings
from jaxrj.run import inputs
from jaxrj.run.simulation import Truth


@settings
class Model(ModelDescription):
    """k exchangeable items, independent given k and the shared parameters.

    Args:
        loglikelihood: `(items, active, shared, y, x) -> scalar`, in `jax.numpy`. `items` is a dict of arrays
            `(k_max, ...)`, and `active`, `(k_max,)`, marks the k that count. It may return -inf.
        item: each field's prior. A list of priors makes a vector, a function `shared -> prior` a hierarchy,
            and an object with `log_prob(value)`, `sample(key)` and optionally `support = (low, high)` is a
            prior of your own.
        shared: the other parameters: a prior or list of priors to learn one, or a number to fix it.
        count: the prior on k, truncated at `k_max`. By default it is uniform from 0.
        k_max: the most items. The likelihood's cost grows with it.
        simulate: `(key, items, active, shared, x) -> y`, for `jaxrj.simulate` and `jaxrj.calibrate`.
    """

    def bind(self, y: Any, x: Any = None, data: Any = None) -> ModelProblem:
        if data is not None:
            raise ValueError("A Model takes no data argument. Put further arrays in x or y, as a dict.")
        values = trees.arrays("y", y)
        if x is None and isinstance(values, np.ndarray) and values.ndim:
            x = inputs.coordinates(None, y, len(values))
        where = trees.arrays("x", x)
        bound = Data(trees.for_likelihood(values), trees.for_likelihood(where), self.log_count())
        return ModelProblem(self, self.target(), bound, trees.flat("y", values) | trees.flat("x", where))

    def simulate_many(
        self, rng: np.random.Generator, x: Any, count: int, given: dict[str, Any], data: Any
    ) -> Truth:
        if self.simulate is None:
            raise ValueError(
                "This model can't draw data. Give it simulate=f, with f(key, items, active, shared, x) -> y."
            )
        if data is not None:
            raise ValueError("A Model takes no data argument. Put further arrays in x, as a dict.")
        return simulate_data(self, rng, x, count, given)
