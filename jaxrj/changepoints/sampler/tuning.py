"""The collapsed sampler's location proposals, for each series of a stack. Any positive weights are valid;
good ones mix fast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import location_weights
from jaxrj.changepoints.sampler.local_moves import Tuning
from jaxrj.changepoints.sampler.location_proposal import LocationProposal
from jaxrj.changepoints.search import prune
from jaxrj.changepoints.segmentations import aligned
from jaxrj.changepoints.stack import Stack
from jaxrj.jump.walk import GaussianApproximation

SCHEDULE = np.array([0, 2, 0, 3, 1, -1, -1, -1], np.int32)
REFERENCES = 8  # the most segmentations that a proposal is averaged over
_EVEN = 1 / 16  # the share of proposals for new changes that go anywhere alike
_CAP = 0.1  # on a position's inclusion probability, for the moves that make two changes
_STRAYS = 10.0  # how much more those moves favour places where only some draws have had a change
_POSITIONS = 2**13  # or fewer, if they would have more positions than this in all


def _averages(
    stack: Stack, references: NDArray[Any], log_weights: Sequence[NDArray[Any]]
) -> list[NDArray[Any]]:
    """The chance that a birth at each position would be accepted, and that a change would be there."""
    used = np.clip(_POSITIONS // stack.n, 1, len(references))
    references = references[: used.max()]
    gains, inclusion = location_weights.conditionals(stack, references)
    counts = (references[..., 1:] < stack.n).sum(axis=-1)
    with np.errstate(invalid="ignore"):
        odds = np.array([own[k + 1] - own[k] for own, k in zip(log_weights, counts.T, strict=True)])
    odds = np.where(np.isfinite(odds), odds, -np.log(stack.n)).T[..., None]
    birth = np.exp(np.clip(gains + odds, -50.0, 0.0))
    np.put_along_axis(birth, references, 0.5 * np.take_along_axis(birth, references, -1), -1)
    weights = (np.arange(len(references))[:, None, None] < used) / used
    inside = np.arange(birth.shape[-1]) < stack.n
    return [(each * weights).sum(axis=0) * inside for each in (birth, inclusion)]


def tune(
    stack: Stack,
    approximations: Sequence[GaussianApproximation],
    references: NDArray[Any],
    log_weights: Sequence[NDArray[Any]],
    seen: NDArray[Any] | None = None,
) -> list[Tuning]:
    """From segmentations `(references, series, edges)`, each series' `Target.log_weight`, and the share of
    draws that have had a change at each position, once there are any."""
    stack = stack.at(np.array([each.centre for each in approximations]))
    size = len(stack.target.log_length) - 1
    if seen is not None:  # a stray change in the first would hide some of its neighbour's places
        references = np.array(aligned(prune(stack, references[0]), *references[1:]))
    birth, inclusion = _averages(stack, references, log_weights)
    if seen is None:
        inclusion, strays = inclusion + birth, 0.0
    else:
        births, changes = (each.cumsum(axis=1)[:, -1:] for each in (birth, seen))
        # A change that the references all have, or all lack the company for, must still be quick to return.
        birth += seen * (1 - seen) * (0.25 * births / np.maximum(changes, 1.0))
        inclusion, strays = (seen + inclusion) / 2, np.maximum(seen - 2 * inclusion, 0.0)
    # Both ends of a rare bump must be drawn at once, against the weight of the changes on either side of it.
    capped = location_weights.blurred(np.minimum(inclusion, _CAP) + _STRAYS * strays)
    return [
        Tuning(
            LocationProposal.of(birth[row, :n], size, _EVEN),
            LocationProposal.of(inclusion[row, :n], size),
            LocationProposal.of(capped[row, :n], size, _EVEN),
            approximations[row],
            SCHEDULE,
        )
        for row, n in enumerate(stack.n[:, 0])
    ]
