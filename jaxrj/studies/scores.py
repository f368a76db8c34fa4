"""The built-in scores. Each gives a dict of numbers, which is empty if the fit or the truth lacks what it
needs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.run import inputs

Scores = dict[str, float]

_LEVEL = 0.9
_PREDICTIVE_DRAWS = 100


def _parameters(truth: Any) -> dict[str, Any]:
    return getattr(truth, "parameters", None) or {}


def _true_changes(truth: Any) -> NDArray[Any] | None:
    if "locations" not in _parameters(truth):
        return None
    locations = np.atleast_1d(truth.parameters["locations"])
    return locations[locations >= 0].astype(int)


def count(fit: Any, truth: Any) -> Scores:
    changes = _true_changes(truth) if fit.kind == "changepoints" else None
    k = _parameters(truth).get("k", None if changes is None else len(changes))
    if k is None:
        return {}
    probability = fit.k_probability
    return {
        "k_correct": float(probability.argmax() == k),
        "k_probability": probability[int(k) : int(k) + 1].sum(),
        "k_bias": probability @ np.arange(len(probability)) - k,
    }


def location(fit: Any, truth: Any) -> Scores:
    if fit.kind != "changepoints" or (changes := _true_changes(truth)) is None:
        return {}
    spans = np.array([(change.low, change.high) for change in fit.changes]).reshape(-1, 2)
    inside = (spans[:, :1] <= changes) & (changes <= spans[:, 1:])
    scores = {"false_changes": float((~inside.any(axis=1)).sum())}
    if len(changes):
        # A draw with no change nearby is as far off as the nearer end of the series.
        drawn, n = np.concatenate(fit.draws["locations"]), len(fit.change_probability)
        drawn = np.where(drawn < 0, n, drawn)
        errors = [np.abs(drawn - at).min(axis=1, initial=min(at, n - at)).mean() for at in changes]
        scores |= {"location_error": float(np.mean(errors)), "changes_found": inside.any(axis=0).mean()}
    return scores


def coverage(fit: Any, truth: Any) -> Scores:
    scores = {}
    for name, draws in fit.scalars.items():
        if name != "k" and np.shape(value := _parameters(truth).get(name, [[]])) == draws.shape[2:]:
            low, high = np.quantile(draws, [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=(0, 1))
            scores[f"{name}_coverage"] = np.mean((low <= value) & (value <= high))
    if fit.kind == "changepoints" and (signal := getattr(truth, "signal", None)) is not None:
        low, high = fit.signal_interval(_LEVEL)
        scores["signal_coverage"] = np.mean((low <= signal) & (signal <= high))
        scores["signal_error"] = np.sqrt(np.mean((fit.signal - signal) ** 2))
    return scores


BUILT_IN: dict[str, Callable[[Any, Any], Scores]] = {"k": count, "location": location, "coverage": coverage}


def held_out(y: Any) -> NDArray[Any]:
    """Every tenth observation, from the fifth."""
    values = inputs.observations(y, least=6)
    return np.isin(np.arange(len(values)), np.flatnonzero(inputs.observed(values))[4::10])


def predictive(fit: Any, truth: Any, seed: int) -> Scores:
    """Of the `held_out` observations, which `fit` has not seen."""
    unseen, x = held_out(truth.y), fit.observed["x"]
    y = inputs.observations(truth.y)[unseen]
    if fit.kind == "density":
        return {"log_predictive": np.mean(fit.log_density(y.ravel(), x[unseen]))}
    copies = fit.predictive_draws(x[unseen], _PREDICTIVE_DRAWS, seed)
    # E|Y - y| - E|Y - Y'| / 2, with the pairs' distances summed through the order statistics.
    ordered, size = np.sort(copies, axis=0), len(copies)
    spread = np.tensordot(2 * np.arange(size) - size + 1, ordered, 1) / (size * (size - 1))
    return {"crps": np.abs(ordered - y.reshape(ordered.shape[1:])).mean() - spread.mean()}
