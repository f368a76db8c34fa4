"""The smoothed predictive of the Brazilian stock index, as in Griffin's talk.

    python experiments/slides_brazil.py DATA_FOLDER [--output FOLDER] [--returns N]

The folder holds ibovespa.csv, with a column `close`: Ipeadata's daily closes, from R's TSPred.
"""

import argparse
from pathlib import Path

from volatility_scores import MODEL, load

import jaxrj


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, default=Path())
    parser.add_argument("--returns", type=int, help="only this many, from the start")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    fit = jaxrj.sample(MODEL, load(arguments.folder)[: arguments.returns])
    print(fit)
    fit.save(arguments.output / "brazil.nc")
    fit.plot(x_label="trading day", y_label="log return (%)").savefig(arguments.output / "brazil.png")


if __name__ == "__main__":
    main()
