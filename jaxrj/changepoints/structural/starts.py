"""States for the general model's chains to start from."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.segmentations import resize
from jaxrj.changepoints.structural import pilot
from jaxrj.changepoints.structural.design import Design
from jaxrj.changepoints.structural.state import BLOCK, OWN, SHARED, SHOCK_PROBABILITIES, NoiseMixture, State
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


def _first_state(design: Design, values: NDArray[Any], seen: NDArray[Any], size: int, blocks: int) -> State:
    """With no changes, and a running median for its level."""
    n, columns = values.shape
    regressors = np.hstack([np.zeros((n, 0)), *(block.values for block in design.blocks)])
    level, coefficients = np.zeros((n, columns)), np.zeros((blocks, BLOCK, columns))
    mixtures, residuals = [], np.zeros((n, columns))
    for j, own in enumerate(seen.T):
        found = _coefficients(values[own, j], regressors[own], design)
        coefficients[: len(design.blocks), :, j] = found.reshape(-1, BLOCK)
        median = _level(rest := values[own, j] - regressors[own] @ found)
        level[:, j] = np.interp(np.arange(n), np.flatnonzero(own), median)
        residuals[own, j] = rest - median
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
    return State(
        values=padded(values),
        level=padded(level),
        trend=zeros,
        jumps=zeros,
        memory=zeros,
        precision=zeros + 1,
        shocks=none,
        level_marks=none,
        noise_marks=none,
        paths=padded(paths),
        loadings=padded(loadings),
        term_marks=np.zeros((len(paths), size, columns), np.int32),
        marks=none[:, 0],
        rank=none[:, 0],
        k=np.int32(0),
        coefficients=coefficients,
        mixture=NoiseMixture(*np.moveaxis(mixtures, 0, -1)),
        free=np.zeros((SHARED, columns)),
        term_free=np.zeros((len(paths), OWN, columns)),
        statistics=np.zeros((5, columns)),
        turn=np.int32(0),
    )


def _bursts(residuals: NDArray[Any], mixture: NDArray[Any]) -> list[tuple[float, int, int, float]]:
    """Runs far to one side of the level: the log likelihood that each gains as a segment of its own, its
    ends, and its height. The sampler can't make both ends of one at once, so chains must start with them."""
    weights, means, sds = mixture[..., None]

    def loglikelihood(values: NDArray[Any]) -> float:
        return float(
            np.log(
                np.sum(weights / sds * np.exp(-0.5 * ((values - means) / sds) ** 2), axis=0) + 1e-300
            ).sum()
        )

    edges, found = np.flatnonzero(np.diff(np.sign(residuals) * (np.abs(residuals) > _FAR))) + 1, []
    for first, end in itertools.pairwise(edges):
        if end - first > 2 and abs(height := float(np.median(run := residuals[first:end]))) > _FAR:
            found.append((loglikelihood(run - height) - loglikelihood(run), first, end, height))
    return found


class Starts:
    """`values` are transformed, `(n, columns)`, and `seen` is false in their gaps."""

    def __init__(
        self, design: Design, values: NDArray[Any], seen: NDArray[Any], size: int, blocks: int
    ) -> None:
        self.design, self.steps = design, np.zeros(values.shape)
        self.bursts: list[tuple[float, int, int, int, float]] = []
        self.first = first = _first_state(design, values, seen, size, blocks)
        residuals = first.residuals(design.family.factors)
        for j, own in enumerate(map(np.flatnonzero, seen.T)):
            self.steps[own, j] = _steps(first.level[own, j])
            found = _bursts(residuals[own, j], np.array(first.mixture)[..., j])
            self.bursts += [(gain, own[start], own[end], j, height) for gain, start, end, height in found]

    def draw(
        self, rng: np.random.Generator, parsimony: float, limits: tuple[int, int], shortest: int
    ) -> State:
        """With `parsimony` at 0 there are many changes and little wander, and at 1 few and much. `limits` are
        the fewest and the most changes, and no segment is shorter than `shortest`."""
        from scipy import signal

        n, first, level = self.design.n, self.first, self.first.level.copy()
        changes = signal.find_peaks(self.steps.max(axis=1), 1.5 + 3 * parsimony, distance=_SIDE)[0]
        # Of two changes, roughly.
        cost = (1.5 + parsimony) * np.log(n / (len(changes) + 1) * self.design.spread)
        for gain, start, end, column, height in self.bursts:
            if gain > cost[column]:
                level[start:end, column] += height
                changes = np.union1d(changes, [start, end])
        changes = changes[(np.diff(changes, prepend=0) >= shortest) & (changes <= n - shortest)]
        changes = resize(rng, changes, int(np.clip(len(changes), *limits)), n, shortest)
        level_marks = first.level_marks.copy()
        level_marks[changes] = 2
        return first._replace(
            level=level,
            shocks=rng.choice(len(SHOCK_PROBABILITIES), level.shape, p=SHOCK_PROBABILITIES).astype(np.int32),
            level_marks=level_marks,
            marks=(level_marks > 0).sum(axis=1, dtype=np.int32),
            k=np.int32(len(changes)),
            free=rng.normal(0, 0.5, first.free.shape) + np.array([0, 0, 0, 1 + 1.3 * parsimony, 0])[:, None],
            term_free=rng.normal(0, 0.5, first.term_free.shape) + np.array([0.8, 3.0])[:, None],
        )
