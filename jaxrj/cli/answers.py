"""The report on each kind of fit."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrj.cli.reading import gap_count
from jaxrj.cli.reports import Report
from jaxrj.results import text
from jaxrj.run import inputs

_MOST_ROWS = 30
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_SPREAD = (0.05, 0.5, 0.95)
_LEVELS = (0.95, 0.99)


def _fields(fit: Any) -> dict[str, Any]:
    """What every kind has."""
    fields = {"kind": fit.kind}
    if fit.kind != "custom":  # whose y may be any pytree
        fields |= {"n": len(fit.observed["y"]), "missing": gap_count(fit.observed["y"])}
    if fit.kind == "filter":
        spreads = fit.parameter_quantiles(_SPREAD)
        fields |= {"log_evidence": fit.log_evidence}
    else:
        spreads = {name: np.quantile(a, _SPREAD, (0, 1)) for name, a in fit.scalars.items() if name != "k"}
        fields |= {"converged": fit.converged, "k_probability": fit.k_probability}
        fields |= {"diagnostics": vars(fit.diagnostics)}
    fields |= {"caveats": [caveat._asdict() for caveat in fit.caveats_for("command")]}
    named = {name: dict(zip(("low", "median", "high"), q, strict=True)) for name, q in spreads.items()}
    return fields | {"parameters": named}


def _on_measures(fit: Any, answer: list[str], fields: dict[str, Any]) -> Report:
    """A smoother's or a filter's report: the answer first, then the model and how far to trust it."""
    if fit.kind == "filter":
        about = [fit.summary("command")]
    else:
        kernel, marginal, component = fit.part_names
        model = f"{kernel} kernel, {marginal} marginal, {component} components."
        about = [model, *fit.describe_parameters(), *fit.describe_caveats("command"), fit.verdict()]
    return Report(
        fit, answer + about, _fields(fit) | fields, functools.partial(fit.plot, interface="command")
    )


def plain_report(fit: Any) -> Report:
    return Report(fit, [fit.summary()], _fields(fit), fit.plot)


def changepoint_report(fit: Any, min_size: float | None = None, every: bool = False) -> Report:
    from jaxrj.changepoints.summary import left_out

    changes = fit.changes_larger_than(min_size) if min_size else fit.changes
    if every and not min_size:
        changes = sorted([*changes, *fit.minor_changes], key=lambda change: change.index)
    table = fit.describe_changes(changes, None if every else _MOST_ROWS)
    if len(changes) > _MOST_ROWS and not every:
        table[-1] = f"These are the {_MOST_ROWS} largest of {len(changes):,}. Pass --all, or --min-size."
    if min_size:
        table.insert(0, f"Of these, changes in level of at least {min_size:g}:")
    elif not every:
        table += left_out(fit, "--all")
    lines = [f"{fit.family_name} family.", *fit.describe(table, "command")]

    def draw() -> Any:
        from jaxrj.plots.changepoints import plot_changepoints

        return plot_changepoints(fit, fit.notes.get("x_label"), fit.notes.get("y_label"), changes, "command")

    fields = {"family": fit.family_name.lower(), "changes": [vars(change) for change in changes]}
    fields |= {"minor_changes": [] if min_size or every else [vars(change) for change in fit.minor_changes]}
    fields |= {"periods": fit.periods, "outliers": np.flatnonzero(fit.outlier_probability > 0.5)}
    fields |= {"newest_unusual": fit.newest_unusual}
    fields |= {"coefficients": {name: values.mean(axis=0) for name, values in fit.coefficients.items()}}
    return Report(fit, lines, _fields(fit) | fields, draw)


def places(x: np.ndarray, at: Sequence[str] | None) -> np.ndarray:
    """The points that `--at` names, or else a few observed ones that span the data."""
    columns = x.reshape(len(x), -1)
    if not at:
        distinct = np.unique(columns, axis=0)
        chosen = distinct[np.unique(np.linspace(0, len(distinct) - 1, 7).round().astype(int))]
        return chosen.reshape(-1, *x.shape[1:])
    if x.dtype.kind in "mM":
        return np.array([inputs.coordinate("--at", place, x) for place in at])
    try:
        points = np.array([place.split(",") for place in at], float).reshape(len(at), *x.shape[1:])
    except ValueError:
        points = np.array(np.nan)
    if not np.isfinite(points).all():
        example = ",".join(f"{value:g}" for value in columns[0])
        raise ValueError(
            f"--at needs one number for each covariate, as in --at {example}, not {' '.join(at)}."
        )
    return points


def density_report(fit: Any, at: Sequence[str] | None = None) -> Report:
    x = places(fit.observed["x"], at)
    mean, sd = fit.mean(x), fit.sd(x)
    quantiles = fit.quantile(np.array(_QUANTILES)[:, None], x).T
    columns, label = x.reshape(len(x), -1), fit.notes.get("x_label") or "x"
    names = label if isinstance(label, list | tuple) else [label] * columns.shape[1]
    place = text.coordinate_format(x) if x.dtype.kind in "mM" else "{:.7g}".format
    level = text.level_format(float(np.median(quantiles[:, -1] - quantiles[:, 0])))
    rows = [
        [*map(place, point), *map(level, values)]
        for point, values in zip(columns, np.column_stack([mean, sd, quantiles]), strict=True)
    ]
    table = text.table([*names, "mean", "sd", *(f"{q:.0%}" for q in _QUANTILES)], rows)
    predictions = [
        {
            "x": x[i],
            "mean": mean[i],
            "sd": sd[i],
            "quantiles": dict(zip(_QUANTILES, quantiles[i], strict=True)),
        }
        for i in range(len(x))
    ]
    return _on_measures(fit, ["The distribution of a new observation:", *table], {"predictions": predictions})


def volatility_report(fit: Any, levels: Sequence[float] | None = None) -> Report:
    """The forecast for one typical step past the last return."""
    x = np.unique(fit.observed["x"])
    steps = np.sort(np.diff(x))
    ahead = x[-1:] + steps[(len(steps) - 1) // 2] if len(steps) else x
    volatility = float(fit.sd(ahead)[0])
    at_risk = {level: -float(fit.quantile(1 - level, ahead)[0]) for level in levels or _LEVELS}
    unit = "%" if fit.notes.get("percent") else ""
    size = functools.partial("{:.3g}{unit}".format, unit=unit)
    rows = {"volatility": size(volatility)}
    fields = {"x": ahead[0], "unit": "percent" if unit else "as given", "volatility": volatility}
    if x.dtype.kind == "M" and (days := np.ptp(inputs.as_numbers(x))) >= 28:
        fields["annual_volatility"] = volatility * np.sqrt(365.25 * len(steps) / days)
        rows["volatility, annualised"] = size(fields["annual_volatility"])
    rows |= {f"value at risk, {100 * level:g}%": size(loss) for level, loss in at_risk.items()}
    lines = [
        f"For the next return, at {text.coordinate_format(x)(ahead[0])}:",
        *(f"  {name:<24}{value:>9}" for name, value in rows.items()),
    ]
    return _on_measures(fit, lines, fields | {"value_at_risk": at_risk})
