"""`jaxrj density`."""

from typing import Annotated

import jaxrj
from jaxrj.cli import options
from jaxrj.cli.options import option
from jaxrj.cli.outputs import Outputs
from jaxrj.cli.process import start_jax


@options.with_common
def density(
    file: options.File,
    y: Annotated[str, option("--y", "NAME", "The column whose distribution is wanted.")],
    x: Annotated[list[str], option("--x", "NAME", "A column that it depends on. Repeatable.")],
    at: options.At = None,
    *,
    common: options.Common,
) -> int:
    """Estimate how a whole distribution changes with x.

    \b
    Examples:
      jaxrj density crash.csv --y acceleration --x time --plot crash.png
      jaxrj density rain.csv --y rainfall --x east --x north --at 120,85
    """
    import numpy as np

    from jaxrj.cli import reading, reports

    outputs = Outputs(file, common.plot, common.save)
    if len({name.strip().casefold() for name in (y, *x)}) <= len(x):
        raise ValueError("--y and each --x must name different columns.")
    columns = reading.read_columns(file, [y, *x], **common.reading)
    if columns[y].dtype.kind == "M":
        raise ValueError(f"Column {y!r} holds dates. --y needs a column of numbers.")
    placed = ~np.any([np.isnan(columns[name]) for name in x], axis=0)
    if not placed.any():
        raise ValueError("No row has a value in every --x column.")
    values, *each = (columns[name][placed] for name in (y, *x))
    order = "with " + " and ".join(map(reading.span, x, each))
    if not placed.all():
        order += f", leaving out {np.count_nonzero(~placed):,} more that lack an x"

    start_jax()
    from jaxrj.cli.answers import density_report, places
    from jaxrj.run.inputs import as_numbers

    reading.warn_of_sentinels(values)
    where = each[0] if len(x) == 1 else np.column_stack([as_numbers(column) for column in each])
    places(where, at)
    fit = reports.until_interrupted(jaxrj.sample, jaxrj.DensityRegression(), values, where, **common.sampling)
    names = [f"{name} (days from 1970)" if columns[name].dtype.kind == "M" else name for name in x]
    fit.notes |= {
        "read": reading.describe_reading(file, values, y, order),
        "x_label": x[0] if len(x) == 1 else names,
        "y_label": y,
    }
    return density_report(fit, at).deliver(outputs, common.as_json)
