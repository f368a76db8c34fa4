"""Correctness, then throughput from 256 to 262,144 chains, on whatever device is present.

    python experiments/throughput.py [--most CHAINS] [--seconds S]

A model's rows end once a run takes longer than S seconds.
"""

import argparse
import warnings

import jax
import numpy as np
from measure import header, row, timed
from workloads import steps

import jaxrj
from jaxrj import components, families, kernels, marginals
from jaxrj.changepoints.sampler.tuning import SCHEDULE


def agree(name, draws, expected):
    """Of a mean, with its error from the spread of the chains."""
    means = draws.mean(axis=1)
    z = (means.mean() - expected) / (means.std(ddof=1) / np.sqrt(len(means)))
    row(name, f"{means.mean():.4f}", f"{expected:.4f}", f"{z:+.1f}")
    assert abs(z) < 4.5, f"{name} is wrong on this device"


def check():
    header("check", "sampled", "exact", "standard errors apart")
    y, model = steps(300, 3)[0], jaxrj.Changepoints(families.Exponential())
    exact = jaxrj.exact(model, y).k_probability
    agree("changepoints: mean k", jaxrj.sample(model, y, draws=500).draws["k"], exact @ np.arange(len(exact)))
    # Two observations at one x share an atom with prior probability 1 / (M + 1).
    component, y, mass = components.Normal(0.0, 0.2, 3.0, 1.0, origin=0.0), np.array([0.3, 0.9]), 2.0
    model = jaxrj.DensityRegression(kernels.OrnsteinUhlenbeck(0.5), marginals.Dirichlet(mass), component)
    statistics = np.array(component.statistics(y, [np.zeros(2)]))
    with jax.enable_x64(True):
        apart = sum(component.log_evidence(each) for each in statistics.T)
        odds = float(np.exp(component.log_evidence(statistics.sum(axis=1)) - apart)) / mass
    agree("density: mean k", jaxrj.sample(model, y, [0.0, 0.0], draws=2000).draws["k"], 2 - odds / (1 + odds))


def measure(name, model, y, x, options):
    for chains in 256 * 4 ** np.arange(6):
        settings = {"chains": int(chains), "warmup": 64, "draws": 128}
        jaxrj.sample(model, y, x, **settings | {"warmup": 1, "draws": 1})
        fit, seconds, _ = timed(jaxrj.sample, model, y, x, **settings)
        sweeps = 192 * chains / seconds
        moves = f"{sweeps * np.sum(SCHEDULE >= 0) * (fit.draws['k'].mean() + 1):.3g}" if x is None else ""
        row(
            name,
            f"{chains:,}",
            f"{seconds:.1f}",
            f"{sweeps:.3g}",
            moves,
            f"{fit.diagnostics.ess['k'] / seconds:.3g}",
        )
        if seconds > options.seconds or 4 * chains > options.most:
            return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most", type=int, default=262_144)
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore", jaxrj.ConvergenceWarning)
    print(f"{jax.device_count()} × {jax.devices()[0].device_kind}, JAX {jax.__version__}")
    check()
    header("model", "chains", "seconds", "steps a second", "moves a second", "effective draws of k a second")
    measure("changepoints", jaxrj.Changepoints(families.Exponential()), steps(10_000, 20)[0], None, options)
    rng = np.random.default_rng(0)
    x = rng.random(500)
    y = np.where(rng.random(500) < np.exp(-2 * x), rng.normal(x, 0.1), rng.normal(x**4, 0.2))
    measure("density", jaxrj.DensityRegression(), y, x, options)
