"""The CPU time and the memory that each of many series of 50 points takes.

    python experiments/short_series.py [--series COUNT] [--seed S]

Series have normal noise, and either no change or one of a standard deviation. With the family left to the
default, those that could as well be wandering get the general model, so that row takes a tenth as many. Each
row is from a process of its own. Memory is the growth of its peak, which includes the batches in hand, and
the median size of a fit. Both are from before any fit's draws are read.
"""

import argparse
import json
import pickle
import sys
import warnings

import numpy as np
from measure import header, in_new_process, peak_gigabytes, row, timed
from workloads import steps

import jaxrj


def run(named, k, count, seed):
    warnings.simplefilter("ignore", jaxrj.ConvergenceWarning)
    model = jaxrj.Changepoints(jaxrj.families.Gaussian() if named else None)
    ys = [steps(50, k, "gaussian", seed + i)[0] for i in range(count)]
    jaxrj.sample_many(model, ys[:256], warmup=24, draws=1, progress=False)
    before, (fits, _, cpu) = peak_gigabytes(), timed(jaxrj.sample_many, model, ys, progress=False)
    general, converged = (
        sum(fit.family_name == "Structural" for fit in fits),
        sum(fit.converged for fit in fits),
    )
    peak, size = (
        1e6 * (peak_gigabytes() - before) / count,
        np.median([len(pickle.dumps(fit)) for fit in fits]),
    )
    return count, general, converged, round(1e3 * cpu / count), round(peak), round(size / 1e3)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(run(*json.loads(sys.argv[2]))))
        sys.exit()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    header(
        "family",
        "changes",
        "series",
        "given the general model",
        "converged",
        "CPU ms each",
        "peak kB each",
        "kB a fit",
    )
    for named, k, share in (True, 0, 1), (True, 1, 1), (False, 0, 1), (False, 1, 10):
        found = in_new_process(
            __file__, "--one", json.dumps([named, k, options.series // share, options.seed])
        )
        row("named" if named else "default", k, *found)
