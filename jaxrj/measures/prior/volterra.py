"""f(s) = ∫ g(s + t) dv(t), solved for g by marching down from the largest jumps.

This is Lubich's convolution quadrature with the second-order backward difference. Unlike a product rule it is
stable however sharp the kernel's peak. It runs on fine grids for the large jumps, and coarse for the rest.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.measures.prior.kernels import Kernel
from jaxrj.measures.prior.marginals import Marginal
from jaxrj.priors.settings import replace

NEGLIGIBLE = -25.0  # jumps with a lower log intensity never occur
_POINTS = 2048
_TOP = 5.0
_STEPS = 0.115, 0.02, 0.004


@functools.lru_cache(32)
def _weights(kernel: Kernel, dimensions: int, step: float) -> NDArray[Any]:
    """The Taylor coefficients of the Laplace transform of dv, taken at the backward difference's symbol."""
    radius = 1e-5 ** (1 / _POINTS)
    shift = radius * np.exp(-1j * np.pi * np.arange(_POINTS + 1) / _POINTS)
    symbol = (1 - shift) * (3 - shift) / (2 * step)
    depth = np.concatenate([np.geomspace(1e-4, 64, 400, endpoint=False), np.arange(64, 1.2 * _POINTS, 2.0)])
    depth = step * np.concatenate([[0], depth])
    volume = kernel.reach(depth) ** dimensions
    slope = np.diff(volume) / np.diff(depth)
    bends = np.diff(slope, prepend=0, append=0)
    transform = np.full(len(symbol), volume[0], complex)
    for rows in np.array_split(np.arange(len(symbol)), 64):
        near = depth * symbol[rows].real.min() < 40
        transform[rows] += np.exp(-symbol[rows, None] * depth[near]) @ bends[near] / symbol[rows]
    return np.fft.irfft(transform)[:_POINTS] / radius ** np.arange(_POINTS)


def solve(kernel: Kernel, marginal: Marginal, dimensions: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """An increasing grid of s, and g / f on it, with v in units of the kernel's `unit_volume`."""
    from scipy import signal

    shape = replace(kernel, **{kernel.field: 1.0})
    grids, ratios = [], []
    for step, finer in zip(_STEPS, (*_STEPS[1:], 0), strict=True):
        grid = _TOP - step * np.arange(_POINTS)
        levy = np.exp(np.maximum(marginal.log_levy(grid), -600))
        kept = grid <= _TOP - finer * _POINTS
        with np.errstate(all="ignore"):
            ratio = signal.lfilter([1.0], _weights(shape, dimensions, step), levy) / levy
        grids.append(grid[kept][::-1])
        ratios.append(ratio[kept][::-1])
    return np.concatenate(grids), np.concatenate(ratios)
