"""The cost of a traced function, which unlike its running time is the same on every machine."""

import math
from typing import Any

from jax.extend.core import jaxprs_in_params

_FREE = {"reshape", "squeeze", "broadcast_in_dim"}
_CUBIC = {"cholesky", "lu", "qr", "eig", "eigh", "svd", "triangular_solve"}


def operations(jaxpr: Any) -> float:
    """Roughly how many numbers it computes. A loop of unknown length counts once, and every branch counts."""
    total = 0.0
    for equation in jaxpr.eqns:
        if inner := list(jaxprs_in_params(equation.params)):
            total += equation.params.get("length", 1) * sum(map(operations, inner))
            continue
        size = sum(math.prod(getattr(result.aval, "shape", ())) for result in equation.outvars)
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            size *= math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
        elif equation.primitive.name in _CUBIC:
            size *= equation.invars[0].aval.shape[-1]
        total += size * (equation.primitive.name not in _FREE)
    return total
