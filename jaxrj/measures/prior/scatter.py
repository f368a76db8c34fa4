"""The weights of the random measures at given places, drawn from the prior on the host.

Every atom whose weight J K passes a cutoff at some place is drawn, wherever it lies, so the measures are
stationary up to the edges. Smaller weights are replaced by their mean sum, the *dust*. The cutoff is set far
below the normaliser's lower tail, and owes nothing to the sampler's own.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrj.measures.prior.intensities import log_intensity
from jaxrj.measures.prior.kernels import Kernel
from jaxrj.measures.prior.marginals import Marginal
from jaxrj.measures.prior.marginals.integrals import LevyIntegrals
from jaxrj.priors.settings import replace

_TAIL, _MARGIN = 10.0, 4.0  # the cutoff is e^-_MARGIN of a normaliser that is undercut about once in e^_TAIL
_FORMS = 65
_BINS = 1024
_PAIRS = 1_000_000  # of an atom and a place, handled at once


class Batch(NamedTuple):
    """Replicates that share a cutoff and a form of marginal."""

    rows: NDArray[Any]
    mass: NDArray[Any]
    rates: NDArray[Any]  # (d, rows)
    edges: NDArray[Any]  # of bins of log J, from the cutoff up
    counts: NDArray[Any]  # of atoms in each bin, at unit mass and standardised volume
    log_dust: float  # at unit mass


class Weights(NamedTuple):
    """Sparse shares. Cell r × places + p is place p in the batch's replicate r. Its dust comes first."""

    starts: NDArray[Any]  # (cells,)
    cell: NDArray[Any]  # (entries,), increasing
    atom: NDArray[Any]  # (entries,), -1 for dust
    share: NDArray[Any]  # (entries,)
    owner: NDArray[Any]  # (atoms,): the replicate


def _forms(
    marginal: Marginal, rng: np.random.Generator, count: int
) -> Iterator[tuple[Marginal, NDArray[Any]]]:
    """Many different forms are rounded at random to a fine grid, which leaves an error of second order."""
    if not marginal.form:
        yield marginal, np.arange(count)
        return
    values = np.broadcast_to(vars(marginal)[marginal.form], count)
    if len(np.unique(values)) > _FORMS:
        low, step = values.min(), np.ptp(values) / (_FORMS - 1)
        values = low + step * np.floor((values - low) / step + rng.random(count))
    for value in np.unique(values):
        yield replace(marginal, **{marginal.form: float(value)}), np.flatnonzero(values == value)


def batches(
    kernel: Kernel, marginal: Marginal, rng: np.random.Generator, places: NDArray[Any], count: int
) -> Iterator[Batch]:
    """The parts' parameters are numbers, or arrays with an entry for each of `count` replicates."""
    dimensions, mass = places.shape[1], np.broadcast_to(marginal.mass, count)
    rates = np.array([np.broadcast_to(rate, count) for rate in kernel.rates(dimensions)])
    for settled, rows in _forms(marginal, rng, count):
        integrals = LevyIntegrals.of(settled)
        depth = _MARGIN + np.logaddexp(0, integrals.log_tilt(_TAIL / mass[rows]))
        depth = 1.25 ** np.ceil(np.log(depth) / np.log(1.25))
        for cutoff in -np.unique(depth):
            edges = 1 + 3 * np.sinh(np.linspace(np.arcsinh((cutoff - 1) / 3), np.arcsinh(4 / 3), _BINS + 1))
            middles = (edges[1:] + edges[:-1]) / 2
            counts = np.exp(log_intensity(kernel, settled, dimensions, middles)) * np.diff(edges)
            chosen = rows[depth == -cutoff]
            per_place = 1 + mass[chosen].mean() * np.exp(settled.log_levy(middles)) @ np.diff(edges)
            pieces = int(np.ceil(len(chosen) * (len(places) + 2**dimensions) * per_place / _PAIRS))
            for part in np.array_split(chosen, min(pieces, len(chosen))):
                yield Batch(
                    part, mass[part], rates[:, part], edges, counts, float(integrals.log_below(cutoff))
                )


