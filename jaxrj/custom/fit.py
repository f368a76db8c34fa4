"""What a user's model returns. Items have no labels, so every answer here ignores their order."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.custom import densities
from jaxrj.jump import compiled
from jaxrj.jump.runtime import double_precision
from jaxrj.priors.settings import integer, replace
from jaxrj.results import text
from jaxrj.results.caveats import noted
from jaxrj.results.fit import Fit
from jaxrj.results.record import Arrays
from jaxrj.run import inputs

if TYPE_CHECKING:
    import xarray

_MOST_ROWS = 20


def _described(spec: Any) -> Any:
    """A model's priors as a file can hold them: the user's own are reduced to their names."""
    if isinstance(spec, dict):
        return {name: _described(entry) for name, entry in spec.items()}
    if isinstance(spec, list | tuple):
        return [_described(entry) for entry in spec]
    if densities.is_built_in(spec) or isinstance(spec, str | int | float):
        return spec
    return getattr(spec, "__qualname__", type(spec).__name__)


class ModelFit(Fit):
    """A posterior over sets of items. Each field is in `draws` as `(chains, draws, k_max, ...)`, padded with
    NaN. A saved fit opens without the user's functions, which `model` then only names."""

    kind = "custom"

    def _prefixed(self, prefix: str) -> Arrays:
        return {name.removeprefix(prefix): x for name, x in self.results.items() if name.startswith(prefix)}

    def _flat(self) -> tuple[Arrays, NDArray[Any]]:
        """The kept draws' items, `(draws, k_max, ...)`, and which are active."""
        k = self.scalars["k"][:, self.kept].ravel()
        items = {name: values.reshape(len(k), *values.shape[2:]) for name, values in self.states.items()}
        return items, np.arange(self.model.k_max) < k[:, None]

    def _field(self, name: str) -> str:
        if name not in self.states:
            raise ValueError(f"The items have no field {name!r}. They have {', '.join(self.states)}.")
        return name

    def pooled(self, name: str) -> NDArray[Any]:
        """One field of every item in every kept draw, `(items, ...)`. Rows match from field to field."""
        items, active = self._flat()
        return items[self._field(name)][active]

    def sorted_items(self, k: int | None = None, by: str | None = None) -> Arrays:
        """The draws with exactly `k` items, as `(draws, k, ...)` for each field, in order of the field `by`.

        By default k is the most probable, and the field is the one that tells the items apart best.
        """
        items, active = self._flat()
        seen = np.unique(active.sum(axis=1))
        k = int(seen[self.k_probability[seen].argmax()]) if k is None else integer("k", k)
        if not (chosen := active.sum(axis=1) == k).any():
            raise ValueError(f"No kept draw has k = {k}. See fit.k_probability for those that occur.")
        items = {name: values[chosen, :k] for name, values in items.items()}
        if not k:
            return items
        keys = {name: values.reshape(len(values), k, -1)[..., 0] for name, values in items.items()}

        def blur(name: str) -> float:
            ranks = keys[name].ravel().argsort().argsort().reshape(-1, k)
            return float(np.sort(ranks, axis=1).var(axis=0).mean())

        order = keys[min(keys, key=blur) if by is None else self._field(by)].argsort(axis=1)
        return {name: values[np.arange(len(order))[:, None], order] for name, values in items.items()}

    def evaluate(self, function: Callable[..., Any], most: int | None = 4000) -> Any:
        """`function(items, active, shared)` at up to `most` evenly spread draws, along a new first axis.

        It is written like the likelihood, in `jax.numpy`, and may return any pytree of arrays.
        """
        items, active = self._flat()
        rows = np.arange(len(active))
        if most is not None and integer("most", most, 1) < len(rows):
            rows = np.linspace(0, len(rows) - 1, most).astype(int)
        active, fixed = active[rows], self._prefixed("fixed.")
        padded = {}
        for name, padding in self._prefixed("padding.").items():
            mask = active.reshape(active.shape + (1,) * (padding.ndim - 1))
            padded[name] = np.where(mask, items[name][rows] if name in items else padding, padding)
        shared = {
            name: np.concatenate(self.scalars[name][:, self.kept])[rows] for name in self.notes["shared"]
        }

        def each(given: tuple[Arrays, Any, Arrays]) -> Any:
            return function(given[0], given[1], given[2] | fixed)

        with double_precision():
            values = compiled.jit(lambda draws: jax.lax.map(each, draws, batch_size=32))(
                (padded, active, shared)
            )
        return jax.tree.map(np.asarray, values)

    def mean(self, function: Callable[..., Any]) -> Any:
        """The posterior mean of `function(items, active, shared)`."""
        return jax.tree.map(lambda values: values.mean(axis=0), self.evaluate(function))

    def interval(self, function: Callable[..., Any], probability: float = 0.9) -> Any:
        """The ends, `(2, ...)`, of each entry's central interval, for `function(items, active, shared)`."""
        ends = inputs.central(probability)
        return jax.tree.map(lambda x: np.quantile(x.astype(float), ends, axis=0), self.evaluate(function))

    def _describe_items(self) -> list[str]:
        items = {name: values for name, values in self.sorted_items().items() if values.ndim == 2}
        k = max((values.shape[1] for values in items.values()), default=0)
        if not 0 < k <= _MOST_ROWS:
            return []
        columns = [
            [
                f"{mid:.4g} ({low:.4g} to {high:.4g})"
                for mid, low, high in np.quantile(values, [0.5, 0.05, 0.95], axis=0).T
            ]
            for values in items.values()
        ]
        rows = [list(row) for row in zip(*columns, strict=True)]
        return [
            f"Given k = {k}, the items in order (median and 90% interval):",
            *text.table(list(items), rows),
        ]

    def _findings(self) -> list[dict[str, str]]:
        found = super()._findings()
        if (edge := self.k_probability[-1]) > 0.01 and np.count_nonzero(self.k_probability) > 1:
            finding = f"P(k = k_max) is {edge:.2f}, so k_max = {self.model.k_max} shapes the answer."
            found.insert(0, noted("k_max", finding, "Raise it, unless that is a real limit.", ""))
        return found

    def summary(self) -> str:
        lines = [self.describe_count("items"), *self._describe_items(), *self.describe_parameters()]
        return "\n".join([*lines, *self.describe_caveats(), self.verdict()])

    def plot(self, curve: Callable[..., Any] | None = None) -> Any:
        """P(k), the pooled items and the shared parameters.

        `curve(items, active, shared)`, with a value for each x, is drawn with its band over the data.
        """
        from jaxrj.plots.custom import plot_model

        return plot_model(self, curve)

    def to_datatree(self) -> "xarray.DataTree":
        model = replace(self.model, item=_described(self.model.item), shared=_described(self.model.shared))
        return Fit.to_datatree(dataclasses.replace(self, model=model))
