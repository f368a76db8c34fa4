"""Changes in labelled round-trip times, with default settings.

    python experiments/round_trips.py DATA_FOLDER [--family Robust] [--seed 0] [--traces 11119 ...]

The folder holds rtt/*.csv with columns rtt and cp: RIPE Atlas measurements, labelled for Wenqin Shao's study
(arXiv:1709.04819, github.com/WenqinSHAO/rtt). Traces are scored by row, since two have a backwards timestamp.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from changepoint_scores import matches

import jaxrj

MARGIN = 2
TARGET = 0.70


def load(path):
    """The times, with NaN for lost probes, and the rows that start a segment."""
    table = pd.read_csv(path)
    return table.rtt.where(table.rtt >= 0).to_numpy(float), np.flatnonzero(table.cp == 1)


def score(path, family, seed):
    y, labelled = load(path)
    fit = jaxrj.sample(jaxrj.Changepoints(family), y, seed=seed, progress=False)
    reported = [change.index for change in fit.changes]
    found = matches(labelled, reported, MARGIN)
    return {
        "trace": path.stem,
        "family": fit.model.family.name,
        "converged": fit.converged,
        "labelled": len(labelled),
        "reported": len(reported),
        "matched": found,
        "f1": round(2 * found / (len(labelled) + len(reported)), 3),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--family", help="a family to name, in place of the default's choice")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--traces", nargs="*", help="only these")
    arguments = parser.parse_args()
    family = getattr(jaxrj.families, arguments.family)() if arguments.family else None
    rows = []
    for path in sorted((arguments.folder / "rtt").glob("*.csv")):
        if not arguments.traces or path.stem in arguments.traces:
            rows.append(score(path, family, arguments.seed))
            print(*(f"{name} {value}" for name, value in rows[-1].items()), sep=", ", flush=True)
    table = pd.DataFrame(rows)
    resampled = np.median(np.random.default_rng(0).choice(table.f1, (10_000, len(table))), axis=1)
    low, high = np.quantile(resampled, [0.05, 0.95])
    print(f"\nMedian F1 {table.f1.median():.3f} (target {TARGET:.2f}), mean {table.f1.mean():.3f}")
    print(f"90% bootstrap interval of the median, over traces: {low:.2f} to {high:.2f}")
    print(f"Medians of alternate traces: {table.f1[::2].median():.3f} and {table.f1[1::2].median():.3f}")
    matched = table.matched.sum()
    print(f"Precision {matched / table.reported.sum():.2f}, recall {matched / table.labelled.sum():.2f}")
    print(f"Converged: {table.converged.sum()} of {len(table)}")


if __name__ == "__main__":
    main()
