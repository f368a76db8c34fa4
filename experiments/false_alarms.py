"""How often default settings report a change in a series that has none.

python experiments/false_alarms.py [REPLICATES] [LENGTH ...]
"""

import sys

import numpy as np
import pandas as pd
from scipy import signal

import jaxrj

NOISES = {
    "white": lambda rng, n: rng.normal(size=n),
    "AR(1), 0.7": lambda rng, n: signal.lfilter([1], [1, -0.7], rng.normal(size=n + 100))[100:],
    "overdispersed counts": lambda rng, n: rng.negative_binomial(2, 0.2, n),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "Student's t, 3": lambda rng, n: rng.standard_t(3, n),
    "log-normal": lambda rng, n: rng.lognormal(size=n),
    "rounded": lambda rng, n: np.round(rng.normal(0.3, 0.6, n)),
    "booleans": lambda rng, n: rng.random(n) < 0.3,
}


def alarms(noise, n, replicates):
    series = (noise(np.random.default_rng([seed, n]), n) for seed in range(replicates))
    return sum(bool(jaxrj.sample(jaxrj.Changepoints(), y).changes) for y in series)


def main(replicates=200, *lengths):
    table = {}
    for name, noise in NOISES.items():
        table[name] = {n: alarms(noise, n, replicates) for n in lengths or (100, 1000)}
        print(name, table[name], file=sys.stderr)
    print(f"Series with a reported change, of {replicates}, by length:\n{pd.DataFrame(table).T}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