def _standardise(values: NDArray[Any], rates: NDArray[Any], widest: float) -> NDArray[Any]:
    """One covariate for each replicate, from 0, with gaps that no atom can span closed up to `widest`."""
    levels, index = np.unique(values, return_inverse=True)
    return np.cumsum(np.minimum(rates[:, None] * np.diff(levels, prepend=levels[0]), widest), axis=1)[
        :, index
    ]


def _atoms(
    kernel: Kernel, batch: Batch, rng: np.random.Generator, lengths: NDArray[Any]
) -> tuple[NDArray[Any], ...]:
    """Replicates, log jumps and locations `(d, atoms)`. On each axis an atom lies either within the places'
    range or in a margin as wide as its reach."""
    edges, sides, found = batch.edges, 1 if kernel.one_sided else 2, []
    margins = sides * kernel.reach((edges[1:] + edges[:-1]) / 2 - edges[0])
    for outside in map(np.array, itertools.product([False, True], repeat=len(lengths))):
        below = np.cumsum([0, *batch.counts * margins ** outside.sum()])
        number = rng.poisson(batch.mass * lengths[~outside].prod(axis=0) * below[-1])
        owner = np.repeat(np.arange(len(number)), number)
        log_jump = np.interp(below[-1] * rng.random(len(owner)), below, edges)
        along, length = rng.random((len(lengths), len(owner))), lengths[:, owner]
        beyond = (sides * along - 1) * kernel.reach(log_jump - edges[0])
        found.append(
            (owner, log_jump, np.where(outside[:, None], beyond + length * (beyond > 0), along * length))
        )
    return tuple(np.concatenate(each, axis=-1) for each in zip(*found, strict=True))


def draw_weights(kernel: Kernel, batch: Batch, rng: np.random.Generator, places: NDArray[Any]) -> Weights:
    """`places` is `(places, d)`, sorted by its first column."""
    cutoff = batch.edges[0]
    widest = 2.01 * float(kernel.reach(batch.edges[-1:] - cutoff)[0])
    z = np.array([_standardise(*axis, widest) for axis in zip(places.T, batch.rates, strict=True)])
    lengths = z.max(axis=2)
    owner, log_jump, location = _atoms(kernel, batch, rng, lengths)

    # The replicates are laid end to end, so that one search finds the run of cells that each atom may reach.
    offset = np.cumsum(lengths[0] + widest) - lengths[0]
    line, centre = (z[0] + offset[:, None]).ravel(), location[0] + offset[owner]
    reach, z = kernel.reach(log_jump - cutoff), z.reshape(len(z), -1)
    first = np.searchsorted(line, centre - reach * (not kernel.one_sided))
    spans = np.searchsorted(line, centre + reach) - first
    found = [(np.arange(len(line)), np.full(len(line), -1), np.repeat(np.log(batch.mass), len(places)))]
    found[0][2][:] += batch.log_dust
    cuts = np.searchsorted(np.cumsum(spans), np.arange(_PAIRS, spans.sum(), _PAIRS))
    for some in np.split(np.arange(len(owner)), cuts):
        atom = np.repeat(some, spans[some])
        cell = np.arange(len(atom)) + np.repeat(
            first[some] - np.cumsum(spans[some]) + spans[some], spans[some]
        )
        log_weight = log_jump[atom] + kernel.log_weight(z[:, cell] - location[:, atom])
        kept = log_weight > cutoff
        found.append((cell[kept], atom[kept], log_weight[kept]))

    cell, atom, log_weight = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(cell, kind="stable")
    cell, atom, log_weight = cell[order], atom[order], log_weight[order]
    starts = np.flatnonzero(atom < 0)
    weight = np.exp(log_weight - np.maximum.reduceat(log_weight, starts)[cell])
    used = np.bincount(atom + 1, minlength=len(owner) + 1)[1:] > 0
    atom = np.append(np.cumsum(used) - 1, -1)[atom]
    return Weights(starts, cell, atom, weight / np.add.reduceat(weight, starts)[cell], owner[used])
