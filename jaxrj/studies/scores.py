"""The built-in scores. Each gives a dict of numbers, which is empty if the fit or the truth lacks what it
needs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrj.run import inputs

Scores = dict[str, float]

MARGIN = 5  # points by which a change may be missed, as in van den Burg and Williams (2020)
_LEVEL = 0.9
_PREDICTIVE_DRAWS = 100


class Estimate(NamedTuple):
    """What a competitor found, with None for what it doesn't say. It is scored as a posterior of one draw."""

    k: int | None
    locations: NDArray[Any] | None
    signal: NDArray[Any] | None


def _parameters(truth: Any) -> dict[str, Any]:
    return getattr(truth, "parameters", None) or {}


def _true_changes(truth: Any) -> NDArray[Any] | None:
    if "locations" not in _parameters(truth):
        return None
    locations = np.atleast_1d(truth.parameters["locations"])
    return locations[locations >= 0].astype(int)


def _finds_changes(fit: Any) -> bool:
    return fit.locations is not None if isinstance(fit, Estimate) else fit.kind == "changepoints"


def count(fit: Any, truth: Any) -> Scores:
    changes = _true_changes(truth) if _finds_changes(fit) else None
    k = _parameters(truth).get("k", None if changes is None else len(changes))
    if k is None or (isinstance(fit, Estimate) and fit.k is None):
        return {}
    probability = 1.0 * np.bincount([fit.k]) if isinstance(fit, Estimate) else fit.k_probability
    return {
        "k_correct": float(probability.argmax() == k),
        "k_probability": probability[int(k) : int(k) + 1].sum(),
        "k_bias": probability @ np.arange(len(probability)) - k,
    }


def matches(changes: Any, found: Any, margin: int = MARGIN) -> int:
    """The size of the largest one-to-one matching within the margin. Both lists are in order."""
    paired, left = 0, list(found)
    for change in changes:
        left = [other for other in left if other >= change - margin]
        if left and left[0] <= change + margin:
            paired, left = paired + 1, left[1:]
    return paired


def location(fit: Any, truth: Any) -> Scores:
    if not _finds_changes(fit) or (changes := _true_changes(truth)) is None:
        return {}
    scores, n = {}, len(truth.y if isinstance(fit, Estimate) else fit.change_probability)
    if isinstance(fit, Estimate):
        drawn = np.atleast_2d(fit.locations)
    else:
        drawn = np.concatenate(fit.draws["locations"])
        spans = np.array([(change.low, change.high) for change in fit.changes]).reshape(-1, 2)
        inside = (spans[:, :1] <= changes) & (changes <= spans[:, 1:])
        scores["false_changes"] = float((~inside.any(axis=1)).sum())
    if len(changes):
        # A draw with no change nearby is as far off as the nearer end of the series.
        drawn = np.where(drawn < 0, n, drawn)
        errors = [np.abs(drawn - at).min(axis=1, initial=min(at, n - at)).mean() for at in changes]
        scores["location_error"] = float(np.mean(errors))
        scores |= {} if isinstance(fit, Estimate) else {"changes_found": inside.any(axis=0).mean()}
    return scores


def f1(fit: Any, truth: Any) -> Scores:
    if not _finds_changes(fit) or (changes := _true_changes(truth)) is None:
        return {}
    found: Any = fit.locations if isinstance(fit, Estimate) else np.array([c.index for c in fit.changes])
    total = len(changes) + len(found)
    return {"f1": 2 * matches(np.sort(changes), found) / total if total else 1.0}


def _error(found: NDArray[Any], signal: NDArray[Any]) -> float:
    return np.sqrt(np.mean((found - signal) ** 2))


def coverage(fit: Any, truth: Any) -> Scores:
    scores, signal = {}, getattr(truth, "signal", None)
    if isinstance(fit, Estimate):
        return {} if signal is None or fit.signal is None else {"signal_error": _error(fit.signal, signal)}
    for name, draws in fit.scalars.items():
        if name != "k" and np.shape(value := _parameters(truth).get(name, [[]])) == draws.shape[2:]:
            low, high = np.quantile(draws, [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=(0, 1))
            scores[f"{name}_coverage"] = np.mean((low <= value) & (value <= high))
    if fit.kind == "changepoints" and signal is not None:
        low, high = fit.signal_interval(_LEVEL)
        scores["signal_coverage"] = np.mean((low <= signal) & (signal <= high))
        scores["signal_error"] = _error(fit.signal, signal)
    return scores


BUILT_IN: dict[str, Callable[[Any, Any], Scores]] = {
    "k": count,
    "location": location,
    "coverage": coverage,
    "f1": f1,
}
DEFAULT = "k", "location", "coverage"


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
