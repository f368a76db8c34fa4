"""A stand-in for `sample_many` that is exact and compiles nothing, for tests of what is done with fits."""

import pytest

import jaxrj
from jaxrj.studies import batches


@pytest.fixture
def exact_fits(monkeypatch):
    """Returns the list of how many series each call fitted."""
    calls = []

    def exact_many(model, ys, xs, *, data, seed, progress, draws=200, seconds=None):
        calls.append(len(ys))
        return {i: jaxrj.exact(model, ys[i], xs[i], data=data[i], draws=draws, seed=seed + i) for i in ys}

    monkeypatch.setattr(batches, "sample_many", exact_many)
    return calls
