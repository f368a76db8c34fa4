"""The figure of a calibration."""

import numpy as np
from matplotlib.figure import Figure

from jaxrj.plots import style
from jaxrj.studies.calibration import LEVEL, Calibration


def plot_calibration(report: Calibration) -> Figure:
    """For each quantity, the ranks' distribution function less the uniform one. A hump means that the draws
    lie too high and a dip too low; a hump and then a dip, that they are too narrow."""
    test, count = report.uniformity, len(report.ranks)
    columns = min(count, 3 if count < 10 else 4)
    rows = -(-count // columns)
    figure = style.figure(max(3.2 * columns, 6.4), 0.6 + 2.3 * rows)
    share = np.concatenate([[0], test.expected, [1]])
    low, high = np.pad(test.band(LEVEL / count) - test.expected, ((0, 0), (1, 1)))
    for index, (name, ranks) in enumerate(report.ranks.items()):
        axes, p = figure.add_subplot(rows, columns, index + 1), report.p_values[name]
        axes.fill_between(share, low, high, color=style.DATA, alpha=0.2, linewidth=0)
        excess = np.append(0, test.histogram(ranks).cumsum() / len(ranks)) - share
        axes.plot(share, excess, color=style.ESTIMATE if p * count >= LEVEL else style.ACCENT)
        below, left = index + columns >= count, index % columns == 0
        style.label(axes, "rank of the truth" * below, "excess share below" * left, f"{name} (p = {p:.2g})")
    verdict = "Calibrated" if report.passed else "Not calibrated"
    figure.suptitle(
        f"{verdict}: {len(report.converged):,} replicates, with the band that 99% of runs stay in"
    )
    return figure
