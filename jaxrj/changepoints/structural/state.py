"""What the sampler holds. Values are transformed, centred and in units of a rough size of the noise, and time
is in mean spacings. Shapes are one chain's; in a step each gains a last axis of chains, which is why the
data's end in an axis of 1.

A *term* is a coefficient that may jump. Term 0 is the slope, and the others multiply a regressor. A *mark*
says that a change touches one column's level, noise or term.
"""

from typing import Any, NamedTuple

import numpy as np

BLOCK = 8  # shared coefficients that are drawn together
COEFFICIENT = 3  # a mark of the level (0, or 1 and 2 for its two sizes) plus this is one of a term too
SHARED, OWN = 5, 2  # of the background's parameters: how many the terms share, and how many each has
SHOCK_ODDS = 4.0  # of a shock against the next larger one
SHOCK_PROBABILITIES = SHOCK_ODDS ** -np.arange(8) / np.sum(SHOCK_ODDS ** -np.arange(8))


class ChangePrior(NamedTuple):
    log_weight: Any  # (size + 1,): log P(k), less the log normaliser of the locations given k
    min_length: Any
    spread: Any  # whether a segment is weighted by its length
    reach: Any  # (classes,): what multiplies the odds of each mark, for changes in many columns and in few
    log_share: Any  # (classes,): each class's log probability, less the log of its marks' total weight
    discount: Any = 0.0  # what tempering adds to the log weight of each change


class NoisePrior(NamedTuple):
    """Of the mixture's components, each `(components, columns, 1)`."""

    concentration: Any
    mean_sd: Any
    shape: Any  # a variance is InverseGamma(shape, scale), above floor²
    scale: Any
    floor: Any  # (columns, 1)
    odds: Any  # (columns, 1): of a mark


class Terms(NamedTuple):
    count: Any
    mean: Any  # (terms,): of the first value
    jump_variance: Any  # (terms, columns, 1)
    odds: Any  # (terms, columns, 1): of a mark
    low: Any  # (terms, SHARED + OWN, columns, 1): the bounds of the parameters in `background.Parameters`
    high: Any


class Regressors(NamedTuple):
    """Harmonics and covariates, in blocks."""

    count: Any
    values: Any  # (blocks, size, BLOCK)
    owner: Any  # (blocks,): the term that multiplies them, or 0 for none
    variances: Any  # (blocks, choices, columns, 1): equally likely prior variances of each pair


class Data(NamedTuple):
    n: Any
    elapsed: Any  # (size, 1, 1): since the point before
    lower: Any  # (size, columns, 1): the interval that each value stands for
    upper: Any
    weight: Any  # (size, columns, 1): a known factor in the noise's precision, and 0 in a gap
    censored: Any  # whether any interval is wider than a point
    level_variances: Any  # each (columns, 1): of the first level, a small jump and a large one
    shock_variance: Any  # (columns, 1): the most that a shock can make of the wander's, in a unit of time
    level_odds: Any  # of a mark of either size
    changes: ChangePrior
    noise: NoisePrior
    terms: Terms
    regressors: Regressors | None


class Tuning(NamedTuple):
    cuts: Any  # (size, 1): the starts of windows that tend to hold one change each
    centre: Any  # (terms, p, columns, 1): a normal approximation of the noise's scale and the background's
    root: Any  # (terms, p, p, columns, 1)
    inverse_root: Any
    proposals: Any  # for those parameters, in a sweep


class NoiseMixture(NamedTuple):
    """Each `(components, columns)`."""

    weights: Any
    means: Any
    sds: Any


class State(NamedTuple):
    # Each (size, columns):
    values: Any  # inside their intervals
    level: Any  # without the slope's share
    trend: Any  # the slope's share
    jumps: Any  # in the level
    memory: Any  # the autoregression
    precision: Any  # the factor that changes in the noise act on
    shocks: Any  # which set the variance of each step of the level's wander
    level_marks: Any
    noise_marks: Any
    # Each (terms, size, columns):
    paths: Any
    loadings: Any  # what each path multiplies; and for term 0, the sum of the covariates' shared effects
    term_marks: Any
    # The rest:
    marks: Any  # (size,): how many there are at each point
    rank: Any  # (size,): how many changes there are up to each point
    k: Any
    coefficients: Any  # (blocks, BLOCK, columns)
    mixture: NoiseMixture
    free: Any  # (SHARED, columns): the background's parameters that all terms share, unconstrained
    term_free: Any  # (terms, OWN, columns)
    statistics: Any  # (5, columns): the noise's median, size and correlation; the wander; the log scale
    turn: Any  # the number of steps taken

    def _effects(self, first: int) -> Any:
        return self.loadings[0] + sum(self.loadings[j] * self.paths[j] for j in range(first, len(self.paths)))

    @property
    def regression(self) -> Any:
        """The sum of the cycles, the covariates and the common factors."""
        return self._effects(1)

    def residuals(self, factors: int) -> Any:
        """All the noise: the mixture's, the autoregression and the common factors, which are the first
        terms."""
        return self.values - self.level - self.trend - self._effects(1 + factors)
