"""The filter's speed, its precision, and its growth with the length of the series.

    python experiments/volatility_speed.py DATA_FOLDER [--seeds 10] [--particles N ...] [--lengths N ...]

The data are those of volatility_scores.py. Precision is set beside a bootstrap filter, which draws each
atom's variance from the prior. Run it on an idle machine.
"""

import argparse
import json
import sys

import numpy as np
from measure import header, in_new_process, peak_gigabytes, row, timed
from volatility_scores import MODEL, load

import jaxrj
from jaxrj import components, kernels, marginals

DECAY, MASS, MEAN, SHAPE = 0.05, 0.3, 5.66, 5.08
FIXED = jaxrj.DensityRegression(
    kernels.OrnsteinUhlenbeck(DECAY), marginals.Dirichlet(MASS), components.Volatility(MEAN, SHAPE)
)


def bootstrap(y, particles, seed, slots=8):
    rng, weights, found = np.random.default_rng(seed), np.full(particles, 1 / particles), []
    jumps, variances = np.zeros((particles, slots)), rng.wald(MEAN, SHAPE, (particles, slots))
    for span, value in zip([30 / MASS, *[DECAY] * (len(y) - 1)], y, strict=True):
        jumps *= np.exp(-span)
        arrivals = rng.poisson(MASS * span, particles)
        for turn in range(arrivals.max()):
            due = np.flatnonzero(arrivals > turn)
            slot = due, jumps[due].argmin(axis=1)
            jumps[slot] = rng.exponential(size=len(due)) * np.exp(-span * rng.random(len(due)))
            variances[slot] = rng.wald(MEAN, SHAPE, len(due))
        densities = np.exp(-value * value / (2 * variances)) / np.sqrt(2 * np.pi * variances)
        weights *= (jumps * densities).sum(axis=1) / jumps.sum(axis=1)
        found.append(np.log(weights.sum()))
        weights /= weights.sum()
        if weights @ weights > 2 / particles:
            kept = np.searchsorted(np.cumsum(weights)[:-1], (np.arange(particles) + rng.random()) / particles)
            jumps, variances, weights = jumps[kept], variances[kept], np.full(particles, 1 / particles)
    return np.array(found)


def variance(runs):
    """Of the log evidence. Stretches of 300 observations are nearly independent, so theirs add up."""
    return np.add.reduceat(runs, np.arange(0, len(runs[0]), 300), axis=1).var(axis=0, ddof=1).sum()


def grow(length):
    y = jaxrj.simulate(FIXED, length).y
    jaxrj.particle_filter(FIXED, y[:100])
    run = timed(jaxrj.particle_filter, FIXED, y)
    update = min(timed(run.result.update, y[:1]).wall for _ in range(10))
    print(json.dumps([run.wall, peak_gigabytes(), update]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--particles", type=int, nargs="*", default=[1024, 4096])
    parser.add_argument("--lengths", type=int, nargs="*", default=[1000, 10_000, 100_000])
    parser.add_argument("--returns", type=int, help="only this many, from the start")
    arguments = parser.parse_args()
    y, seeds = load(arguments.folder)[: arguments.returns], range(arguments.seeds)

    header(
        "Filter", "Particles", "CPU ns per particle and observation", "wall ns", "Variance of log evidence"
    )
    for count in arguments.particles:
        for name, model in (("fixed parameters", FIXED), ("learning", MODEL)):
            jaxrj.particle_filter(model, y, particles=count)
            runs = [timed(jaxrj.particle_filter, model, y, particles=count, seed=seed) for seed in seeds]
            cpu, wall = np.median([(run.cpu, run.wall) for run in runs], axis=0) * 1e9 / (count * len(y))
            row(
                name,
                count,
                f"{cpu:.0f}",
                f"{wall:.0f}",
                f"{variance([r.result.log_predictive for r in runs]):.2f}",
            )
        row(
            "bootstrap, fixed",
            count,
            "",
            "",
            f"{variance([bootstrap(y, count, seed) for seed in seeds]):.2f}",
        )

    header("Observations", "Seconds", "Peak GB", "ms for one update")
    for length in arguments.lengths:
        seconds, gigabytes, update = in_new_process(__file__, "--grow", length)
        row(f"{length:,}", f"{seconds:.2f}", f"{gigabytes:.2f}", f"{1e3 * update:.1f}")


if __name__ == "__main__":
    grow(int(sys.argv[2])) if sys.argv[1:2] == ["--grow"] else main()
