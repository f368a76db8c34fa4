"""From a `Changepoints` with things left out to the one model that is sampled, and the reasons."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import choice, cycles, families
from jaxrj.changepoints.description import ChangepointDescription
from jaxrj.changepoints.families import Family, Response, Structural
from jaxrj.changepoints.families.base import Series
from jaxrj.changepoints.structural import pilot
from jaxrj.priors.settings import replace
from jaxrj.results.caveats import noted

LONGEST = 2**16  # rows: past this the general model takes many minutes, and must be named
_PLAIN = Structural(
    "identity", trend=False, wander=False, autocorrelated=False, components=1, noise_changes=False
)
_LINKS: dict[type, str | None] = {
    families.Gaussian: "identity",
    families.Linear: "identity",
    families.Exponential: "identity",
}
_LINKS |= {
    families.Robust: "identity",
    families.Gamma: "log",
    families.Poisson: None,
    families.Binomial: None,
}
_OPTIONS = {"changes", "autocorrelated", "shared_noise", "overdispersed"}


class Settled(NamedTuple):
    model: Any  # to sample
    series: Series  # the rows that it takes
    notes: dict[str, Any]  # for its fit
    edges: NDArray[Any] | None = None  # of a good segmentation, if choosing the family found one


def general_form(family: Family | Structural) -> Structural:
    """The general model, held to the assumptions of a conjugate family, which can't take cycles or
    covariates."""
    if isinstance(family, Structural):
        return family
    if type(family) not in _LINKS or any(
        value != vars(type(family)())[name] for name, value in vars(family).items() if name not in _OPTIONS
    ):
        raise ValueError(
            f"Cycles and covariates need the general model, which can't keep the settings of {family!r}. "
            "Leave those out, or name families.Structural()."
        )
    return Structural(
        transform=_LINKS[type(family)],
        trend=isinstance(family, families.Linear),
        wander=False,
        autocorrelated=getattr(family, "autocorrelated", False),
        components=1 if isinstance(family, families.Gaussian | families.Linear) else 4,
        noise_changes=getattr(family, "own_noise", not getattr(family, "shared_noise", True)),
    )


def check(model: ChangepointDescription, series: Series, covariates: list[str]) -> None:
    """Refuse what the general model couldn't take."""
    family = model.family and general_form(model.family)
    if sized := choice.implied(series) or (isinstance(model.family, Family) and model.family):
        for column in series.columns():
            sized.with_defaults(column.part(~np.isnan(column.y)))
    if (gaps := np.argwhere(np.isnan(series.data.get("covariates", np.zeros((0, 0)))))).size:
        row, name = series.index[gaps[0, 0]], covariates[gaps[0, 1]]
        raise ValueError(
            f"Covariate {name!r} is missing in row {row}, where y isn't. Fill it in, or make y NaN."
        )
    for name in set(model.breaking or ()) - set(covariates):
        raise ValueError(f"breaking has {name!r}, but the covariates are {covariates}.")
    for period in model.period or ():
        if period < 1.9 * (step := cycles.spacing(series.x)):
            raise ValueError(
                f"A period of {period:g} is too short to show in points {step:.4g} apart. It is in the units "
                "of x, and in days for dates: a year is 365.25."
            )
    if family and family.harmonics is not None and len(family.harmonics) != len(model.period or ()):
        raise ValueError("harmonics needs one number for each period. Give the model as many periods.")


def at_unit_scale(model: ChangepointDescription) -> Any:
    """The general model with what was left out filled in, when there are no data."""
    family, periods = general_form(model.family), model.period or ()
    link = {"sqrt": Response(power=0.5, centre=100.0), "log": Response(power=0.0, noise=0.1, spread=0.8)}
    link["logit"] = Response("logit", noise=0.1, spread=0.8)
    responses = family.responses or (link.get(family.transform, Response()),)
    harmonics = (2,) * len(periods) if family.harmonics is None else family.harmonics
    factors = int(len(responses) > 1) if family.factors is None else family.factors
    return replace(
        model,
        period=periods,
        family=replace(family, responses=responses, harmonics=harmonics, factors=factors),
    )


def _general(model: ChangepointDescription, family: Structural, series: Series, dated: bool) -> Settled:
    periods = () if isinstance(model.family, Family) and model.period is None else model.period
    family, periods = pilot.settle(family, series, periods, dated)
    remarks = [f"The noise is as in {model.family.describe()}."] if isinstance(model.family, Family) else []
    return Settled(replace(model, family=family, period=periods), series, {"remarks": remarks, "caveats": []})


def _only_closest(family: Family) -> dict[str, str]:
    finding = f"The series isn't plain, and {family.describe()} is only the closest of the quick families."
    slow = "for the general model, which is far slower."
    return noted(
        "closest family", finding, f"Sample families.Structural() {slow}", f"Use --family structural {slow}"
    )


def settle(
    model: ChangepointDescription, each: Sequence[tuple[Series, NDArray[Any]]], *, conjugate: bool = False
) -> list[Settled]:
    """For each series, with its x as the user gave it. With `conjugate`, a default that would be the general
    model is the closest conjugate family."""
    series, dated = [own for own, _ in each], [x.dtype.kind in "mM" for _, x in each]
    open_ = [
        i for i, own in enumerate(series) if not (model.family or _is_general(model, own)) and own.y.ndim == 1
    ]
    found = choice.plain_families([series[i] for i in open_], [dated[i] for i in open_], model.period is None)
    plain = dict(zip(open_, found, strict=True))
    return [
        _settled(model, series[i], dated[i], plain.get(i, choice.Plain()), conjugate)
        for i in range(len(each))
    ]


def _is_general(model: ChangepointDescription, series: Series) -> bool:
    return isinstance(model.family, Structural) or bool(model.period) or "covariates" in series.data


def _settled(
    model: ChangepointDescription, series: Series, dated: bool, plain: choice.Plain, conjugate: bool
) -> Settled:
    family: Any = model.family or plain.family
    remarks, caveats = [], []
    if _is_general(model, series):
        return _general(model, general_form(family or Structural()), series, dated)
    if model.family is None:
        if family:
            remarks.append(f"Chose {family.describe()}, which passes every check.")
        elif not conjugate and len(series.y) <= LONGEST:
            steps_alone = series.y.ndim == 2 and choice.plain_columns(series)
            return _general(model, _PLAIN if steps_alone else Structural(), series, dated)
        else:
            series = series.part(~np.isnan(series.y.reshape(len(series.y), -1)).any(axis=1))
            family = choice.closest_family(series)
            caveats.append(_only_closest(family))
        if isinstance(family, families.Binomial) and model.k_max is None and "trials" not in series.data:
            # Booleans can't tell a probability from a change at every point, so the prior has to.
            model = replace(model, k_max=max(len(series.y) // 10, model.count_range(len(series.y))[0], 1))
    family, more = choice.settle(family, series)
    notes = {"remarks": remarks + more, "caveats": caveats}
    return Settled(replace(model, family=family), series, notes, plain.edges)
