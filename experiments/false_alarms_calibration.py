"""Whether changes reported with probability p are real that often, with default settings.

    python experiments/false_alarms_calibration.py [REPLICATES]

Each series has 300 points and 0 to 5 changes at random places, with standard normal levels under noise of one
of four kinds. A reported change is real if its interval holds a true one.
"""

import sys

import numpy as np
import pandas as pd
from false_alarms import NOISES

import jaxrj

LENGTH = 300
KINDS = ["white", "AR(1), 0.7", "exponential", "Student's t, 3"]


def reports(seed):
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    true = np.sort(rng.choice(np.arange(1, LENGTH), rng.integers(6), replace=False))
    signal = np.repeat(rng.normal(size=len(true) + 1), np.diff([0, *true, LENGTH]))
    for change in jaxrj.sample(jaxrj.Changepoints(), signal + NOISES[kind](rng, LENGTH)).changes:
        yield kind, change.probability, ((change.low <= true) & (true <= change.high)).any()


def main(replicates=400):
    rows = [row for seed in range(replicates) for row in reports(seed)]
    table = pd.DataFrame(rows, columns=["noise", "probability", "real"])
    for groups in (pd.cut(table.probability, [0.49, 0.7, 0.9, 1.0]), table.noise):
        grouped = table.groupby(groups, observed=True)
        print(grouped[["probability", "real"]].mean().assign(changes=grouped.size()).round(3), "\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
