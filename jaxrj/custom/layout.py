"""Named fields with priors, as the sampler sees them: one unconstrained vector of unit prior spread."""

import dataclasses
import itertools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxrj.custom import densities
from jaxrj.priors import Prior
from jaxrj.priors.arrays import namespace
from jaxrj.priors.settings import number

Values = dict[str, Any]


def _is_function(spec: Any) -> bool:
    return callable(spec) and not isinstance(spec, type) and not densities.is_prior(spec)


def _entries(label: str, spec: Any) -> tuple[tuple[int, ...], list[Any]]:
    """The shape of a prior or of nested lists of them, and the priors in order."""
    if densities.is_prior(spec):
        return (), [spec]
    if not isinstance(spec, list | tuple) or not spec:
        raise ValueError(
            f"{label} must be a prior, such as priors.Normal(0, 1), a list of priors for a vector, or an "
            f"object with log_prob(value) and sample(key), not {spec!r}."
        )
    shapes, priors = zip(*(_entries(f"{label}[{i}]", entry) for i, entry in enumerate(spec)), strict=True)
    if len(set(shapes)) > 1:
        raise ValueError(f"{label} has rows of different lengths. Make it rectangular.")
    return (len(spec), *shapes[0]), [prior for row in priors for prior in row]


def _fixed(label: str, spec: Any) -> Any:
    """A field given as a number or an array of them, or None."""
    leaves = jax.tree.leaves(spec, is_leaf=densities.is_prior)
    if not leaves or not all(np.asarray(leaf).dtype.kind in "iuf" for leaf in leaves):
        return None
    return np.vectorize(lambda value: number(label, value))(spec)[()]


@dataclasses.dataclass(frozen=True)
class _Run:
    """Neighbouring entries of a field that have one prior."""

    name: str
    entry: int
    shape: tuple[int, ...]  # (entries, *the shape of one)
    columns: slice
    chart: Any  # the prior itself when it is jaxrj's own and constant, or else an Interval


