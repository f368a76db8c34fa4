"""Richardson and Green's (1997) posterior on the number of normal components in the galaxy velocities.

    python experiments/galaxies.py DATA_FOLDER [--draws N] [--seed S]

The folder holds galaxies.csv: the 82 velocities of Roeder (1990), in km/s.
"""

import argparse
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import jaxrj
from jaxrj import priors

PUBLISHED = dict(zip(range(3, 11), [0.061, 0.128, 0.182, 0.199, 0.160, 0.109, 0.071, 0.040], strict=True))


def loglikelihood(items, active, shared, y, x):
    weight = jnp.where(active, items["weight"], 0.0)
    peak = weight / weight.sum() * jnp.sqrt(items["precision"] / (2 * jnp.pi))
    density = peak * jnp.exp(-0.5 * items["precision"] * (y[:, None] - items["mean"]) ** 2)
    return jnp.log(density.sum(axis=1)).sum()


def mixture(y):
    """Independent Gamma(1, 1) weights, once normalised, are Dirichlet(1, …, 1)."""
    span = np.ptp(y)
    return jaxrj.Model(
        loglikelihood,
        item={
            "weight": priors.Gamma(1, 1),
            "mean": priors.Normal(y.min() + span / 2, span),
            "precision": lambda shared: priors.Gamma(2, shared["beta"]),
        },
        shared={"beta": priors.Gamma(0.2, 10 / span**2)},
        count=priors.UniformCount(1),
        k_max=30,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, help="per chain; by default, until converged")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    y = np.loadtxt(arguments.folder / "galaxies.csv", skiprows=1) / 1000
    fit = jaxrj.sample(mixture(y), y, draws=arguments.draws, seed=arguments.seed)
    print(fit, "\n\n k  published  jaxrj  standard error")
    for k, published in PUBLISHED.items():
        shares = (fit.draws["k"] == k).mean(axis=1)
        print(f"{k:2}  {published:9.3f}  {shares.mean():.3f}  {shares.std(ddof=1) / len(shares) ** 0.5:.3f}")
    print(f"Largest difference: {max(abs(fit.k_probability[k] - p) for k, p in PUBLISHED.items()):.3f}")


if __name__ == "__main__":
    main()
