"""The smoother beside a computation with no Markov chain, for each valid pair of kernel and marginal.

    python experiments/density_oracle.py [NAME ...]

Partitions of five observations are drawn from the prior and weighted by their evidence, which comes from
SciPy's densities. A NAME may hold wildcards, as in "Box-*".
"""

import fnmatch
import functools
import sys
import warnings

import numpy as np
from scipy import stats

import jaxrj
from jaxrj import components, kernels, marginals, priors
from jaxrj.measures.components.linear import GRADES

Y = np.array([-1.1, -0.9, 1.4, 0.2, 1.7])
X = np.array([[0.0, 0.4, 0.1], [0.5, 0.0, 0.3], [0.5, 0.9, 0.0], [1.3, 0.5, 0.6], [2.0, 0.8, 0.2]])
NEW_Y, NEW_X = (
    np.array([-0.5, 1.2]),
    np.array([[0.9, 0.5, 0.3], [2.6, 1.0, 0.4]]),
)  # inside, and past the edge
NORMAL = components.Normal(0.0, 0.2, 3.0, 1.0)


def evidence_of(component, y, x):
    """A function from a partition of some of the observations to their density."""
    variances, eye = np.exp(np.linspace(-12, 7, 400)), np.eye(len(y))
    if isinstance(component, components.Volatility):
        laws = [(1.0, stats.invgauss(component.mean / component.shape, scale=component.shape), eye)]
    else:
        is_line, y = isinstance(component, components.Linear), y - component.mean
        gram = 1 / component.precision + (x @ x.T / component.slope_precision if is_line else 0.0)
        laws = [
            (share, stats.invgamma(component.shape, scale=component.scale * noise), eye + gram / size)
            for share, noise, size in (GRADES if is_line else [(1.0, 1.0, 1.0)])
        ]
    weights = np.concatenate([share * law.pdf(variances) * variances for share, law, _ in laws])
    weights /= weights.sum()

    @functools.cache
    def given_variance(members):
        scaled, block = y[list(members)] / np.sqrt(variances)[:, None], np.ix_(members, members)
        densities = [stats.multivariate_normal(cov=gram[block]).pdf(scaled) for _, _, gram in laws]
        return (np.array(densities) / variances ** (len(members) / 2)).ravel()

    def evidence(index, labels):
        blocks = np.array([given_variance(tuple(index[labels == label])) for label in set(labels)])
        shared = getattr(component, "shared_variance", False)
        return blocks.prod(axis=0) @ weights if shared else np.prod(blocks @ weights)

    return evidence


