"""The collapsed sampler's location proposals, for each series of a stack. Any positive weights are valid;
good ones mix fast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints import location_weights, segmentations
from jaxrj.changepoints.sampler.local_moves import Tuning
from jaxrj.changepoints.sampler.location_proposal import LocationProposal
from jaxrj.changepoints.stack import Stack
from jaxrj.jump.walk import GaussianApproximation

SCHEDULE = np.array([0, 2, 0, 3, 1, -1, -1, -1], np.int32)
_REFERENCES = 4  # the most segmentations that the birth proposal is averaged over
_NEARBY_CHANGES = 128  # about how many changes' surroundings are scored, at the least


def _births(stack: Stack, references: NDArray[Any], log_weights: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The chance that a birth at each position would be accepted, averaged over the first `references`."""
    used = np.clip(2**15 // stack.n, 1, min(_REFERENCES, references.shape[1]))
    birth = np.zeros((len(references), stack.n.max() + 1))
    for turn in range(used.max()):
        edges = segmentations.kept(references[:, turn], np.True_)
        with np.errstate(invalid="ignore"):
            odds = np.array(
                [
                    own[k + 1 : k + 2] - own[k]
                    for own, k in zip(log_weights, segmentations.count(edges), strict=True)
                ]
            )
        odds = np.where(np.isfinite(odds), odds, -np.log(stack.n))
        chance = np.exp(np.clip(location_weights.birth_gains(stack, edges) + odds, -50.0, 0.0))
        np.put_along_axis(chance, edges, 0.5 * np.take_along_axis(chance, edges, axis=1), axis=1)
        birth += chance * ((turn < used) / used)
    return birth * (np.arange(birth.shape[1]) < stack.n)


def tune(
    stack: Stack,
    approximations: Sequence[GaussianApproximation],
    references: NDArray[Any],
    log_weights: Sequence[NDArray[Any]],
    seen: NDArray[Any] | None = None,
) -> list[Tuning]:
    """From segmentations `(series, references, edges)`, each series' `Target.log_weight`, and the share of
    draws that have had a change at each position, once there are any."""
    stack, size = (
        stack.at(np.array([each.centre for each in approximations])),
        len(stack.target.log_length) - 1,
    )
    birth = _births(stack, references, log_weights)
    if seen is None:
        inclusion = location_weights.nearby(stack, references, np.ones(len(references), int)) + birth
    else:
        births, changes = (each.cumsum(axis=1)[:, -1:] for each in (birth, seen))
        # A change that the references all have, or all lack the company for, must still be quick to return.
        birth += seen * (1 - seen) * (0.25 * births / np.maximum(changes, 1.0))
        used = (
            np.clip(_NEARBY_CHANGES // (1 + changes[:, 0]), 4, None).clip(max=references.shape[1]).astype(int)
        )
        inclusion = (seen + location_weights.nearby(stack, references[:, : used.max()], used)) / 2
    inclusion = location_weights.blurred(inclusion)
    rows = zip(birth, inclusion, np.minimum(inclusion, 0.1), strict=True)
    return [
        Tuning(*(LocationProposal.of(each[:n], size) for each in weights), approximation, SCHEDULE)  # type: ignore[call-arg]
        for weights, n, approximation in zip(rows, stack.n[:, 0], approximations, strict=True)
    ]
