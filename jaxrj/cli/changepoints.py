"""`jaxrj changepoints`."""

import enum
import warnings
from typing import TYPE_CHECKING, Annotated, Any

import jaxrj
from jaxrj.cli import options
from jaxrj.cli.interrupts import INTERRUPTED, was_interrupted
from jaxrj.cli.options import option
from jaxrj.cli.outputs import Outputs
from jaxrj.cli.process import BAD_INPUT, say, start_jax, warn

if TYPE_CHECKING:
    from jaxrj.files import Series

_FAMILIES: tuple[str, ...] = (
    "auto",
    "exponential",
    "gaussian",
    "robust",
    "poisson",
    "binomial",
    "gamma",
    "linear",
)
_FAMILIES += ("structural", "outline")
Family = enum.StrEnum("Family", _FAMILIES)  # type: ignore[misc]
Transform = enum.StrEnum("Transform", ("identity", "sqrt", "log", "logit"))  # type: ignore[misc]


@options.with_common
def changepoints(
    file: options.File,
    column: Annotated[
        list[str] | None,
        option("--column", "NAME", "The column of values. Repeat it for columns that change together."),
    ] = None,
    time: options.Time = None,
    by: Annotated[str | None, option("--by", "NAME", "Fit one series for each label in this column.")] = None,
    family: Annotated[
        Family,
        option(
            "--family",
            "NAME",
            f"The noise in a segment: {', '.join(_FAMILIES[1:])}. By default it is chosen from the data.",
            case_sensitive=False,
        ),
    ] = Family("auto"),  # noqa: B008
    period: Annotated[
        list[str] | None,
        option(
            "--period",
            "P",
            "The length of a cycle, in the units of the time (days, for dates), or none. Repeatable. "
            "By default cycles are found from the data.",
        ),
    ] = None,
    covariate: Annotated[
        list[str] | None, option("--covariate", "NAME", "A column that helps explain the values. Repeatable.")
    ] = None,
    breaking: Annotated[
        list[str] | None,
        option("--breaking", "NAME", "A covariate whose effect may change, or none. By default any may."),
    ] = None,
    transform: Annotated[
        Transform | None,
        option("--transform", "NAME", "The scale on which effects add: identity, sqrt, log or logit."),
    ] = None,
    exposure: Annotated[str | None, option("--exposure", "NAME", "The column of Poisson exposures.")] = None,
    trials: Annotated[str | None, option("--trials", "NAME", "The column of binomial trials.")] = None,
    min_length: Annotated[int, option("--min-length", "N", "The fewest points in a segment.", min=1)] = 1,
    k_max: Annotated[int | None, option("--k-max", "N", "The most changes allowed.", min=0)] = None,
    min_size: options.MinSize = None,
    every: options.All = False,
    *,
    common: options.Common,
) -> int:
    """Find where a series changes, and how surely.

    \b
    Examples:
      jaxrj changepoints latency.csv --plot latency.png
      jaxrj changepoints sales.csv --column units --covariate price --period 7
      jaxrj changepoints probes.csv --column rtt --by host --missing negative --json

    With --by, --plot fit.png writes fit-LABEL.png for each group, and --save does likewise.
    """
    from jaxrj.cli import reading, reports

    outputs = Outputs(file, common.plot, common.save)
    data = {name: given for name, given in (("exposure", exposure), ("trials", trials)) if given}
    name, periods = _family_name(family.value, data, transform), _periods(period)
    data |= {f"covariate:{each}": each for each in covariate or ()}
    if by is None:
        groups = {"": reading.read_series(file, column, time, data=data, **common.reading)}
    else:
        groups = reading.read_groups(file, by, column, time, data=data, **common.reading)
    files = {"": outputs} if by is None else outputs.for_groups(groups)
    if name == "binomial" and not trials and any((series.y > 1).any() for series in groups.values()):
        raise ValueError(
            "--family binomial takes values of 0 or 1, unless --trials names a column of trials."
        )

    start_jax()
    import numpy as np

    from jaxrj.cli.answers import changepoint_report

    reading.warn_of_sentinels(np.concatenate([series.y for series in groups.values()]))
    settings = {"transform": transform.value} if transform else {}
    chosen = None if name == "auto" else getattr(jaxrj.families, name.capitalize())(**settings)
    breaking = [] if breaking == ["none"] and "none" not in (covariate or ()) else breaking
    model = jaxrj.Changepoints(chosen, k_max=k_max, min_length=min_length, period=periods, breaking=breaking)
    if by is None:
        series = groups[""]
        fit = reports.until_interrupted(
            jaxrj.sample, model, series.y, series.x, data=_data(series), **common.sampling
        )
        fit.notes |= reading.notes_on(file, series)
        return changepoint_report(fit, min_size, every).deliver(outputs, common.as_json)

    found = {}
    for label, fit in _fit_groups(model, groups, common.sampling).items():
        fit.notes |= reading.notes_on(file, groups[label])
        fit.notes["read"] = f"Group {label!r}. {fit.notes['read']}"
        found[label] = changepoint_report(fit, min_size, every)
        if not fit.converged:
            warn(f"group {label!r}: {fit.verdict()}")
    if common.as_json:
        printed = say(reports.to_json({label: report.record() for label, report in found.items()}))
    else:
        printed = not found or say("\n\n".join(report.text() for report in found.values()))
    statuses = [report.write(files[label], quiet=common.as_json) for label, report in found.items()]
    if was_interrupted():
        return INTERRUPTED
    return BAD_INPUT if len(found) < len(groups) or BAD_INPUT in statuses or not printed else max(statuses)