class Layout:
    """The fields of an item, or the shared parameters. Most methods take vectors with leading axes."""

    def __init__(self, label: str, spec: Any, shared: Values | None = None) -> None:
        """`shared` holds prior draws of the parameters that these priors may depend on."""
        self.label, self.spec = label, spec
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.fixed: Values = {}
        self.runs: list[_Run] = []
        self.size = 0
        first = {name: values[0] for name, values in (shared or {}).items()}
        jax.eval_shape(lambda given: self._arrange(given, shared is not None), first)
        free = self._free(self.draw(np.random.default_rng(0), shared or {}, 1)[:, 0])
        low, self.centre, high = np.quantile(np.clip(free, -1e150, 1e150), [0.16, 0.5, 0.84], axis=0)
        self.scale = np.where(high > low, (high - low) / 2, 1.0)

    def _specs(self, shared: Values) -> Values:
        specs = self.spec(shared) if _is_function(self.spec) else self.spec
        if not isinstance(specs, Mapping):
            raise ValueError(f"{self.label} must be a dict from names to priors, not {specs!r}.")
        return {name: spec(shared) if _is_function(spec) else spec for name, spec in specs.items()}

    def _arrange(self, shared: Values, may_depend: bool) -> None:
        whole = _is_function(self.spec)
        named = self.spec.items() if isinstance(self.spec, Mapping) else ()
        functions = [name for name, spec in named if _is_function(spec)]
        self.depends = whole or bool(functions)
        if self.depends and not may_depend:
            raise ValueError(
                f"{self.label} holds a function. Only an item's priors may depend on parameters."
            )
        try:
            specs = self._specs(shared)
        except (KeyError, TypeError) as error:
            raise ValueError(
                f"A function in {self.label} failed with {error!r}. It must take the shared parameters "
                f"({', '.join(shared) or 'there are none'}), which are traced by JAX, and return a prior."
            ) from error
        for name, spec in specs.items():
            label, varies = f"{self.label}[{name!r}]", whole or name in functions
            if name not in functions and (value := _fixed(label, spec)) is not None:
                self.fixed[name] = value
                continue
            shape, priors = _entries(label, spec)
            own = {densities.value_shape(label, prior) for prior in {id(p): p for p in priors}.values()}
            if len(own) > 1:
                raise ValueError(f"{label} mixes priors of different shapes. Make them separate fields.")
            each, entry = own.pop(), 0
            self.shapes[name] = shape + each
            for _, equal in itertools.groupby(priors, id):
                count, prior = len(list(equal)), priors[entry]
                plain = isinstance(prior, Prior) and not varies
                chart = prior if plain else densities.Interval(densities.support(prior))
                columns = slice(self.size, self.size + count * math.prod(each))
                self.runs.append(_Run(name, entry, (count, *each), columns, chart))
                self.size, entry = columns.stop, entry + count

    def _priors(self, shared: Values) -> list[Any]:
        specs = self._specs(shared)
        return [_entries(run.name, specs[run.name])[1][run.entry] for run in self.runs]

    def _by_run(self, method: str, vector: Any) -> Any:
        parts = [getattr(run.chart, method)(vector[..., run.columns]) for run in self.runs]
        return namespace(vector).concatenate(parts, axis=-1) if parts else vector

    def _free(self, values: Any) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._by_run("unconstrain", values)

    def constrain(self, vector: Any) -> Any:
        """The fields' values, still side by side in one vector."""
        return self._by_run("constrain", self.centre + self.scale * vector)

    def unconstrain(self, values: Any) -> Any:
        return (self._free(values) - self.centre) / self.scale

    def log_slope(self, vector: Array) -> Array:
        """Of `constrain`, entry by entry."""
        return jnp.log(jnp.abs(jax.jvp(self.constrain, (vector,), (jnp.ones_like(vector),))[1]))

    def named(self, values: Any) -> Values:
        """The learnt fields in a vector of values."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        return {
            name: values[..., end - math.prod(shape) : end].reshape(values.shape[:-1] + shape)
            for (name, shape), end in zip(self.shapes.items(), ends, strict=True)
        }

    def with_fixed(self, values: Any) -> Values:
        """As `named`, with the fixed fields too."""
        xp, lead = namespace(values), values.shape[:-1]
        fixed = {name: xp.broadcast_to(value, lead + value.shape) for name, value in self.fixed.items()}
        return self.named(values) | fixed

    def is_moderate(self, values: Array) -> Array:
        """Whether no value is so large, or so near a bound, that arithmetic on it is bound to fail."""
        low, high = (
            np.array([run.chart.support for run in self.runs for _ in range(math.prod(run.shape))])
            .reshape(-1, 2)
            .T
        )
        return jnp.all((values - low > 1e-30) & (high - values > 1e-30) & (jnp.abs(values) < 1e30), axis=-1)

    def log_prior(self, vector: Array, shared: Values) -> Array:
        """The normalised log density of one vector."""
        free, total = self.centre + self.scale * vector, jnp.asarray(np.log(self.scale).sum())
        for run, prior in zip(self.runs, self._priors(shared), strict=True):
            part = free[run.columns]
            if isinstance(run.chart, Prior):
                total += jnp.sum(run.chart.free_logdensity(part))
            else:
                values, slope = jax.jvp(run.chart.constrain, (part,), (jnp.ones_like(part),))
                each = jax.vmap(lambda value, p=prior: densities.logdensity(p, value))(
                    values.reshape(run.shape)
                )
                total += jnp.sum(each) + jnp.sum(jnp.log(slope))
        return total

    def carry(self, vector: Array, old: Values, new: Values) -> tuple[Array, Array]:
        """Shift and scale a vector as its prior is by new shared parameters. Returns the log Jacobian too."""

        def shifted(vector: Array) -> Array:
            values, parts = self.constrain(vector), []
            for run, before, after in zip(self.runs, self._priors(old), self._priors(new), strict=True):
                follows = isinstance(before, Prior) and not isinstance(run.chart, Prior)
                part = values[run.columns]
                parts.append(after.constrain(before.unconstrain(part)) if follows else part)
            return self.unconstrain(jnp.concatenate(parts))

        moved, slope = jax.jvp(shifted, (vector,), (jnp.ones_like(vector),))
        return moved, jnp.log(jnp.abs(slope)).sum()

    def draw(self, rng: np.random.Generator, shared: Values, slots: int, count: int = 256) -> NDArray[Any]:
        """Values from the prior, `(count, slots, size)`, given `count` values of each shared parameter."""

        def given(shared: Values, rows: int) -> NDArray[Any]:
            parts = [
                densities.draw(rng, prior, (rows, slots, run.shape[0])).reshape(
                    rows, slots, math.prod(run.shape)
                )
                for run, prior in zip(self.runs, self._priors(shared), strict=True)
            ]
            return np.concatenate([np.empty((rows, slots, 0)), *parts], axis=-1)

        if not self.depends:
            return given({}, count)
        rows = ({name: values[row] for name, values in shared.items()} for row in range(count))
        return np.concatenate([given(row, 1) for row in rows])
