"""Changepoints beside Rbeast, warm, with default settings and warm-up included.

    python experiments/beside_rbeast.py [answers] [draws] [many] [default] [cycles] [--seed S] [--no-mark]

Rbeast keeps no trace of k, and an estimate of its effective sample size from dumped curves swings tenfold
between runs. So its time is measured here, and a default run is credited with 260 effective draws of k at
n = 1,000 and 78 at n = 10,000. Its priors differ from jaxrj's, and its noise is always Gaussian.

`--no-mark` runs jaxrj as it would on a JAX that doesn't compile a whole loop to one kernel.
"""

import argparse

import numpy as np
import Rbeast
from known_changes import structured
from measure import header, row, timed
from workloads import steps

import jaxrj
from jaxrj import families
from jaxrj.jump import compiled

MODELS = {"exponential": families.Exponential(), "gaussian": families.Gaussian()}
MODELS = {noise: jaxrj.Changepoints(family) for noise, family in MODELS.items()}


def beast(y, k):
    quiet = {"quiet": True, "print_param": False, "print_progress": False}
    return Rbeast.beast(y, season="none", torder_minmax=[0, 0], tcp_minmax=[0, 3 * k + 6], **quiet)


def answer(model, y):
    fit = jaxrj.sample(model, y)
    assert fit.converged or model.family is None, fit.verdict()
    assert fit.changes
    return fit


def series(n, k, noise, seed, count):
    """`count` series, after compiling on another."""
    answer(MODELS[noise], steps(n, k, noise, seed + count)[0])
    return [steps(n, k, noise, seed + i)[0] for i in range(count)]


def draws(seed):
    header("n", "noise", "jaxrj: draws of k per CPU s", "quartiles", "wall s", "Rbeast", "ratio")
    for n, k, credit in (1000, 8, 260), (10_000, 20, 78):
        for noise, model in MODELS.items():
            ys = series(n, k, noise, seed, 21)
            runs = [timed(jaxrj.sample, model, y) for y in ys]
            assert all(run.result.converged for run in runs)
            low, ours, high = np.quantile(
                [r.result.diagnostics.ess["k"] / r.cpu for r in runs], [0.25, 0.5, 0.75]
            )
            theirs = credit / np.median([timed(beast, y, k).cpu for y in ys[:5]])
            wall = np.median([run.wall for run in runs])
            cells = f"{ours:,.0f}", f"{low:,.0f} to {high:,.0f}", f"{wall:.3f}", f"{theirs:,.0f}"
            row(f"{n:,}", noise, *cells, f"{ours / theirs:.0f} ×")


def answers(seed):
    """With the family left to the default."""
    header("n", "noise", "jaxrj s", "given the general model", "Rbeast s", "ratio")
    for n, k, repeats in (1000, 8, 5), (10_000, 20, 3), (100_000, 50, 1):
        theirs = np.median(
            [timed(beast, steps(n, k, "gaussian", seed + i)[0], k).wall for i in range(repeats)]
        )
        for noise in MODELS:
            runs = [timed(jaxrj.sample, jaxrj.Changepoints(), y) for y in series(n, k, noise, seed, 11)]
            ours = np.median([run.wall if run.result.converged else np.inf for run in runs])
            general = sum(run.result.family_name == "Structural" for run in runs)
            row(f"{n:,}", noise, f"{ours:.3f}", f"{general} of 11", f"{theirs:.2f}", f"{theirs / ours:.1f} ×")


def many(seed):
    header("1,000 series of 1,000", "jaxrj ms a series", "converged", "Rbeast ms", "ratio")
    for noise, model in MODELS.items():
        ys = series(1000, 8, noise, seed, 1000)
        jaxrj.sample_many(model, ys[:200], seed=1)
        run = timed(jaxrj.sample_many, model, ys)
        theirs = 1000 * np.mean([timed(beast, y, 8).wall for y in ys[:20]])
        converged = sum(fit.converged for fit in run.result)
        row(noise, f"{run.wall:.1f}", converged, f"{theirs:.0f}", f"{theirs / run.wall:.1f} ×")


def default(seed):
    header("n", "noise", "family named, s", "family chosen, s", "ratio")
    for n, k in (1000, 8), (10_000, 20), (100_000, 50):
        for noise, model in MODELS.items():
            ys = series(n, k, noise, seed, 5)
            named, chosen = (
                np.median([timed(answer, each, y).wall for y in ys]) for each in (model, jaxrj.Changepoints())
            )
            row(f"{n:,}", noise, f"{named:.3f}", f"{chosen:.3f}", f"{chosen / named:.1f} ×")


def cycles(seed):
    """Rbeast is told the period, and jaxrj finds it."""
    header("kind", "n", "jaxrj s", "converged", "Rbeast s")
    quiet = {"quiet": True, "print_param": False, "print_progress": False}
    for kind, period in ("monthly", 12), ("weekly counts", 7), ("hourly", 24):
        ys = [structured(kind, seed + i, 2)[0]["y"] for i in range(3)]
        jaxrj.sample(jaxrj.Changepoints(), ys[0], warmup=1, draws=1)
        runs = [timed(jaxrj.sample, jaxrj.Changepoints(), y) for y in ys]
        theirs = np.median([timed(Rbeast.beast, y.to_numpy(float), period=period, **quiet).wall for y in ys])
        ours, converged = np.median([run.wall for run in runs]), sum(run.result.converged for run in runs)
        row(kind, len(ys[0]), f"{ours:.1f}", f"{converged} of 3", f"{theirs:.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (answers, draws, many, default, cycles)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--no-mark", action="store_true")
    options = parser.parse_args()
    compiled._TESTED &= not options.no_mark
    for name in options.parts:
        parts[name](options.seed)