def _family_name(name: str, data: dict[str, str], transform: str | None) -> str:
    """Refuse options that the family doesn't take."""
    if len(data) > 1:
        raise ValueError("--exposure is for counts of events and --trials for successes. Pass only one.")
    for key, owner in (("exposure", "poisson"), ("trials", "binomial")):
        if key in data and name not in ("auto", "structural", owner):
            raise ValueError(f"--{key} is for --family {owner}, not {name}.")
    if transform and name not in ("auto", "structural"):
        raise ValueError(f"--transform is for --family structural, not {name}.")
    return "structural" if transform else name


def _periods(given: list[str] | None) -> list[float] | None:
    try:
        return None if not given else [] if given == ["none"] else [float(each) for each in given]
    except ValueError:
        raise ValueError(f"--period takes numbers, such as 7 or 365.25 days, or none; not {given}.") from None


def _data(series: "Series") -> dict[str, Any] | None:
    """As `jaxrj.sample` takes it, with the covariates in one table."""
    data = {key: values for key, values in series.data.items() if ":" not in key}
    covariates = {key.partition(":")[2]: values for key, values in series.data.items() if ":" in key}
    return data | ({"covariates": covariates} if covariates else {}) or None


def _fit_groups(model: Any, groups: dict[str, "Series"], sampling: dict[str, Any]) -> dict[str, Any]:
    """One batched run. A group that can't be fitted is named and left out."""
    from jaxrj.cli.reports import refuse_group, until_interrupted

    usable = {}
    for label, series in groups.items():
        try:
            model.check(series.y, series.x, _data(series))
        except ValueError as error:
            refuse_group(label, error)
        else:
            usable[label] = series
    if not usable:
        return {}
    ys, xs = ({label: getattr(series, part) for label, series in usable.items()} for part in "yx")
    data = {label: _data(series) for label, series in usable.items()}
    with warnings.catch_warnings(action="ignore", category=jaxrj.ConvergenceWarning):
        fits = until_interrupted(
            jaxrj.sample_many, model, ys, xs, data=data if any(data.values()) else None, **sampling
        )
    return {label: fit for label, fit in fits.items() if fit is not None}
