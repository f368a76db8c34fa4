"""The simulation study that Suparman's paper lacks: how well are changes recovered, as the length of the
series, the size of the jumps and the noise vary, by the exponential family and by the Gaussian?

    python experiments/suparman_study.py OUT [--replicates 200] [--noise ...] [--n ...] [--jump ...]

Each series has three changes, and noise of standard deviation 1. Both families have their defaults. OUT gets
the whole table and a checkpoint, so that running again resumes.
"""

import argparse
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import jaxrj
from jaxrj import families

GRID = {"noise": ["exponential", "gaussian"], "n": [100, 400, 1600], "jump": [0.25, 0.5, 1.0]}
MODELS = {name: jaxrj.Changepoints(getattr(families, name)()) for name in ("Exponential", "Gaussian")}
SHOWN = {"k_correct": "k right", "location_error": "location error", "signal_coverage": "band coverage"}


def generate(seed, noise, n, jump):
    rng = np.random.default_rng(seed)
    locations = ((np.arange(1, 4) + rng.uniform(-0.3, 0.3, 3)) * n / 4).astype(int)
    heights = 10 + jump * np.cumsum([0, *rng.choice([-1, 1], 3)])
    signal = np.repeat(heights, np.diff([0, *locations, n]))
    y = signal + (rng.exponential(size=n) if noise == "exponential" else rng.standard_normal(n))
    return SimpleNamespace(y=y, parameters={"locations": locations}, signal=signal)


def markdown(table):
    """The band of a family that doesn't match the noise is for another level, a floor or a mean."""
    table = table[table.score.isin(SHOWN) & ((table.score != "signal_coverage") | matched(table))]
    lines = []
    for setting, rows in table.groupby(list(GRID), sort=False):
        rows = rows.sort_values("score", key=lambda names: names.map(list(SHOWN).index), kind="stable")
        cells = [
            f"{row.mean:.1f} ± {row.mcse:.1f}" if "error" in row.score else f"{row.mean:.2f} ± {row.mcse:.2f}"
            for row in rows.itertuples()
        ]
        lines.append([*map(str, setting), *cells])
    header = [*GRID, *(f"{SHOWN[score]}, {model}" for score in list(SHOWN)[:2] for model in MODELS)]
    header.append(SHOWN["signal_coverage"])
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))


def matched(table):
    return table.model.str.lower() == table.noise


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--replicates", type=int, default=200)
    for name, values in GRID.items():
        parser.add_argument(f"--{name}", type=type(values[0]), nargs="+", default=values)
    arguments = parser.parse_args()
    grid = {name: getattr(arguments, name) for name in GRID}
    if not set(grid["noise"]) <= set(GRID["noise"]):
        parser.error("--noise is exponential or gaussian")
    arguments.out.mkdir(parents=True, exist_ok=True)
    checkpoint = arguments.out / "suparman_study.json"
    table = jaxrj.study(generate, MODELS, grid, arguments.replicates, checkpoint=checkpoint)
    table.to_csv(arguments.out / "suparman_study.csv", index=False)
    print(markdown(table))
    print(f"\n{table.groupby([*GRID, 'model']).converged.first().mean():.1%} of the fits converged.")


if __name__ == "__main__":
    main()
