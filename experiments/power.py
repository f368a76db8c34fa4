"""How often default settings report exactly one change, for a step in the middle of autocorrelated noise.

    python experiments/power.py [REPLICATES]

Series have 200 points, and the noise is AR(1) with coefficient 0.5 and standard deviation 1.
"""

import sys

import numpy as np
from scipy import signal

import jaxrj


def main(replicates=40):
    for size in (1, 1.5, 2):
        noise = np.random.default_rng(0).normal(0, 0.75**0.5, (replicates, 250))
        ys = signal.lfilter([1], [1, -0.5], noise)[:, 50:] + size * (np.arange(200) >= 100)
        fits = jaxrj.sample_many(jaxrj.Changepoints(), list(ys))
        print(f"step of {size}: {sum(len(fit.changes) == 1 for fit in fits)} of {replicates}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
