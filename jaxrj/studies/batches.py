"""Replicates in batches of a fixed size, so that no result depends on where a study was interrupted."""

import hashlib
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxrj.run.driver import ConvergenceWarning
from jaxrj.run.many import sample_many
from jaxrj.run.schedule import Request

SIZE = 32


def batches(replicates: int) -> Iterator[range]:
    return (range(first, min(first + SIZE, replicates)) for first in range(0, replicates, SIZE))


def seed_for(*labels: Any) -> int:
    """A seed that any generator accepts, unrelated to that of any other labels."""
    return int.from_bytes(hashlib.sha256(repr(labels).encode()).digest()[:4]) >> 1


def digest(y: Any) -> str:
    """Of data to six digits, which another machine's arithmetic leaves alone."""
    leaves = [np.asarray(leaf, float).ravel() for leaf in jax.tree.leaves(y)]
    return hashlib.sha256(" ".join(map("{:.5e}".format, np.concatenate(leaves))).encode()).hexdigest()


def check_sampling(sampling: dict[str, Any]) -> None:
    for name in sampling.keys() - {"chains", "draws", "warmup", "tempering"}:
        raise ValueError(
            f"{name} is not an argument. Those for the fits are chains, draws, warmup, tempering."
        )
    Request(**sampling)


def fit_each(model: Any, truths: dict[int, Any], seed: int, sampling: dict[str, Any]) -> list[Any]:
    """`truths` are by the replicate's number, which names it in any error."""
    ys, xs, data = ({i: getattr(t, name, None) for i, t in truths.items()} for name in ("y", "x", "data"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the caller counts them
        return list(sample_many(model, ys, xs, data=data, seed=seed, progress=False, **sampling).values())
