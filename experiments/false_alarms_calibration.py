"""Whether a probability of a change is right, high or low, with default settings.

    python experiments/false_alarms_calibration.py prior|mixed [REPLICATES] [SEED]

Each series has 200 points. It is cut into windows of 20, and each window's probability of a change is set
beside whether it holds one. Nothing is told to the fit, so its choices of family, link and scales are tested
too.

- prior: series are drawn from the general model's prior, given at most 8 changes.
- mixed: there are 0 to 4 changes at random places, between normal levels of standard deviation 2, under each
  of several noises and backgrounds.
"""

import sys

import numpy as np
import pandas as pd
from scipy import signal

import jaxrj

LENGTH, WINDOW = 200, 20
NOISES = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: signal.lfilter([1], [1, -0.7], rng.normal(size=n + 100))[100:],
    lambda rng, n: rng.exponential(size=n),
    lambda rng, n: rng.standard_t(3, n),
    lambda rng, n: rng.normal(size=n) + np.cumsum(rng.normal(0, 0.1, n)),
    lambda rng, n: rng.normal(size=n) + np.linspace(0, rng.normal(0, 3), n),
]


def prior(seed):
    truth = jaxrj.simulate(jaxrj.Changepoints(jaxrj.families.Structural(), k_max=8), LENGTH, seed=seed)
    locations = truth.parameters["locations"]
    return truth.y, locations[locations >= 0]


def mixed(seed):
    rng = np.random.default_rng(seed)
    true = np.sort(rng.choice(np.arange(1, LENGTH), rng.integers(5), replace=False))
    levels = np.repeat(rng.normal(0, 2, len(true) + 1), np.diff([0, *true, LENGTH]))
    return levels + NOISES[seed % len(NOISES)](rng, LENGTH), true


def main(workload, replicates=120, seed=0):
    ys, truths = zip(*map(workload, range(seed, seed + replicates)), strict=True)
    fits = jaxrj.sample_many(jaxrj.Changepoints(), list(ys), warmup=40, draws=100)
    rows = [
        (fit.probability_between(first, first + WINDOW - 1), first // WINDOW in true // WINDOW)
        for fit, true in zip(fits, truths, strict=True)
        for first in range(0, LENGTH, WINDOW)
    ]
    table = pd.DataFrame(rows, columns=["probability", "real"])
    grouped = table.groupby(pd.cut(table.probability, [-1, 0.02, 0.1, 0.3, 0.5, 0.9, 1]), observed=True)
    found = grouped.mean().assign(windows=grouped.size())
    print(found.assign(error=np.sqrt(found.probability * (1 - found.probability) / found.windows)).round(3))


if __name__ == "__main__":
    main({"prior": prior, "mixed": mixed}[sys.argv[1]], *map(int, sys.argv[2:]))
