"""What a user's model says: its likelihood and priors, checked and laid out. It knows of no sampler."""

import collections
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import numpy as np

from jaxrj.custom import densities
from jaxrj.custom.layout import Layout
from jaxrj.custom.target import Target
from jaxrj.jump.runtime import double_precision
from jaxrj.priors import UniformCount
from jaxrj.priors.counts import COUNT_NAMES, count_prior
from jaxrj.priors.settings import integer

_RESERVED = ("k", "chain", "draw", *COUNT_NAMES, "log-likelihood", "item sums")
_REMEMBERED = 32
_LAYOUTS: collections.OrderedDict[Any, tuple[Layout, Layout]] = collections.OrderedDict()


def _copy(spec: Any) -> Any:
    """So that later edits to the user's dicts, lists and arrays change nothing."""
    if isinstance(spec, np.ndarray | np.generic | jax.Array):
        return spec.tolist()
    if isinstance(spec, Mapping):
        return {name: _copy(entry) for name, entry in spec.items()}
    return [_copy(entry) for entry in spec] if isinstance(spec, list | tuple) else spec


def _identity(spec: Any) -> Any:
    if isinstance(spec, dict):
        return tuple((name, _identity(entry)) for name, entry in spec.items())
    if isinstance(spec, list):
        return list, *map(_identity, spec)
    return (type(spec), spec) if isinstance(spec, int | float) or densities.is_built_in(spec) else id(spec)


def _layouts(item: Any, shared: Any) -> tuple[Layout, Layout]:
    """Equal priors get the same layouts, so that a model written out twice is compiled once."""
    key = _identity(item), _identity(shared)
    if key not in _LAYOUTS:
        with double_precision():
            common = Layout("shared", shared)
            drawn = common.with_fixed(common.draw(np.random.default_rng(0), {}, 1)[:, 0])
            _LAYOUTS[key] = Layout("item", item, drawn), common
        if len(_LAYOUTS) > _REMEMBERED:
            _LAYOUTS.popitem(last=False)
    return _LAYOUTS[key]


@dataclasses.dataclass(frozen=True)
class ModelDescription:
    """The fields of `Model`, which documents them."""

    loglikelihood: Callable[..., Any]
    item: Any
    shared: Any = None
    count: Any = None
    k_max: int = 16
    simulate: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if not callable(self.loglikelihood):
            raise ValueError(
                "loglikelihood must be a function of (items, active, shared, y, x), "
                f"not {self.loglikelihood!r}."
            )
        if self.simulate is not None and not callable(self.simulate):
            raise ValueError(
                f"simulate must be a function of (key, items, active, shared, x), not {self.simulate!r}."
            )
        vars(self).update(
            item=_copy(self.item),
            shared=_copy({} if self.shared is None else self.shared),
            count=count_prior(self.count, UniformCount()),
            k_max=integer("k_max", self.k_max, 1),
        )
        if not np.isfinite(self.log_count()).any():
            raise ValueError(f"count allows no k up to k_max, {self.k_max}. Raise k_max.")
        item, shared = _layouts(self.item, self.shared)
        if not item.size:
            raise ValueError('item needs a field with a prior, as in item={"height": priors.Normal(0, 1)}.')
        names = [*item.shapes, *item.fixed, *shared.shapes, *shared.fixed]
        for name in names:
            if not isinstance(name, str) or not name or "/" in name:
                raise ValueError(f"The names in item and shared must be text with no '/', not {name!r}.")
            if name in _RESERVED or names.count(name) > 1:
                raise ValueError(
                    f"The name {name!r} in item or shared is taken in fit.draws. Choose another."
                )

    def log_count(self) -> Any:
        return np.asarray(self.count.log_weight(np.arange(self.k_max + 1), self.k_max), float)

    def target(self) -> Target:
        return Target(self.loglikelihood, *_layouts(self.item, self.shared), self.k_max)

    def for_simulation(self, x: Any = None) -> Self:
        """The model that `simulate` draws from, which is this one: no prior depends on the data."""
        return self
