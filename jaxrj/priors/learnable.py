"""What families, kernels, marginals and components have in common: parameters that are fixed or learnt."""

import itertools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jaxrj.priors.arrays import namespace
from jaxrj.priors.continuous import Prior
from jaxrj.priors.settings import replace


def _entries(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


class Learnable:
    """Settings whose fields hold numbers, priors, or tuples of them with one entry for each covariate.

    They are *settled* once `with_defaults` has left no None in them, and *fixed* once a value, which may be a
    tracer, is in the place of each prior. Only fixed settings compute. Samplers move an unconstrained vector,
    `free`, which has an entry for each prior.
    """

    def learnt(self) -> dict[str, Any]:
        """The fields that hold a prior, by their names in `fit.draws`."""
        return {
            name: value
            for name, value in sorted(vars(self).items())
            if any(isinstance(entry, Prior) for entry in _entries(value))
        }

    def priors(self) -> list[Prior]:
        """One for each entry of `free`."""
        return [p for value in self.learnt().values() for p in _entries(value) if isinstance(p, Prior)]

    def _entry(self, free: Any, index: int) -> Any:
        """Many vectors are `(len(priors), ...)`."""
        return free[index]

    def _constrained(self, free: Any) -> dict[str, Any]:
        indices = itertools.count()

        def fix(entry: Any) -> Any:
            return entry.constrain(self._entry(free, next(indices))) if isinstance(entry, Prior) else entry

        return {
            name: tuple(map(fix, value)) if isinstance(value, tuple) else fix(value)
            for name, value in self.learnt().items()
        }

    def fixed(self, values: dict[str, Any]) -> Self:
        """A copy with these values for parameters that were learnt."""
        return replace(self, **values)

    def at(self, free: Any) -> Self:
        return self.fixed(self._constrained(free))

    def log_prior(self, free: Any) -> Any:
        return sum(prior.free_logdensity(self._entry(free, i)) for i, prior in enumerate(self.priors()))

    def values(self, free: Any) -> dict[str, Any]:
        """The learnt parameters as `fit.draws` holds them: a tuple becomes a last axis."""
        xp = namespace(free)
        return {
            name: xp.stack(xp.broadcast_arrays(*value), -1) if isinstance(value, tuple) else value
            for name, value in self._constrained(free).items()
        }

    def given(self, values: dict[str, Any]) -> Self:
        """A copy with its learnt parameters set from arrays laid out as `values` returns them."""
        changes = {
            name: tuple(values[name][..., i] for i in range(len(old)))
            if isinstance(old, tuple)
            else values[name]
            for name, old in self.learnt().items()
        }
        return self.fixed(changes)

    def free_near(self, guesses: dict[str, Any], tail: float = 0.005) -> NDArray[Any]:
        """`free` at `guesses`, kept out of each prior's tails. Other entries take their medians."""
        position = []
        for name, value in self.learnt().items():
            entries = _entries(value)
            for prior, guess in zip(entries, np.resize(guesses.get(name, np.nan), len(entries)), strict=True):
                if isinstance(prior, Prior):
                    low, median, high = prior.quantile(np.array([tail, 0.5, 1 - tail]))
                    position.append(
                        prior.unconstrain(median if np.isnan(guess) else np.clip(guess, low, high))
                    )
        return np.array(position, float)

    def filled(self, **defaults: Any) -> Self:
        """A copy with `defaults` in the fields that the user left out."""
        return replace(self, **{name: value for name, value in defaults.items() if vars(self)[name] is None})
