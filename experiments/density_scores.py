"""Mean held-out log density of `DensityRegression()`, beside a Gaussian process.

    python experiments/density_scores.py DATA_FOLDER [regressions] [mcycle] [sic97] [--draws N] [--seed S]

The folder holds two_regressions_train.csv and _test.csv (simulated after Dunson, Pillai and Park 2007),
mcycle.csv (R's `MASS`) and sic97.csv (R's `gstat`). Without `--draws`, every fit runs until it converges.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from measure import header, row
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

import jaxrj


def regressions(folder):
    return [
        tuple(
            pd.read_csv(folder / f"two_regressions_{part}.csv")[["x", "y"]].values
            for part in ("train", "test")
        )
    ]


def mcycle(folder):
    table = pd.read_csv(folder / "mcycle.csv")[["times", "accel"]].values
    fold = np.arange(len(table)) % 5
    return [(table[fold != i], table[fold == i]) for i in range(5)]


def sic97(folder):
    table = pd.read_csv(folder / "sic97.csv")
    values, train = table[["x", "y", "rainfall"]].values.astype(float), table["train"] == 1
    return [(values[train], values[~train])]


def gaussian_process(train, test):
    """Matérn 3/2 with a length scale for each covariate, plus noise, by maximum marginal likelihood."""
    spread = train[:, :-1].std(axis=0)
    kernel = ConstantKernel() * Matern(np.ones(len(spread)), nu=1.5) + WhiteKernel(0.1)
    fit = GaussianProcessRegressor(kernel, normalize_y=True).fit(train[:, :-1] / spread, train[:, -1])
    return stats.norm.logpdf(test[:, -1], *fit.predict(test[:, :-1] / spread, return_std=True))


def main(folder, names, draws, seed):
    header("data", "jaxrj", "Gaussian process", "difference ± standard error", "converged")
    length = {"warmup": draws // 2, "draws": draws} if draws else {}
    for splits in (regressions, mcycle, sic97):
        if splits.__name__ in names or not names:
            ours, theirs, converged = [], [], True
            for train, test in splits(folder):
                fit = jaxrj.sample(
                    jaxrj.DensityRegression(), train[:, -1], train[:, :-1], seed=seed, **length
                )
                ours.extend(fit.log_density(test[:, -1], test[:, :-1]))
                theirs.extend(gaussian_process(train, test))
                converged &= fit.converged
            gain = np.subtract(ours, theirs)
            scores = (
                f"{np.mean(ours):.4f}",
                f"{np.mean(theirs):.4f}",
                f"{gain.mean():.3f} ± {stats.sem(gain):.3f}",
            )
            row(splits.__name__, *scores, "yes" if converged else "no")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--draws", type=int)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
