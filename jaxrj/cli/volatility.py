"""`jaxrj volatility`."""

from typing import TYPE_CHECKING, Annotated

import jaxrj
from jaxrj.cli import options
from jaxrj.cli.options import option
from jaxrj.cli.outputs import Outputs
from jaxrj.cli.process import start_jax, warn

if TYPE_CHECKING:
    import numpy as np

    from jaxrj.files import Series


@options.with_common
def volatility(
    file: options.File,
    column: Annotated[str | None, option("--column", "NAME", "The column of prices or returns.")] = None,
    returns: Annotated[bool, option("--returns", None, "The column holds returns, not prices.")] = False,
    time: options.Time = None,
    levels: options.Levels = None,
    filtering: Annotated[
        bool, option("--filter", None, "Use the particle filter, in one pass, rather than the smoother.")
    ] = False,
    *,
    common: options.Common,
) -> int:
    """Estimate current volatility and value at risk.

    \b
    Examples:
      jaxrj volatility index.csv --column close --plot volatility.png
      jaxrj volatility returns.csv --returns --level 0.975

    Prices become log returns in percent. With --returns, the answers are in the column's own units.
    """
    from jaxrj.cli import reading, reports

    outputs = Outputs(file, common.plot, common.save)
    if filtering and (common.chains or common.draws or common.seconds is not None):
        raise ValueError("--filter runs no chains. Leave out --chains, --draws and --seconds.")
    series = reading.read_series(file, column, time, **common.reading)
    y, x = _as_given(series) if returns else _from_prices(series)
    notes = reading.notes_on(file, series)
    if not returns:
        notes["read"] += f"\nTook them as prices, which give {len(y):,} log returns in percent."
        notes |= {"y_label": f"log return of {series.column} (%)", "percent": True}

    start_jax()
    from jaxrj.cli.answers import volatility_report

    model = jaxrj.DensityRegression(
        jaxrj.kernels.OrnsteinUhlenbeck(), jaxrj.marginals.Dirichlet(), jaxrj.components.Volatility()
    )
    if filtering:
        fit = jaxrj.particle_filter(model, y, x, seed=common.seed)
    else:
        fit = reports.until_interrupted(jaxrj.sample, model, y, x, **common.sampling)
    fit.notes.update(notes)
    return volatility_report(fit, levels).deliver(outputs, common.as_json)


def _as_given(series: "Series") -> tuple["np.ndarray", "np.ndarray"]:
    if not (series.y <= 0).any():
        warn(f"column {series.column!r} is always above zero. If it holds prices, leave out --returns.")
    return series.y, series.x


def _from_prices(series: "Series") -> tuple["np.ndarray", "np.ndarray"]:
    """A return across a gap, such as a holiday, is dated at the price that ends it."""
    import numpy as np

    seen = ~np.isnan(series.y)
    prices, x = series.y[seen], series.x[seen]
    if (bad := prices <= 0).any():
        raise ValueError(
            f"Column {series.column!r} is {prices[bad][0]:g} at {series.time or 'index'} {x[bad][0]}, which "
            "can't be a price. Pass --returns if it holds returns, or --missing if that value marks a gap."
        )
    if len(prices) < 3:
        raise ValueError(f"Column {series.column!r} has too few prices: {len(prices)}. Pass at least 3.")
    return 100 * np.diff(np.log(prices)), x[1:]
