"""Default settings on the Turing change point series, beside the published default-setting scores.

    python experiments/turing.py DATA_FOLDER [FAMILY]

The folder holds tcpd/ with the series, annotations.json and published_defaults.csv (van den Burg and
Williams 2020, github.com/alan-turing-institute/TCPD and TCPDBench).
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import jaxrj

MARGIN = 5


def load(folder):
    """Each series' name, values and annotators' changes."""
    annotations = json.loads((folder / "annotations.json").read_text())
    for name in sorted(annotations):
        if (path := folder / f"{name}.json").exists():
            columns = np.array([each["raw"] for each in json.loads(path.read_text())["series"]], float)
            yield name, columns.T.squeeze(), list(annotations[name].values())


def matches(marked, reported):
    """How many marked changes have a reported one of their own within the margin."""
    left = set(reported)
    for change in sorted(marked):
        near = [other for other in left if abs(other - change) <= MARGIN]
        left -= {min(near, key=lambda other: (abs(other - change), other), default=None)}
    return len(reported) - len(left)


def f1(annotators, changes):
    reported, marked = {0, *changes}, [{0, *each} for each in annotators]
    precision = matches(set().union(*marked), reported) / len(reported)
    recall = np.mean([matches(each, reported) / len(each) for each in marked])
    return 2 * precision * recall / (precision + recall)


def cover(annotators, changes, n):
    reported, scores = np.unique([0, *changes, n]), []
    for each in annotators:
        edges = np.unique([0, *each, n])[:, None]
        common = np.minimum(edges[1:], reported[1:]) - np.maximum(edges[:-1], reported[:-1])
        either = np.maximum(edges[1:], reported[1:]) - np.minimum(edges[:-1], reported[:-1])
        scores.append(np.diff(edges[:, 0]) @ (common / either).max(axis=1) / n)
    return np.mean(scores)


def main(folder, family):
    rows = {}
    for name, y, annotators in load(folder):
        fit = jaxrj.sample(jaxrj.Changepoints(family), y)
        changes = [change.index for change in fit.changes]
        rows[name] = {
            "family": fit.model.family.describe(),
            "converged": fit.converged,
            "changes": len(changes),
            "f1": f1(annotators, changes),
            "cover": cover(annotators, changes, len(y)),
        }
        print(name, rows[name], file=sys.stderr)
    ours = pd.DataFrame.from_dict(rows, orient="index")
    print(ours.round(3).to_string(), "\n")
    scores = ["f1", "cover"]
    published = pd.read_csv(folder / "published_defaults.csv").dropna()
    table = {
        method: [len(theirs), *theirs[scores].mean(), *ours.loc[theirs.series, scores].mean()]
        for method, theirs in published[published.series.isin(ours.index)].groupby("method")
    }
    columns = ["series", "their f1", "their cover", "our f1", "our cover"]
    print(pd.DataFrame.from_dict(table, orient="index", columns=columns).round(3).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "tcpd", getattr(jaxrj.families, sys.argv[2])() if sys.argv[2:] else None)
