"""Several columns that change at the same places."""

import re
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxrj.changepoints.families.base import Family, Series
from jaxrj.jump.elementary import namespace
from jaxrj.jump.stream import Stream
from jaxrj.priors import Prior
from jaxrj.priors.settings import number, replace, settings


def _stacked(parts: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: np.stack([part[name] for part in parts], axis=-1) for name in parts[0]}


def _column(own: dict[str, NDArray[Any]], j: int) -> dict[str, NDArray[Any]]:
    return {name: values[:, j] if values.ndim > 1 else values for name, values in own.items()}


def _padded_stack(*tables: Any) -> NDArray[Any]:
    """Tables of different shapes are padded with zeros at their ends."""
    shape = map(max, zip(*map(np.shape, tables), strict=True))
    stack = np.zeros((len(tables), *shape), np.result_type(*tables))
    for j, table in enumerate(tables):
        stack[j, ...][tuple(slice(length) for length in np.shape(table))] = table
    return stack


@settings
class Columns(Family):
    """One family for each column of y, all of one kind. Column j's shared parameters are named "noise_j" and
    so on, and segments' own gain a last axis. A plain family given several columns is repeated like this.

    Args:
        each: the families, such as `[Gaussian()] * 3`.
        overlap: how many columns count as one, where their noise is correlated. It divides the log evidence.
    """

    each: Any
    overlap: Any = 1.0

    def __post_init__(self) -> None:
        each = tuple(self.each) if isinstance(self.each, list | tuple) else ()
        if len(each) < 2 or not all(isinstance(f, Family) and not isinstance(f, Columns) for f in each):
            raise ValueError(f"each must be a list of two or more families, not {self.each!r}.")
        if len({jax.tree.structure(family.with_defaults(None)) for family in each}) > 1:
            raise ValueError(
                "each must hold families of one kind, with the same options and the same kinds of prior. "
                "Only their numbers may differ."
            )
        vars(self).update(each=each, overlap=number("overlap", self.overlap, 0))

    @property
    def data_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.each[0].data_names

    @property
    def independent(self) -> bool:  # type: ignore[override]
        return self.each[0].independent

    @property
    def name(self) -> str:
        return self.each[0].name

    def describe(self) -> str:
        return self.each[0].describe()

    def with_defaults(self, series: Series | None) -> Self:
        if series is None:
            return replace(self, each=tuple(family.with_defaults(None) for family in self.each))
        if (count := series.y.size // len(series.y)) != len(self.each):
            raise ValueError(f"each has {len(self.each)} families, but y has {count}. Pass one a column.")
        settled = []
        for j, family in enumerate(self.each):
            try:
                settled.append(family.with_defaults(series.column(j)))
            except ValueError as error:
                raise ValueError(re.sub(r"^y\[(\d+)", rf"y[\1, {j}", str(error))) from None
        return replace(self, each=tuple(settled))

    def learnt(self) -> dict[str, Prior]:
        return {f"{name}_{j}": p for j, family in enumerate(self.each) for name, p in family.learnt().items()}

    def fixed(self, values: dict[str, Any]) -> Self:
        each = [
            family.fixed({name: values[f"{name}_{j}"] for name in vars(family) if f"{name}_{j}" in values})
            for j, family in enumerate(self.each)
        ]
        return replace(self, each=tuple(each))

    def guess(self, series: Series) -> dict[str, float]:
        guesses = [family.guess(series.column(j)) for j, family in enumerate(self.each)]
        return {f"{name}_{j}": value for j, guess in enumerate(guesses) for name, value in guess.items()}

    def tables(self, series: Series, size: int) -> Any:
        each = [family.tables(series.column(j), size) for j, family in enumerate(self.each)]
        return jax.tree.map(_padded_stack, *each)

    def _map(self, function: Callable[..., Any], columns: Any) -> Any:
        """`function(family, entry)` along the first axis of `columns`. It is compiled once for them all."""
        if namespace(*jax.tree.leaves((self.each, columns))) is jnp:
            families = jax.tree.map(lambda *leaves: jnp.stack(jnp.broadcast_arrays(*leaves)), *self.each)
            return jax.vmap(function)(families, columns)
        leaves, structure = jax.tree.flatten(columns)
        entries = [jax.tree.unflatten(structure, [leaf[j] for leaf in leaves]) for j in range(len(self.each))]
        results = map(function, self.each, entries)
        return jax.tree.map(lambda *leaves: np.stack(np.broadcast_arrays(*leaves)), *results)

    def summarise(self, tables: Any, start: Any, end: Any) -> Any:
        if namespace(start, end, *jax.tree.leaves(tables)) is jnp:
            return jax.vmap(lambda own: self.each[0].summarise(own, start, end))(tables)
        return self._map(lambda family, own: family.summarise(own, start, end), tables)

    def log_evidence(self, summary: Any) -> Any:
        return self._map(lambda family, own: family.log_evidence(own), summary).sum(axis=0) / self.overlap

    def log_common(self, tables: Any) -> Any:
        return self._map(lambda family, own: family.log_common(own), tables).sum(axis=0) / self.overlap

    def draw_segment(self, stream: Stream, summary: Any) -> dict[str, Any]:
        if namespace(*jax.tree.leaves(summary)) is jnp:  # where one trace serves every column
            streams, numbered = stream.fork(), (jnp.arange(len(self.each)), summary)
            drawn = self._map(lambda family, own: family.draw_segment(streams.at(own[0]), own[1]), numbered)
        else:
            drawn = self._map(lambda family, own: family.draw_segment(stream, own), summary)
        return {name: namespace(values).moveaxis(values, 0, -1) for name, values in drawn.items()}

    def draw_prior(self, rng: np.random.Generator, segments: int) -> dict[str, NDArray[Any]]:
        return _stacked([family.draw_prior(rng, segments) for family in self.each])

    def draw_data(
        self, rng: np.random.Generator, own: dict[str, NDArray[Any]], series: Series
    ) -> NDArray[Any]:
        columns = [family.draw_data(rng, _column(own, j), series) for j, family in enumerate(self.each)]
        return np.stack(columns, axis=1)

    def log_density(self, own: dict[str, NDArray[Any]], series: Series) -> NDArray[Any]:
        columns = [
            family.log_density(_column(own, j), series.column(j)) for j, family in enumerate(self.each)
        ]
        return np.stack(columns, axis=1)

    def residuals(self, series: Series, edges: NDArray[Any]) -> NDArray[Any] | None:
        columns = [family.residuals(series.column(j), edges) for j, family in enumerate(self.each)]
        return None if columns[0] is None else np.stack(columns, axis=1)
