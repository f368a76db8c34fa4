"""Default settings on simulated series whose changes are known.

    python experiments/changepoint_scores.py crossed|structured|further [--seeds 0 1] [--only WORD]

Each kind of series is drawn once with no change and once with some, for each seed. `--share i/m` takes every
m-th series, for running in several processes, and `--report FILE ...` pools their output.
"""

import argparse
import itertools
import json
import time
import warnings

import known_changes
import numpy as np
import pandas as pd

import jaxrj
from jaxrj.studies.scores import matches


def cases(workload, seeds):
    kinds = {
        "crossed": itertools.product(known_changes.NOISES, known_changes.BACKGROUNDS),
        "structured": zip(known_changes.KINDS),
        "further": zip(known_changes.FURTHER),
    }[workload]
    for number, (kind, seed) in enumerate(itertools.product(kinds, seeds)):
        for changes in (0, 2 if workload == "structured" else 1 + (number + seed) % 3):
            yield kind, seed, changes


def score(workload, kind, seed, changes):
    arguments, true, margin = getattr(known_changes, workload)(*kind, seed, changes)
    began = time.process_time()
    fit = jaxrj.sample(jaxrj.Changepoints(), **arguments, progress=False)
    reported = [change.index for change in fit.changes]
    return {
        "kind": kind,
        "seed": seed,
        "n": len(arguments["y"]),
        "family": fit.family_name,
        "true": true.tolist(),
        "reported": [(change.index, round(change.probability, 2), *change.what) for change in fit.changes],
        "f1": 2 * matches(true, reported, margin) / (changes + len(reported)) if changes else None,
        "alone": None if changes else not reported,
        "steps": fit.diagnostics.warmup + fit.diagnostics.draws,
        "seconds": round(time.process_time() - began, 1),
        "caveats": [caveat.code for caveat in fit.caveats],
        "problems": fit.diagnostics.problems,
    }


def report(rows):
    table = pd.DataFrame(rows).astype({"f1": float, "alone": float})
    table["converged"] = table.problems.map(len) == 0
    scores = ["alone", "f1", "converged", "seconds"]
    for level in range(len(rows[0]["kind"])):
        print(table.groupby(table.kind.str[level], sort=False)[scores].mean().round(2).to_string(), "\n")
    print(f"{len(table)} series:", table[scores].mean().round(3).to_dict())
    print("CPU seconds, median and most:", np.quantile(table.seconds, [0.5, 1]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", choices=["crossed", "structured", "further"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--only", nargs="+", help="noises, backgrounds or kinds")
    parser.add_argument("--share", default="0/1")
    parser.add_argument("--report", nargs="+", type=argparse.FileType())
    options = parser.parse_args()
    warnings.simplefilter("ignore", jaxrj.ConvergenceWarning)
    if options.report:
        report([json.loads(line) for file in options.report for line in file if line.startswith("{")])
    else:
        chosen = [
            c for c in cases(options.workload, options.seeds) if not options.only or {*c[0]} & {*options.only}
        ]
        first, step = map(int, options.share.split("/"))
        rows = []
        for case in chosen[first::step]:
            rows.append(score(options.workload, *case))
            print(json.dumps(rows[-1]), flush=True)
        report(rows)
