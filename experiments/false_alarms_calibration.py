"""Whether a probability of a change is right, high or low, with default settings.

    python experiments/false_alarms_calibration.py [REPLICATES]

Each series has 300 points and 0 to 5 changes at random places, with normal levels of standard deviation 2,
under noise of one of four kinds. It is cut into windows of 20 points, and each window's probability of a
change is set beside whether it holds one.
"""

import sys

import numpy as np
import pandas as pd
from scipy import signal

import jaxrj

LENGTH, WINDOW = 300, 20
NOISES = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: signal.lfilter([1], [1, -0.7], rng.normal(size=n + 100))[100:],
    lambda rng, n: rng.exponential(size=n),
    lambda rng, n: rng.standard_t(3, n),
]


def main(replicates=200):
    truths, ys = [], []
    for seed in range(replicates):
        rng = np.random.default_rng(seed)
        truths.append(np.sort(rng.choice(np.arange(1, LENGTH), rng.integers(6), replace=False)))
        levels = np.repeat(rng.normal(0, 2, len(truths[-1]) + 1), np.diff([0, *truths[-1], LENGTH]))
        ys.append(levels + NOISES[seed % len(NOISES)](rng, LENGTH))
    rows = [
        (fit.probability_between(first, first + WINDOW - 1), first // WINDOW in true // WINDOW)
        for fit, true in zip(jaxrj.sample_many(jaxrj.Changepoints(), ys), truths, strict=True)
        for first in range(0, LENGTH, WINDOW)
    ]
    table = pd.DataFrame(rows, columns=["probability", "real"])
    grouped = table.groupby(pd.cut(table.probability, [-1, 0.02, 0.1, 0.5, 0.9, 1]), observed=True)
    print(grouped.mean().assign(windows=grouped.size()).round(3))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
