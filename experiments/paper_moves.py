"""The paper's moves beside the collapsed ones and the exact answer, under the paper's priors.

    python experiments/paper_moves.py [--lengths 100 300 1000] [--draws 2000] [--timed] [--plot PATH]

Both samplers get 128 chains of the same number of steps. `--timed` adds effective draws per CPU second, warm
and with warm-up included, which means something only on an idle machine.
"""

import argparse
import dataclasses
import time
import warnings

import numpy as np
from workloads import steps

import jaxrj
from jaxrj import families, priors
from jaxrj.plots import style

RATE = priors.LogUniform(1e-6, 1e6)
PAPER = jaxrj.Changepoints(
    families.Exponential(RATE, RATE, origin=0.0), priors.Binomial(priors.Beta(1, 1)), k_max=20
)


def padded(fit):
    return np.pad(fit.k_probability, (0, PAPER.k_max + 1 - len(fit.k_probability)))


def draw(axes, fits, n):
    for offset, (name, fit), colour in zip(
        (-0.27, 0, 0.27), fits.items(), (style.DATA, style.ESTIMATE, style.ACCENT), strict=True
    ):
        axes.bar(np.arange(11) + offset, padded(fit)[:11], 0.27, color=colour, label=name)
    style.label(axes, "number of changes", "probability", f"n = {n:,}")
    axes.legend(frameon=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lengths", type=int, nargs="+", default=[100, 300, 1000])
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--timed", action="store_true")
    parser.add_argument("--plot")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", jaxrj.ConvergenceWarning)  # the table says so

    header = ["n", "Moves", "Total variation of P(k)", "Largest error of a change's probability"]
    header += ["Effective draws of k", "Converged"] + ["Per CPU second"] * arguments.timed
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    figure = style.figure(4 * len(arguments.lengths), 3.2)
    for column, n in enumerate(arguments.lengths):
        y, _ = steps(n, 4)
        fits = {"exact": (truth := jaxrj.exact(PAPER, y))}
        for moves in ("collapsed", "green"):
            model = dataclasses.replace(PAPER, moves=moves)
            for _ in range(1 + arguments.timed):
                began = time.process_time()
                fits[moves] = fit = jaxrj.sample(model, y, chains=128, draws=arguments.draws)
                seconds = time.process_time() - began
            variation, effective = np.abs(padded(fit) - padded(truth)).sum() / 2, fit.diagnostics.ess["k"]
            error = np.abs(fit.change_probability - truth.change_probability).max()
            cells = [f"{n:,}", moves, f"{variation:.4f}", f"{error:.4f}", f"{effective:,.0f}"]
            cells += ["yes" if fit.converged else "no"] + [f"{effective / seconds:,.0f}"] * arguments.timed
            print(f"| {' | '.join(cells)} |", flush=True)
        draw(figure.add_subplot(1, len(arguments.lengths), column + 1), fits, n)
    if arguments.plot:
        figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
