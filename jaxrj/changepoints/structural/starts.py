"""States for the general model's chains to start from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.structural import pilot
from jaxrj.changepoints.structural.design import Design
from jaxrj.changepoints.structural.state import BLOCK, Mixture, State
from jaxrj.jump.padded import widen

_FAR = 4.0  # in noises: where a second mode or an outlier begins
_SIDE = 7  # points on each side that show a step


def _mixture(residuals: NDArray[Any], components: int) -> NDArray[Any]:
    """Weights, means and sds: of the bulk, of outliers, of a second mode and of a shoulder."""
    near = np.abs(residuals) < _FAR
    sd = max(float(np.std(residuals[near if components > 1 and near.any() else ...])), 0.5)
    far = residuals[~near] if (~near).any() else np.array([_FAR])
    mode, share = np.median(far), 1 - near.mean()
    weights = np.array([1 - share, share / 2, share / 2, 0.05])[:components] + 0.002
    means = [0, 0, mode, np.mean(residuals.clip(-_FAR, _FAR)) * 3]
    sds = [sd, np.sqrt(np.mean(far**2)), max(1.5 * np.median(np.abs(far - mode)), sd), 1.3 * sd]
    return np.array([weights / weights.sum(), means[:components], sds[:components]])


def _steps(level: NDArray[Any]) -> NDArray[Any]:
    """At each point, how far the level moves across it, beyond its usual slope."""
    padded = np.pad(level, _SIDE // 2 + 1, mode="edge")
    moves = padded[_SIDE:-1] - padded[: -_SIDE - 1]
    moves = np.abs(moves - pilot.running_median(moves, 8 * _SIDE + 1))
    return moves + 0.5 * np.minimum(np.abs(np.diff(level, prepend=level[0])), moves)


def _coefficients(z: NDArray[Any], regressors: NDArray[Any], design: Design) -> NDArray[Any]:
    """Differences say little of a cycle's slow part, or of its sharp edges. So it is fitted again, to what is
    left by a running median as long as the longest cycle."""
    found = pilot.regress(z, regressors)
    longest = max((1 / own.min() / design.unit_of_time for own in design.frequencies if len(own)), default=0)
    gram = regressors.T @ regressors + np.eye(len(found))
    for _ in range(3 * bool(longest)):
        rest = z - regressors @ found
        rest -= pilot.running_median(rest, max(int(longest), 31))
        found = found + np.linalg.solve(gram, regressors.T @ rest.clip(-_FAR, _FAR))
    return found


def _level(z: NDArray[Any]) -> NDArray[Any]:
    """A running median: a long one, unless the series is too quick for it. Where a second mode lies to one
    side, it is the quantile that falls in the middle of the first."""
    medians = {width: pilot.running_median(z, width) for width in (31, 9)}
    long, short = (np.quantile(np.abs(z - median), 0.4) for median in medians.values())
    width = 9 if long > 1.7 * max(short, 0.5) else 31
    residuals = z - medians[width]
    return pilot.running_median(z, width, 0.5 + (np.mean(residuals < -_FAR) - np.mean(residuals > _FAR)) / 2)


def first_state(
    design: Design, values: NDArray[Any], seen: NDArray[Any], size: int, blocks: int
) -> tuple[State, NDArray[Any]]:
    """A state with no changes, whose level is a running median; and each column's `_steps`."""
    n, columns = values.shape
    regressors = np.hstack([np.zeros((n, 0)), *(block.values for block in design.blocks)])
    level, steps, coefficients = (
        np.zeros((n, columns)),
        np.zeros((n, columns)),
        np.zeros((blocks, BLOCK, columns)),
    )
    mixtures, residuals = [], np.zeros((n, columns))
    for j, own in enumerate(seen.T):
        found = _coefficients(values[own, j], regressors[own], design)
        coefficients[: len(design.blocks), :, j] = found.reshape(-1, BLOCK)
        median = _level(rest := values[own, j] - regressors[own] @ found)
        level[:, j] = np.interp(np.arange(n), np.flatnonzero(own), median)
        steps[own, j], residuals[own, j] = _steps(median), rest - median
        mixtures.append(_mixture(rest - median, design.family.components))
        if design.boolean[j]:
            mixtures[-1][:] = np.array([[1e-9], [0], [1]])
            mixtures[-1][0, 0] = 1

    loadings = design.loadings(coefficients)
    paths = np.zeros_like(loadings) + design.term_priors.mean[:, None, None]
    if factors := design.family.factors:
        left, sizes, right = np.linalg.svd(residuals.clip(-_FAR, _FAR), full_matrices=False)
        loadings[1 : factors + 1] = left.T[:factors, :, None] * np.sqrt(n)
        paths[1 : factors + 1] = 0.8 * (sizes[:factors, None] * right[:factors])[:, None] / np.sqrt(n)

    def padded(array: NDArray[Any]) -> NDArray[Any]:
        return widen(array, size, 0, axis=-2)

    zeros, none = np.zeros((size, columns)), np.zeros((size, columns), np.int32)
    state = State(
        values=padded(values),
        level=padded(level),
        trend=zeros,
        jumps=zeros,
        memory=zeros,
        precision=zeros + 1,
        level_marks=none,
        noise_marks=none,
        paths=padded(paths),
        loadings=padded(loadings),
        term_marks=np.zeros((len(paths), size, columns), np.int32),
        marks=none[:, 0],
        rank=none[:, 0],
        k=np.int32(0),
        coefficients=coefficients,
        mixture=Mixture(*np.moveaxis(mixtures, 0, -1)),
        free=np.zeros((4, columns)),
        term_free=np.zeros((len(paths), 2, columns)),
        statistics=np.zeros((5, columns)),
        turn=np.int32(0),
    )
    return state, steps


def peaks(steps: NDArray[Any], height: float, distance: int) -> NDArray[Any]:
    """Places at least `distance` apart, and from the ends, where some column steps by `height`."""
    from scipy import signal

    found = signal.find_peaks(steps.max(axis=1), height, distance=max(distance, _SIDE))[0]
    return found[(found >= distance) & (found <= len(steps) - distance)]


def with_changes(state: State, changes: NDArray[Any]) -> State:
    """Each is a large jump in the level of every column."""
    level_marks = state.level_marks.copy()
    level_marks[changes] = 2
    marks = (level_marks > 0).sum(axis=1, dtype=np.int32)
    return state._replace(level_marks=level_marks, marks=marks, k=np.int32(len(changes)))
