"""Each observation's log-likelihood under a fit's draws."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.estimates import Estimates
from jaxrj.changepoints.families.base import Series
from jaxrj.results.record import Arrays
from jaxrj.run import inputs

_MOST_DRAWS, _FEWEST_DRAWS, _MOST_VALUES = 4096, 256, 2**25


def log_likelihood(fit: Estimates) -> tuple[NDArray[Any], Arrays, NDArray[Any]]:
    """`(chains, draws, *y.shape)` with NaN in gaps; the parameters of those draws; and their numbers."""
    y, family = fit.observed["y"], fit.model.family
    if "log_likelihood" in fit.results:  # the general model's, from steps that follow the run
        values = fit.results["log_likelihood"].astype(float).reshape(*fit.results["last_k"].shape, *y.shape)
        total = np.nansum(values.reshape(*values.shape[:2], -1), axis=2)
        posterior = {"k": fit.results["last_k"], "loglikelihood": total}
        return values, posterior, fit.diagnostics.draws - 1 + np.arange(values.shape[1])
    if not hasattr(family, "log_density"):
        raise ValueError(
            f"This fit has no pointwise log-likelihood: its family, {fit.family_name}, has no log_density."
        )
    x, chains = inputs.as_numbers(fit.observed["x"]), len(fit.scalars["k"])
    index = np.flatnonzero(~np.isnan(y.reshape(len(y), -1)).any(axis=1))
    data = {name: values[index] for name, values in fit.observed.items() if name not in ("y", "x")}
    series = Series(y[index], x[index], data, index)
    wanted = min(_MOST_DRAWS, max(_MOST_VALUES // y.size, _FEWEST_DRAWS))
    chosen = np.arange(len(fit.kept))[:: math.ceil(chains * len(fit.kept) / wanted)]
    values = np.full((chains, len(chosen), *y.shape), np.nan)
    for chain, place in np.ndindex(values.shape[:2]):
        kept = chosen[place]
        settled = family.fixed({name: fit.scalars[name][chain, fit.kept[kept]] for name in family.learnt()})
        starts = np.pad(fit.states["locations"][chain, kept], (1, 0))
        starts = starts[starts >= 0]
        segment = np.searchsorted(starts, index, "right") - 1
        own = {name: a[chain, kept][segment] for name, a in fit.states.items() if name != "locations"}
        own["first"] = np.searchsorted(index, starts)[segment]
        if "slopes" in own:  # a first segment may start in a gap
            own["heights"] = (
                own["heights"] + (own["slopes"].T * (series.x[own["first"]] - x[starts[segment]])).T
            )
        values[chain, place, index] = settled.log_density(own, series)
    draws = fit.kept[chosen]
    return values, {name: a[:, draws] for name, a in fit.scalars.items()}, draws
