"""One-step log scores beside GARCH, fitted on the first 3,000 returns and scored on the rest.

    python experiments/volatility_scores.py DATA_FOLDER [--seeds 3] [--no-smoother]
    python experiments/volatility_scores.py sp500

The folder holds ibovespa.csv, with a column `close`: Ipeadata's daily closes, from R's TSPred. In its place,
sp500 or nasdaq names the prices that come with arch.
"""

import argparse
import importlib
from pathlib import Path

import numpy as np
import pandas as pd
from measure import header, row
from scipy import stats

import jaxrj
from jaxrj import components, kernels, marginals

FITTED = 3000
MODEL = jaxrj.DensityRegression(kernels.OrnsteinUhlenbeck(), marginals.Dirichlet(), components.Volatility())


def load(folder):
    """Log returns in percent."""
    if str(folder) in ("sp500", "nasdaq"):
        prices = importlib.import_module(f"arch.data.{folder}").load()["Adj Close"]
    else:
        prices = pd.read_csv(Path(folder, "ibovespa.csv")).close
    return 100 * np.diff(np.log(prices.to_numpy()))


def garch(y, noise):
    """GARCH(1, 1) of mean zero, like the model that it is set beside."""
    from arch import arch_model

    model = arch_model(y, mean="Zero", dist=noise)
    fitted = model.fit(last_obs=FITTED, disp="off").params
    sd = np.sqrt(model.fix(fitted).forecast(start=FITTED - 1, reindex=False).variance.to_numpy()[:-1, 0])
    if noise == "normal":
        return stats.norm.logpdf(y[FITTED:], scale=sd)
    return stats.t.logpdf(y[FITTED:], fitted["nu"], scale=sd * np.sqrt(1 - 2 / fitted["nu"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-smoother", action="store_true")
    arguments = parser.parse_args()
    y = load(arguments.folder)
    reference = garch(y, "t")

    def report(name, runs):
        scores, gains = np.mean(runs, axis=1), np.mean(runs, axis=0) - reference
        error = stats.sem([block.mean() for block in np.array_split(gains, 30)])
        spread = f"{scores.min():.4f} to {scores.max():.4f}" if len(runs) > 1 else ""
        row(name, f"{scores.mean():.4f}", spread, f"{gains.mean():+.4f} ± {error:.4f}")

    def filtered(model):
        return [
            jaxrj.particle_filter(model, y, seed=seed).log_predictive[FITTED:]
            for seed in range(arguments.seeds)
        ]

    header("Model", "Mean log score", "Over seeds", "Gain on GARCH-t, with its standard error over time")
    report("GARCH", [garch(y, "normal")])
    report("GARCH-t", [reference])
    report("filter, learning as it goes", filtered(MODEL))
    if not arguments.no_smoother:
        fit = jaxrj.sample(MODEL, y[:FITTED])
        report("filter, fixed at the smoother's estimates", filtered(fit.fixed_model()))
        print(f"\n{fit}")


if __name__ == "__main__":
    main()
