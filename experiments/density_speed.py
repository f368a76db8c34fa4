"""Effective draws of density regression per CPU second: warm, with default settings and warm-up included.

    python experiments/density_speed.py DATA_FOLDER [regressions] [returns] [--draws N]

"regressions" takes the density at four points of two_regressions_train.csv, beside a probit stick-breaking
mixture of regressions in NumPyro; the priors differ. "returns" takes the slowest parameter on the first 3,000
returns of ibovespa.csv (Ipeadata, from R's `TSPred`). `--draws` shortens every run, to try the script out.
"""

import argparse
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from measure import header, row, timed
from numpyro import distributions

import jaxrj
from jaxrj import components
from jaxrj.results.diagnostics import effective_sample_size, superchains

X, Y = np.array([0.1, 0.5, 0.5, 0.9]), np.array([0.1, 0.5, 0.06, 0.66])
STICKS = 20


def log_mixture(values, y, x):
    design = jnp.stack([jnp.ones_like(x), x], axis=1)
    scores = design @ values["gates"]
    left = jnp.cumsum(jax.scipy.stats.norm.logcdf(-scores), axis=1)
    log_weights = jnp.pad(jax.scipy.stats.norm.logcdf(scores), ((0, 0), (0, 1))) + jnp.pad(
        left, ((0, 0), (1, 0))
    )
    fits = jax.scipy.stats.norm.logpdf(y[:, None], design @ values["lines"], values["precisions"] ** -0.5)
    return jax.nn.logsumexp(log_weights + fits, axis=1)


def probit_sticks(y, x):
    values = {
        "gates": numpyro.sample("gates", distributions.Normal(0, 1).expand((2, STICKS - 1))),
        "lines": numpyro.sample("lines", distributions.Normal(0, 1).expand((2, STICKS))),
        "precisions": numpyro.sample("precisions", distributions.Gamma(1, 0.1).expand((STICKS,))),
    }
    numpyro.factor("y", log_mixture(values, y, x).sum())


def numpyro_run(y, x, draws):
    """Four chains in one compiled program, so that a second call is warm. Returns densities at the points."""
    kernel, (centre, spread) = (
        numpyro.infer.NUTS(probit_sticks),
        np.array([[y.mean(), x.mean()], [y.std(), x.std()]]),
    )

    def standard(y, x):
        return (y - centre[0]) / spread[0], (x - centre[1]) / spread[1]

    def chain(key):
        def step(state, _):
            state = kernel.sample(state, standard(y, x), {})
            values = state.z | {"precisions": jnp.exp(state.z["precisions"])}
            return state, jnp.exp(log_mixture(values, *standard(Y, X)))

        start = kernel.init(key, draws, None, standard(y, x), {})
        return jax.lax.scan(step, start, length=2 * draws)[1][draws:]

    program = jax.jit(lambda keys: jax.lax.map(chain, keys))
    keys = jax.random.split(jax.random.PRNGKey(0), 4)
    compiled = program.lower(keys).compile()
    return timed(lambda: np.asarray(compiled(keys)))


def jaxrj_run(model, y, x, draws):
    with warnings.catch_warnings(action="ignore", category=jaxrj.ConvergenceWarning):
        jaxrj.sample(model, y, x, warmup=draws or 64, draws=1, seed=1)
    return timed(jaxrj.sample, model, y, x, warmup=draws, draws=draws)


def least_effective(draws):
    return effective_sample_size(draws, superchains(len(draws))).min()


def report(name, run, effective, converged=""):
    row(name, f"{effective:,.0f}", f"{run.cpu:.1f}", f"{effective / run.cpu:.3g}", converged)
    return effective / run.cpu


def main(folder, names, draws):
    header("work", "effective draws", "CPU s", "per CPU s", "converged")
    if "regressions" in names or not names:
        x, y = pd.read_csv(folder / "two_regressions_train.csv")[["x", "y"]].values.T
        run = jaxrj_run(jaxrj.DensityRegression(), y, x, draws)
        effective = least_effective(run.result.density(Y, X, average=False))
        ours = report("two regressions: jaxrj", run, effective, run.result.converged)
        run = numpyro_run(y, x, draws or 150)
        theirs = report("two regressions: NumPyro", run, least_effective(run.result))
        row("ratio", "", "", f"{ours / theirs:.3g} ×", "")
    if "returns" in names or not names:
        returns = 100 * np.diff(np.log(pd.read_csv(folder / "ibovespa.csv")["close"].values))[:3000]
        run = jaxrj_run(jaxrj.DensityRegression(component=components.Volatility()), returns, None, draws)
        ess = run.result.diagnostics.ess
        report(f"3,000 returns: {min(ess, key=ess.get)}", run, min(ess.values()), run.result.converged)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--draws", type=int)
    main(**vars(parser.parse_args()))
