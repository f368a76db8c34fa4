"""Settings that users name: frozen dataclasses that pass through `jit`, and into files without pickle."""

import dataclasses
import math
import numbers
from collections.abc import Callable
from typing import Any, dataclass_transform

import jax

_CLASSES: dict[str, type] = {}


def static(default: Any) -> Any:
    """Declare a field that selects code. Every other field is data: changing it doesn't recompile."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def settings[T](cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass and a pytree. `__post_init__` sees users' values, never tracers."""
    cls = dataclasses.dataclass(frozen=True)(cls)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]

    def flatten(value: T) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(value, name) for name in traced], tuple(getattr(value, name) for name in fixed)

    def unflatten(choices: tuple[Any, ...], leaves: Any) -> T:
        value = object.__new__(cls)
        vars(value).update(zip(fixed + traced, (*choices, *leaves), strict=True))
        return value

    jax.tree_util.register_pytree_node(cls, flatten, unflatten)
    _CLASSES[_label(cls)] = cls
    return cls


def replace[T](value: T, **changes: Any) -> T:
    """A copy with some fields changed and no validation, so that the new values may be tracers."""
    copy = object.__new__(type(value))
    vars(copy).update(vars(value), **changes)
    return copy


def number(name: str, value: Any, above: float = -math.inf, below: float = math.inf) -> float:
    """`value` as a float strictly between the bounds, or a ValueError that names the argument."""
    if any(isinstance(x, jax.core.Tracer) for x in (value, above, below)):
        return value  # a prior built from other parameters, under jit
    scalar = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(scalar, numbers.Real) and above < float(scalar) < below:
        return float(scalar)
    bounds = [f"{word} {x:g}" for word, x in (("above", above), ("below", below)) if math.isfinite(x)]
    raise ValueError(f"{name} must be a finite number {' and '.join(bounds)}".strip() + f", not {value!r}.")


def integer(name: str, value: Any, least: int = 0) -> int:
    """`value` as an int of at least `least`, or a ValueError that names the argument."""
    scalar = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(scalar, int) and not isinstance(scalar, bool) and scalar >= least:
        return scalar
    raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")


def choice(name: str, value: Any, options: tuple[Any, ...]) -> None:
    if value not in options:
        raise ValueError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}.")


def _label(cls: type) -> str:
    """The name in saved files: the public namespace, so that moving a class between files is free."""
    parts = cls.__module__.split(".")
    if parts[0] != "jaxrj":
        return f"{cls.__module__}.{cls.__qualname__}"
    spaces = [part for part in parts if part in ("priors", "families", "kernels", "marginals", "components")]
    return ".".join([*spaces[:1], cls.__name__])


def encode(value: Any, inner: Callable[[Any], Any] | None = None) -> Any:
    """Settings as plain JSON values. A function can't be saved, and is stored as its name.

    `inner` encodes what `value` holds, for a caller that knows of more kinds of value."""
    inner = inner or encode
    if _label(type(value)) in _CLASSES:
        return {"class": _label(type(value)), "fields": inner(vars(value))}
    if isinstance(value, dict):
        return {name: inner(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if callable(value):
        return getattr(value, "__qualname__", type(value).__name__)
    return value.tolist() if hasattr(value, "tolist") else value


def decode(value: Any, inner: Callable[[Any], Any] | None = None) -> Any:
    """Undo `encode`. Nothing is imported or run: a class that isn't defined yet stays a dict."""
    inner = inner or decode
    if isinstance(value, list):
        return tuple(inner(item) for item in value)
    if not isinstance(value, dict):
        return value
    if value.keys() == {"class", "fields"} and value["class"] in _CLASSES:
        return replace(object.__new__(_CLASSES[value["class"]]), **inner(value["fields"]))
    return {name: inner(item) for name, item in value.items()}
