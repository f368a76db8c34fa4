"""Simulation-based calibration of every family, and of every kernel with every marginal that it allows.

    python experiments/calibration.py OUT [NAME ...] [--replicates 1000] [--converge] [--list]

A NAME may hold wildcards, as in "density-*". OUT gets each case's figure and checkpoint, so that running
again resumes. The last case has a sampler broken on purpose, which must be flagged.

A rank needs only 63 draws, so each fit is a short run of a set length. With `--converge` it has `sample`'s
defaults instead, at several times the cost; give that another OUT.
"""

import argparse
import dataclasses
import fnmatch
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxrj
from jaxrj import components, families, kernels, marginals, priors
from jaxrj.priors.settings import settings

N = 40
LINE = np.linspace(0, 3, 12)
PLANE = np.random.default_rng(0).uniform(0, 1.5, (12, 2))
SPACE = np.random.default_rng(0).uniform(0, 1.5, (12, 3))
SHORT = {"chains": 64, "warmup": 64, "draws": 1}
LONG = {"chains": 16, "warmup": 192, "draws": 192}
FEW = {"chains": 4, "warmup": 96, "draws": 160}


def changepoints(family, data=None, run=SHORT, **options):
    options = {"count": priors.Poisson(priors.Gamma(3, 1))} | options
    return jaxrj.Changepoints(family, **options), N, data, run


def pulses(items, active, x):
    shapes = jnp.exp(-0.5 * ((x[:, None] - items["centre"]) / 0.05) ** 2)
    return jnp.sum(jnp.where(active, items["height"] * shapes, 0.0), axis=1)


def pulse_likelihood(items, active, shared, y, x):
    return jax.scipy.stats.norm.logpdf(y, pulses(items, active, x), shared["noise"]).sum()


def pulse_data(key, items, active, shared, x):
    return pulses(items, active, x) + shared["noise"] * jax.random.normal(key, x.shape)


@settings
class DoubledBirths(jaxrj.Changepoints):
    """Every birth's ratio is twice what it should be, as if a proposal's probability were forgotten."""

    def log_weight_at(self, n, k):
        return super().log_weight_at(n, k) + k * np.log(2)


def cases():
    """Each name's model, x, further data and length of run."""
    weights = 1 + np.arange(N) % 5
    found = {
        "exponential": changepoints(families.Exponential()),
        "exponential-own-noise": changepoints(families.Exponential(shared_noise=False)),
        "exponential-uniform": changepoints(
            families.Exponential(), count=priors.Poisson(3), k_max=8, spacing="uniform", min_length=3
        ),
        "exponential-green": changepoints(families.Exponential(), run=LONG, moves="green"),
        "exponential-default-count": changepoints(
            families.Exponential(), run=SHORT | {"warmup": 256}, count=None
        ),
        "gaussian": changepoints(families.Gaussian()),
        "gaussian-variance": changepoints(families.Gaussian("variance")),
        "gaussian-both": changepoints(families.Gaussian("both")),
        "gaussian-autocorrelated": changepoints(families.Gaussian(autocorrelated=True)),
        "linear": changepoints(families.Linear()),
        "robust": changepoints(families.Robust()),
        "poisson": changepoints(families.Poisson(), {"exposure": weights / 3}),
        "poisson-overdispersed": changepoints(families.Poisson(overdispersed=True)),
        "binomial": changepoints(families.Binomial(), {"trials": 3 * weights}),
        "gamma": changepoints(families.Gamma()),
        "structural": changepoints(families.Structural(), run={"chains": 16, "warmup": 64, "draws": 64}),
    }
    # Under wide priors a box's radius mixes too slowly for runs this short, and so does its mass in space.
    radius, narrow = priors.Gamma(100, 100), priors.Gamma(16, 32)
    places = {
        "ou": (kernels.OrnsteinUhlenbeck(), LINE),
        "laplace": (kernels.Laplace(), LINE),
        "gaussian": (kernels.Gaussian(), LINE),
        "gaussian2d": (kernels.Gaussian(), PLANE),
        "box": (kernels.Box(radius), LINE),
        "box2d": (kernels.Box(radius), PLANE),
        "box3d": (kernels.Box(radius), SPACE),
        "custom": (kernels.Custom(lambda r: np.exp(-(r**1.5))), LINE),
    }
    laws = {
        "dirichlet": marginals.Dirichlet(),
        "ngg": marginals.NGG(discount=priors.Beta(4, 24)),
        "custom": marginals.Custom(lambda j: (np.exp(-j) + np.exp(-3 * j)) / (2 * j), priors.Gamma(4, 4)),
    }
    for first, (kernel, x) in places.items():
        for second, marginal in laws.items():
            law = dataclasses.replace(marginal, mass=narrow) if first in ("box2d", "box3d") else marginal
            model = jaxrj.DensityRegression(kernel, law, components.Normal())
            found[f"density-{first}-{second}"] = model, x, None, FEW
    model, x, _, _ = found["density-ou-dirichlet"]
    for name, component in (("linear", components.Linear()), ("volatility", components.Volatility())):
        found[f"density-{name}"] = dataclasses.replace(model, component=component), x, None, FEW
    item = {"centre": priors.Uniform(0, 1), "height": priors.Normal(0, 3)}
    own = jaxrj.Model(pulse_likelihood, item, {"noise": priors.Gamma(8, 8)}, priors.Poisson(2), 6, pulse_data)
    found["pulses"] = own, np.linspace(0, 1, 30), None, LONG
    found["broken"] = DoubledBirths(**vars(found["exponential"][0])), N, None, SHORT
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", default=["*"])
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--converge", action="store_true")
    parser.add_argument("--list", action="store_true", help="print the names and stop")
    arguments, every = parser.parse_args(), cases()
    for pattern in arguments.names:
        if not fnmatch.filter(every, pattern):
            parser.error(f"no case matches {pattern!r}; they are {', '.join(every)}")
    chosen = dict.fromkeys(name for pattern in arguments.names for name in fnmatch.filter(every, pattern))
    if arguments.list:
        print(*chosen, sep="\n")
        return
    arguments.out.mkdir(parents=True, exist_ok=True)
    print("| Case | Replicates | Quantities | Worst | p | Verdict |\n|---|---|---|---|---|---|")
    for name in chosen:
        model, x, data, run = every[name]
        options = {"data": data, "checkpoint": arguments.out / f"{name}.json"} | (
            {} if arguments.converge else run
        )
        report = jaxrj.calibrate(model, x, arguments.replicates, **options)
        report.plot().savefig(arguments.out / f"{name}.png")
        plt.close()
        cells = [f"`{name}`", f"{arguments.replicates:,}", str(len(report.ranks))]
        cells += [min(report.p_values, key=report.p_values.get), f"{report.p_value:.2g}"]
        print(f"| {' | '.join(cells)} | {'passed' if report.passed else 'flagged'} |", flush=True)


if __name__ == "__main__":
    main()
