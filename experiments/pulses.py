"""Effective draws of k per CPU second on the pulses posterior: jaxrj at its defaults, beside Eryn.

    python experiments/pulses.py ERYN_PYTHON

ERYN_PYTHON is an interpreter with `eryn==1.2.6` and `numpy<2.4`. Times include warm-up, and Eryn is credited
with the better of its runs with and without tempering.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pulses_posterior as posterior

import jaxrj
from jaxrj import priors


def loglikelihood(items, active, shared, y, x):
    shapes = jnp.exp(-0.5 * ((x[:, None] - items["centre"]) / items["width"]) ** 2)
    signal = jnp.sum(jnp.where(active, items["height"], 0.0) * shapes, axis=1)
    return -0.5 * jnp.sum((y - signal) ** 2) / shared["noise"] ** 2 - len(y) * jnp.log(shared["noise"])


MODEL = jaxrj.Model(
    loglikelihood,
    item={name: priors.Uniform(*ends) for name, ends in posterior.BOUNDS.items()},
    shared={"noise": priors.Uniform(*posterior.NOISE_BOUNDS)},
    count=priors.Poisson(posterior.COUNT_MEAN),
    k_max=posterior.K_MAX,
)


def ours(seed):
    began = time.process_time()
    fit = jaxrj.sample(MODEL, *posterior.data(), seed=seed)
    seconds = time.process_time() - began
    assert fit.converged, fit.verdict()
    return {"seconds": seconds, "ess": fit.diagnostics.ess["k"], "k_probability": fit.k_probability}


def eryn(python, steps, temperatures):
    script = Path(__file__).with_name("pulses_eryn.py")
    command = [python, script, f"--steps={steps}", f"--temperatures={temperatures}"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def report(name, run):
    rate, shares = run["ess"] / run["seconds"], np.round(run["k_probability"][4:8], 3)
    print(f"{name:22} {run['seconds']:7.1f} s  ESS {run['ess']:6.0f}  {rate:8.1f}/s  P(k = 4 … 7) {shares}")
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eryn_python")
    parser.add_argument("--steps", type=int, default=20_000, help="Eryn's; it takes a quarter when tempered")
    parser.add_argument("--seeds", type=int, default=5, help="warm runs of jaxrj")
    arguments = parser.parse_args()
    cold = report("jaxrj, compiling", ours(0))
    warm = np.median([report(f"jaxrj, seed {seed}", ours(seed)) for seed in range(1, arguments.seeds + 1)])
    peer = max(
        report("Eryn", eryn(arguments.eryn_python, arguments.steps, 1)),
        report("Eryn, 8 temperatures", eryn(arguments.eryn_python, arguments.steps // 4, 8)),
    )
    print(f"jaxrj over Eryn: {warm / peer:.1f} × warm, {cold / peer:.1f} × with compilation")


if __name__ == "__main__":
    main()
