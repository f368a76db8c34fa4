"""The number of changes in the rate of coal-mining disasters, beside Green's (2003) table.

    python experiments/coal.py DATA_FOLDER

The folder holds coal.csv, the 191 dates of R's `boot::coal` in decimal years.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import jaxrj
from jaxrj import families, priors

DAYS = 40_907
GREEN = np.array([0.058, 0.251, 0.294, 0.236, 0.117, 0.044])  # P(k given 1 ≤ k ≤ 6)


def main(folder):
    days = (pd.read_csv(folder / "coal.csv")["date"].to_numpy() - 1851) * 365.25
    model = jaxrj.Changepoints(families.Poisson(rate=priors.Gamma(1, 200)), count=priors.Poisson(3))
    fit = jaxrj.sample(model, np.bincount(days.astype(int), minlength=DAYS))
    ours = fit.k_probability[1:7] / fit.k_probability[1:7].sum()
    print(fit, "\n")
    print(pd.DataFrame({"Green": GREEN, "jaxrj": ours}, index=range(1, 7)).T.round(3))
    print(f"Largest difference: {np.abs(ours - GREEN).max():.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