def compare(model, dimensions, replicates=200_000, draws=4000):
    """For each quantity: the smoother's value, the oracle's, and the standard error of their difference."""
    x, n = np.vstack([X, NEW_X])[:, :dimensions], len(Y)
    truth = jaxrj.simulate(model, x, replicates=replicates, seed=1).parameters
    evidence = evidence_of(model.component, np.append(Y, NEW_Y), x)

    def weights(*extra):
        index = np.array([*range(n), *extra])
        partitions, which = np.unique(truth["labels"][:, index], axis=0, return_inverse=True)
        return np.array([evidence(index, labels) for labels in partitions])[which.ravel()]

    with warnings.catch_warnings(action="ignore", category=jaxrj.ConvergenceWarning):
        fit = jaxrj.sample(model, Y, x[:n], chains=32, warmup=200, draws=draws // 2)
    weight, labels, rows = weights(), truth["labels"][:, :n], {}

    def add(name, chains, terms):
        value = terms.sum() / weight.sum()
        error = np.hypot(np.std(terms - value * weight) / weight.mean() / replicates**0.5, stats.sem(chains))
        rows[name] = chains.mean(), value, error

    add("k", fit.draws["k"].mean(axis=1), weight * (labels.max(axis=1) + 1))
    for name in model.kernel.learnt() | model.marginal.learnt():
        ours, theirs = np.log(fit.draws[name]).reshape(32, -1), np.log(truth[name]).reshape(replicates, -1)
        add(f"log {name}", ours.mean(axis=1), weight * theirs.mean(axis=1))
    for i, densities in enumerate(fit.density(NEW_Y, x[n:], average=False).mean(axis=1).T):
        add(f"density {i}", densities, weights(n + i))
    together = np.einsum("r,rij->ij", weight, labels[:, :, None] == labels[:, None, :]) / weight.sum()
    return rows, np.abs(fit.coclustering() - together).max()


def cases():
    rate, mass = priors.Gamma(4, 4), priors.Gamma(3, 2)
    laws = {"Dirichlet": marginals.Dirichlet(mass), "NGG": marginals.NGG(mass, priors.Beta(3, 7))}
    shapes = [
        (kernels.OrnsteinUhlenbeck, 1),
        (kernels.Laplace, 1),
        (kernels.Gaussian, 1),
        (kernels.Gaussian, 2),
    ]
    found = {
        f"{kernel.__name__}-{d}-{name}": (jaxrj.DensityRegression(kernel(rate), law, NORMAL), d)
        for kernel, d in [*shapes, (kernels.Box, 1)]
        for name, law in laws.items()
    }
    # In more dimensions a small radius or a large discount needs thousands of atoms, so priors are narrower.
    box, narrow = kernels.Box(priors.Gamma(36, 36)), {"NGG": marginals.NGG(mass, priors.Beta(4, 24))}
    for d in (2, 3):
        for name, law in (laws | narrow).items():
            found[f"Box-{d}-{name}"] = jaxrj.DensityRegression(box, law, NORMAL), d
    fading = kernels.OrnsteinUhlenbeck(0.5)
    for m in (0.05, 0.2, 2.0, 16.0):
        found[f"mass-{m:g}"] = jaxrj.DensityRegression(fading, marginals.Dirichlet(m), NORMAL), 1
    others = {
        "shared": components.Normal(0.0, 0.2, 3.0, 1.0, shared_variance=True),
        "Linear": components.Linear(0.0, 0.2, 3.0, 1.0, slope_precision=0.5, centre=0.0, spread=1.0),
        "Volatility": components.Volatility(1.0, 0.3),
    }
    for name, component in others.items():
        found[name] = jaxrj.DensityRegression(kernels.Gaussian(rate), laws["Dirichlet"], component), 1
    steep = marginals.NGG(0.5, 0.3)
    found["Gaussian-3-NGG"] = (
        jaxrj.DensityRegression(kernels.Gaussian(priors.Gamma(16, 16)), steep, NORMAL),
        3,
    )
    found["Laplace-2-NGG"] = jaxrj.DensityRegression(kernels.Laplace(priors.Gamma(16, 16)), steep, NORMAL), 2
    bump = kernels.Custom(lambda distance: np.exp(-(distance**1.5)), rate)
    mixed = marginals.Custom(lambda jump: (np.exp(-jump) + np.exp(-3 * jump)) / (2 * jump), mass)
    found["Custom-kernel"] = jaxrj.DensityRegression(bump, laws["Dirichlet"], NORMAL), 1
    found["Custom-marginal"] = jaxrj.DensityRegression(kernels.Gaussian(rate), mixed, NORMAL), 1
    return found


if __name__ == "__main__":
    print(
        "| case | co-clustering error | density error | largest error in standard errors |\n|---|---|---|---|"
    )
    for name, case in cases().items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in sys.argv[1:] or "*"):
            rows, paired = compare(*case)
            density = max(abs(ours / exact - 1) for key, (ours, exact, _) in rows.items() if "density" in key)
            scores = {key: abs(ours - exact) / error for key, (ours, exact, error) in rows.items()}
            worst = max(scores, key=scores.get)
            print(f"| {name} | {paired:.3f} | {density:.1%} | {scores[worst]:.1f} ({worst}) |", flush=True)
