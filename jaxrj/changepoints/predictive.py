"""Draws of new observations, at any x. Past the series' end the level may change again, as often as it
has."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.estimates import Estimates
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.structural import results
from jaxrj.changepoints.structural.design import Design
from jaxrj.results.record import Arrays
from jaxrj.run import inputs
from jaxrj.run.frames import as_pandas

_SEGMENTATIONS = 250


def _conjugate(rng: np.random.Generator, fit: Estimates, series: Series, count: int) -> NDArray[Any]:
    x, family, drawn = inputs.as_numbers(fit.observed["x"]), fit.model.family, []
    repeats, chains = -(-count // _SEGMENTATIONS), len(fit.scalars["k"])
    series = series.part(np.tile(np.arange(len(series.x)), repeats))
    ahead = (series.x - x[-1]).clip(0) / (np.ptp(x) or 1.0)
    for state in rng.integers(chains * len(fit.kept), size=-(-count // repeats)):
        chain, kept = divmod(state, len(fit.kept))
        settled = family.fixed({name: fit.scalars[name][chain, fit.kept[kept]] for name in family.learnt()})
        starts = np.pad(fit.states["locations"][chain, kept], (1, 0))
        segment = (np.searchsorted(x[starts[starts >= 0]], series.x, "right") - 1).clip(0)
        fresh = settled.draw_prior(rng, len(ahead))
        changed = rng.exponential(size=len(ahead)) < ahead * (starts > 0).sum()
        own = {name: fit.states[name][chain, kept][segment] for name in fresh}
        if "slopes" in own:
            own["heights"] = own["heights"] + (own["slopes"].T * (series.x - x[starts[segment]])).T
        own = {name: np.where(changed, fresh[name].T, values.T).T for name, values in own.items()}
        y = settled.draw_data(rng, own | {"first": np.arange(len(ahead))}, series)
        drawn.append(y.reshape(repeats, -1, *y.shape[1:]))
    return np.concatenate(drawn)[:count]


def _structural(rng: np.random.Generator, fit: Estimates, series: Series, count: int) -> NDArray[Any]:
    x, found = inputs.as_numbers(fit.observed["x"]), fit.results
    seen = ~np.isnan(fit.observed["y"].reshape(len(x), -1)).all(axis=1)
    design = Design.of(
        fit.model,
        x[seen],
        fit.observed.get("covariates", np.zeros((len(x), 0)))[seen],
        list(fit.coefficients),
    )
    rows = (np.searchsorted(x, series.x, "right") - 1).clip(0)
    draws = rng.integers(len(found["level_draws"]), size=count)
    slope, wander, slope_step_sd, changing = found["last_draws"][draws].swapaxes(0, 1)[:, :, None]
    ahead = ((series.x - x[-1]).clip(0) / design.unit_of_time)[:, None]
    z = found["level_draws"][:, rows][draws] + slope * ahead
    expected = np.maximum(fit.scalars["k"].mean() * ahead / design.n, 1e-12)
    variance = ahead * (
        wander**2 + (slope_step_sd * ahead) ** 2 / 3 + changing * rng.poisson(expected, z.shape) / expected
    )
    z += np.sqrt(variance) * rng.standard_normal(z.shape)
    z += sum(
        results.effects(
            design, found, series.x, series.data.get("covariates", np.zeros((len(rows), 0))), rows
        )
    )
    weights = design.weights(series.data, fit.observed)
    z += (
        found["noise_draws"][rng.integers(len(found["noise_draws"]), size=z.shape[:2])]
        * found["noise_scale"][rows]
        / np.sqrt(weights)
    )
    return (
        results.Units(design, series.data).observe(z).reshape(count, len(rows), *fit.observed["y"].shape[1:])
    )


def new_points(fit: Estimates, x: Any, data: Any) -> Series:
    """The user's x and data, checked. At the series' own times, its own data are the default."""
    known, x, data = fit.observed["x"], as_pandas(x), as_pandas(data)
    where = np.array(
        [
            inputs.coordinate("x", each, known)
            for each in np.atleast_1d(inputs.dates(x) if inputs.dates(x) is not None else x)
        ]
    )
    needed = tuple(name for name in fit.observed if name not in ("y", "x"))
    if data is None and needed:
        if not np.isin(where, known).all():
            raise ValueError(f"At a new x, pass the model's further values too: data={{{needed[0]!r}: ...}}.")
        given: Arrays = {name: fit.observed[name][np.searchsorted(known, where)] for name in needed}
    else:
        table: Any = as_pandas(data.get("covariates"), in_time=True) if hasattr(data, "get") else None
        if hasattr(table, "columns") and set(fit.coefficients) <= set(map(str, table.columns)):
            data = {**data, "covariates": table.rename(columns=str)[list(fit.coefficients)]}
        given = inputs.further(data, needed, len(where))
        for name in needed:
            if name not in given or given[name].shape[1:] != fit.observed[name].shape[1:]:
                raise ValueError(f"data must have {name!r}, as it did when the model was fitted.")
    if any(np.isnan(values).any() for values in given.values()):
        raise ValueError("data has a missing value at some x. Fill it in, or leave that x out.")
    return Series(np.zeros(len(where)), inputs.as_numbers(where), given, np.arange(len(where)))


def draw(rng: np.random.Generator, fit: Estimates, series: Series, count: int) -> NDArray[Any]:
    """`(count, points[, columns])`."""
    return (_structural if "level_draws" in fit.results else _conjugate)(rng, fit, series, count)
