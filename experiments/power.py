"""How often default settings report exactly one change, for a step in the middle of autocorrelated noise.

    python experiments/power.py [REPLICATES] [steady]

Series have 200 points, and the noise is AR(1) with coefficient 0.5 and standard deviation 1. With
`steady`, the model is told that there is no slope or wander.
"""

import sys

import numpy as np
from scipy import signal

import jaxrj


def main(replicates=40, steady=False):
    family = jaxrj.families.Structural(trend=False, wander=False) if steady else None
    for size in (1,) if steady else (1, 1.5, 2):
        noise = np.random.default_rng(0).normal(0, 0.75**0.5, (replicates, 250))
        ys = signal.lfilter([1], [1, -0.5], noise)[:, 50:] + size * (np.arange(200) >= 100)
        fits = jaxrj.sample_many(jaxrj.Changepoints(family), list(ys))
        print(f"step of {size}: {sum(len(fit.changes) == 1 for fit in fits)} of {replicates}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), steady="steady" in sys.argv)
