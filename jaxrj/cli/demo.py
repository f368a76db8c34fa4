"""`jaxrj demo`."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

from jaxrj.cli import options
from jaxrj.cli.changepoints import Family, changepoints
from jaxrj.cli.density import density
from jaxrj.cli.interrupts import INTERRUPTED
from jaxrj.cli.options import option
from jaxrj.cli.process import say

_DATA = Path(__file__).parents[1] / "data"


def demo(
    out: Annotated[
        Path | None, option("--out", "FOLDER", "Where the figures and fits go. The default is jaxrj-demo.")
    ] = None,
    seed: options.Seed = 0,
    chains: options.Chains = None,
) -> int:
    """Run both models on bundled timings, with figures.

    \b
    Example:
      jaxrj demo --out figures
    """
    import numpy as np

    from jaxrj.files import read_series

    if out is None:
        out = Path("jaxrj-demo" if os.access(".", os.W_OK) else tempfile.mkdtemp(prefix="jaxrj-demo-"))
    out = out.expanduser()
    out.mkdir(parents=True, exist_ok=True)
    steps, searches = str(_DATA / "steps.csv"), str(_DATA / "searches.csv")

    known = np.flatnonzero(np.diff(read_series(steps, "kilobytes", "run").y)) + 1
    size = float(f"{0.03 * np.median(read_series(steps, 'microseconds', 'run').y):.1g}")
    say(
        "1. Changepoints. These are real timings of one hash, run again and again. The size of its input "
        f"changed\nat runs {', '.join(map(str, known))}. Small changes are the computer's own drift.\n"
        "$ jaxrj changepoints steps.csv --column microseconds --time run --family robust "
        f"--min-size {size:g}\n"
    )
    plot, save = str(out / "changepoints.png"), str(out / "changepoints.nc")
    first = changepoints(
        steps,
        ["microseconds"],
        "run",
        family=Family("robust"),
        min_size=size,
        plot=plot,
        save=save,
        seed=seed,
        chains=chains,
    )

    if first == INTERRUPTED:
        return first
    say(
        "\n2. Density regression. These are real timings of searching lists of random length.\n"
        "$ jaxrj density searches.csv --y microseconds --x length\n"
    )
    plot, save = str(out / "density.png"), str(out / "density.nc")
    second = density(searches, "microseconds", ["length"], plot=plot, save=save, seed=seed, chains=chains)
    return max(first, second)
