"""What kernels, marginals and components have in common: parameters that are fixed or learnt."""

from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.priors import Prior
from jaxrj.priors.settings import replace


def _entries(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


class Part:
    """Settings whose fields hold numbers, priors, or tuples of them with one entry for each covariate.

    A part is *settled* once `with_defaults` has left no None in it, and *fixed* once `at` or `replace` has
    put a value, which may be a tracer, in the place of each prior. Only fixed parts compute.
    """

    def learnt(self) -> dict[str, Any]:
        """The fields that hold a prior, by their names in `fit.draws`."""
        return {
            name: value
            for name, value in sorted(vars(self).items())
            if any(isinstance(entry, Prior) for entry in _entries(value))
        }

    def priors(self) -> list[Prior]:
        """One for each entry of the unconstrained vector that samplers move."""
        return [p for value in self.learnt().values() for p in _entries(value) if isinstance(p, Prior)]

    def at(self, free: Any) -> Self:
        """The fixed part at an unconstrained vector, `(len(priors), ...)`."""
        rows = iter(range(len(free)))

        def fix(entry: Any) -> Any:
            return entry.constrain(free[next(rows)]) if isinstance(entry, Prior) else entry

        changes = {
            name: tuple(map(fix, value)) if isinstance(value, tuple) else fix(value)
            for name, value in self.learnt().items()
        }
        return replace(self, **changes)

    def log_prior(self, free: Any) -> Any:
        return sum(prior.free_logdensity(free[row]) for row, prior in enumerate(self.priors()))

    def values(self, free: Any) -> dict[str, Any]:
        """The learnt parameters as `fit.draws` holds them: a tuple becomes a last axis."""
        xp, fixed = jax.numpy if isinstance(free, jax.Array) else np, vars(self.at(free))
        return {
            name: xp.stack(xp.broadcast_arrays(*fixed[name]), -1) if isinstance(value, tuple) else fixed[name]
            for name, value in self.learnt().items()
        }

    def given(self, values: dict[str, Any]) -> Self:
        """The part with its learnt parameters set from arrays laid out as `values` returns them."""
        changes = {
            name: tuple(values[name][..., i] for i in range(len(old)))
            if isinstance(old, tuple)
            else values[name]
            for name, old in self.learnt().items()
        }
        return replace(self, **changes)

    def free_near(self, guesses: dict[str, Any]) -> NDArray[Any]:
        """The unconstrained vector at `guesses`, kept inside the priors. Other entries take their medians."""
        position = []
        for name, value in self.learnt().items():
            entries = _entries(value)
            for prior, guess in zip(entries, np.resize(guesses.get(name, np.nan), len(entries)), strict=True):
                if isinstance(prior, Prior):
                    low, median, high = prior.quantile(np.array([0.005, 0.5, 0.995]))
                    position.append(
                        prior.unconstrain(median if np.isnan(guess) else np.clip(guess, low, high))
                    )
        return np.array(position, float)

    def filled(self, **defaults: Any) -> Self:
        """With `defaults` in the fields that the user left out."""
        return replace(self, **{name: value for name, value in defaults.items() if vars(self)[name] is None})
