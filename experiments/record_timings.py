"""Record the timings that `jaxrj demo` fits. Run it on an idle machine.

    python experiments/record_timings.py [FOLDER]

steps.csv times one SHA-256 hash again and again, while the size of its input changes at known runs. A run
can be delayed but never hurried, so the times lie on a floor that steps. searches.csv times a search for a
random item in a list of random length, so that both the middle and the spread of the times grow with it.
"""

import argparse
import csv
import hashlib
import random
import time
from pathlib import Path

SEGMENTS = [(300, 64), (220, 72), (260, 66), (120, 80), (300, 70)]  # runs, kilobytes
SEARCHES = 200


def microseconds(operation, argument):
    began = time.perf_counter_ns()
    operation(argument)
    return (time.perf_counter_ns() - began) / 1000


def steps():
    inputs = {size: random.randbytes(1024 * size) for _, size in SEGMENTS}
    sizes = [size for runs, size in SEGMENTS for _ in range(runs)]
    return [(run, microseconds(hashlib.sha256, inputs[size]), size) for run, size in enumerate(sizes)]


def searches():
    items = list(range(10_000))
    lengths = [random.randint(1000, len(items)) for _ in range(SEARCHES)]
    return [(length, microseconds(items[:length].index, random.randrange(length))) for length in lengths]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[1] / "jaxrj" / "data")
    folder = parser.parse_args().folder
    random.seed(0)
    for name, header, record in (
        ("steps.csv", ["run", "microseconds", "kilobytes"], steps),
        ("searches.csv", ["length", "microseconds"], searches),
    ):
        record()  # lets the clock rate and the caches settle
        rows = record()
        with (folder / name).open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    main()
