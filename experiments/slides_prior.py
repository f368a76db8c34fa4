"""The prior figures of Griffin's talk: autocorrelations, paths of the mean, and draws in two dimensions.

python experiments/slides_prior.py [--output FOLDER] [--replicates 20000]
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

import jaxrj
from jaxrj import components, kernels, marginals
from jaxrj.plots import style

STANDARD = components.Normal(mean=0.0, precision=1.0, variance=1.0)  # atoms' means are N(0, 1)


def oudp(decay, mass):
    return jaxrj.DensityRegression(kernels.OrnsteinUhlenbeck(decay), marginals.Dirichlet(mass), STANDARD)


def autocorrelations(replicates):
    """The mean of G_t has the same autocorrelation as G_t(B)."""
    figure, lags, fine = style.figure(9, 6), np.arange(13), np.linspace(0, 12, 121)
    panels = figure.subplots(2, 2, sharex=True, sharey=True).ravel()
    print("| M | λ | largest error of the simulation | of the approximation |\n|---|---|---|---|")
    for axes, (mass, decay) in zip(panels, itertools.product((1, 4), (0.25, 1)), strict=True):
        means = jaxrj.simulate(oudp(decay, mass), lags, replicates=replicates).signal
        simulated = np.corrcoef(means.T)[0]
        exact, approximate = (jaxrj.autocorrelation(fine, decay, mass, approximate=a) for a in (False, True))
        axes.plot(fine, exact, color=style.ESTIMATE, label="exact")
        axes.plot(fine, approximate, "--", color=style.ACCENT, label="approximate")
        axes.plot(lags, simulated, "o", color="0.2", markersize=4, label="simulated")
        style.label(axes, "lag", "autocorrelation", f"M = {mass}, λ = {decay}")
        axes.label_outer()
        errors = np.abs(simulated - exact[::10]).max(), np.abs(approximate - exact).max()
        print(f"| {mass} | {decay} | {errors[0]:.3f} | {errors[1]:.3f} |")
    panels[1].legend(frameon=False)
    return figure


def paths():
    figure, times = style.figure(11, 5), np.linspace(0, 100, 1001)
    panels = figure.subplots(2, 3, sharex=True, sharey="row").ravel()
    for seed, (mass, decay) in enumerate(itertools.product((1, 16), (0.125, 0.5, 2))):
        means = jaxrj.simulate(oudp(decay, mass), times, seed=seed).signal
        panels[seed].plot(times, means, color=style.ESTIMATE, linewidth=1)
        style.label(panels[seed], "time", "mean of G", f"M = {mass}, λ = {decay}")
        panels[seed].label_outer()
    return figure


def surfaces():
    figure, side = style.figure(11, 6.4), np.linspace(0, 10, 101)
    x = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    for row, mass in zip(figure.subplots(2, 3, sharex=True, sharey=True), (1, 5), strict=True):
        model = jaxrj.DensityRegression(kernels.Gaussian(1.0), marginals.Dirichlet(mass), STANDARD)
        means = jaxrj.simulate(model, x, replicates=3).signal.reshape(3, 101, 101)
        limit = np.abs(means).max()
        for axes, mean in zip(row, means, strict=True):
            mesh = axes.pcolormesh(side, side, mean, cmap="RdBu_r", vmin=-limit, vmax=limit)
            style.label(axes, title=f"M = {mass}, λ = 1")
        figure.colorbar(mesh, ax=row, label="mean of G")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path())
    parser.add_argument("--replicates", type=int, default=20_000)
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    autocorrelations(arguments.replicates).savefig(arguments.output / "autocorrelation.png")
    paths().savefig(arguments.output / "mean_paths.png")
    surfaces().savefig(arguments.output / "surfaces.png")


if __name__ == "__main__":
    main()
