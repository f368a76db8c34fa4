"""How the smoother's time and memory grow with the number of observations.

    python experiments/density_growth.py [--series N ...] [--regression N ...]

Each size runs in its own process: 16 chains take 32 sweeps of warm-up and 32 draws, once to compile and once
timed. A series gains atoms in proportion to its length; the two regressions keep their range of x.
"""

import argparse
import json
import warnings

import numpy as np
from measure import header, in_new_process, peak_gigabytes, row, timed

import jaxrj
from jaxrj import components


def series(rng, n):
    """Returns whose variance is redrawn every 50 days on average."""
    variances = rng.wald(1.0, 1.0, n)[np.cumsum(rng.random(n) < 0.02)]
    return jaxrj.DensityRegression(component=components.Volatility()), rng.normal(0, variances**0.5), None


def regression(rng, n):
    x = rng.random(n)
    y = np.where(rng.random(n) < np.exp(-2 * x), rng.normal(x, 0.1), rng.normal(x**4, 0.2))
    return jaxrj.DensityRegression(), y, x


def measure(work, n):
    arguments = {"series": series, "regression": regression}[work](np.random.default_rng(0), int(n))
    warnings.simplefilter("ignore", jaxrj.ConvergenceWarning)
    run = [timed(jaxrj.sample, *arguments, chains=16, warmup=32, draws=32) for _ in range(2)][1]
    atoms = np.isfinite(run.result.draws["log_jumps"]).sum(axis=2).mean()
    print(json.dumps([atoms, run.cpu, peak_gigabytes()]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, nargs="*", default=[1000, 10_000, 100_000])
    parser.add_argument("--regression", type=int, nargs="*", default=[500, 5000, 50_000])
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        measure(*options.one)
    else:
        header("work", "n", "atoms", "CPU s", "peak GB")
        for work in ("series", "regression"):
            for n in vars(options)[work]:
                atoms, cpu, memory = in_new_process(__file__, "--one", work, n)
                row(work, f"{n:,}", f"{atoms:,.0f}", f"{cpu:.2f}", f"{memory:.2f}")
