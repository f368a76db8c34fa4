"""`jaxrj changepoints`."""

import enum
import warnings
from typing import TYPE_CHECKING, Annotated, Any

import jaxrj
from jaxrj.cli import options
from jaxrj.cli.options import option
from jaxrj.cli.outputs import Outputs
from jaxrj.cli.process import BAD_INPUT, say, start_jax, warn

if TYPE_CHECKING:
    from jaxrj.cli.reading import Series

_FAMILIES = ("auto", "exponential", "gaussian", "robust", "poisson", "binomial", "gamma", "linear")
Family = enum.StrEnum("Family", _FAMILIES)  # type: ignore[misc]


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
      jaxrj changepoints probes.csv --column rtt --by host --missing negative --json

    With --by, --plot fit.png writes fit-LABEL.png for each group, and --save does likewise.
    """
    from jaxrj.cli import reading, reports

    outputs = Outputs(file, common.plot, common.save)
    data = {name: given for name, given in (("exposure", exposure), ("trials", trials)) if given}
    name = _family_name(family.value, data)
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

    reports.warn_of_sentinels(np.concatenate([series.y for series in groups.values()]))
    chosen = None if name == "auto" else getattr(jaxrj.families, name.capitalize())()
    model = jaxrj.Changepoints(chosen, k_max=k_max, min_length=min_length)
    if by is None:
        series = groups[""]
        fit = jaxrj.sample(model, series.y, series.x, data=series.data or None, **common.sampling)
        fit.notes |= reports.notes_on(file, series)
        return changepoint_report(fit, min_size, every).deliver(outputs, common.as_json)

    found = {}
    for label, fit in _fit_groups(model, groups, common.sampling).items():
        fit.notes |= reports.notes_on(file, groups[label])
        fit.notes["read"] = f"Group {label!r}. {fit.notes['read']}"
        found[label] = changepoint_report(fit, min_size, every)
        if not fit.converged:
            warn(f"group {label!r}: {fit.verdict()}")
    if common.as_json:
        say(reports.to_json({label: report.record() for label, report in found.items()}))
    elif found:
        say("\n\n".join(report.text() for report in found.values()))
    for label, report in found.items():
        report.write(files[label], quiet=common.as_json)
    return BAD_INPUT if len(found) < len(groups) else max(report.status for report in found.values())


def _family_name(name: str, data: dict[str, str]) -> str:
    """--exposure and --trials each belong to one family, and so choose it."""
    if len(data) > 1:
        raise ValueError("--exposure is for counts of events and --trials for successes. Pass only one.")
    for key, owner in (("exposure", "poisson"), ("trials", "binomial")):
        if key in data and name not in ("auto", owner):
            raise ValueError(f"--{key} is for --family {owner}, not {name}.")
        name = owner if key in data else name
    return name


def _fit_groups(model: Any, groups: dict[str, "Series"], sampling: dict[str, Any]) -> dict[str, Any]:
    """One batched run. A group that can't be fitted is named and left out."""
    from jaxrj.cli.reports import refuse_group

    usable = {}
    for label, series in groups.items():
        try:
            model.check(series.y, series.x, series.data or None)
        except ValueError as error:
            refuse_group(label, error)
        else:
            usable[label] = series
    if not usable:
        return {}
    ys, xs, data = ({label: getattr(s, part) for label, s in usable.items()} for part in ("y", "x", "data"))
    with warnings.catch_warnings(action="ignore", category=jaxrj.ConvergenceWarning):
        return jaxrj.sample_many(model, ys, xs, data=data if any(data.values()) else None, **sampling)
