"""The finished part of a study, in a JSON file that is replaced whole after each batch."""

import json
import os
from typing import Any

import jax

from jaxrj.priors.settings import encode
from jaxrj.results import atomic

FORMAT = 1


def fingerprint(value: Any) -> str:
    """Equal for equal settings in any process, so an object that JSON can't hold is known by its class."""
    return json.dumps(encode(value), sort_keys=True, default=lambda other: type(other).__qualname__)


def _stated(text: str) -> Any:
    """A fingerprint less the fields that are None, so that a later release's new options don't change it."""
    return json.loads(
        text, object_hook=lambda fields: {name: x for name, x in fields.items() if x is not None}
    )


class Ledger:
    """`results` maps a piece of work to what it gave. With no path, nothing is kept."""

    def __init__(self, path: str | os.PathLike[str] | None, **settings: Any) -> None:
        self._path = None if path is None else atomic.destination(path)
        self._settings: dict[str, str] = {}
        self.results: dict[str, Any] = {}
        if self._path and self._path.exists():
            try:
                saved = json.loads(self._path.read_text(encoding="utf-8"))
                version, self._settings, self.results = saved["format"], saved["settings"], saved["results"]
            except (ValueError, KeyError, TypeError) as error:
                raise self._refuse("is truncated, damaged or not a study's") from error
            if version > FORMAT:
                raise self._refuse("is from a newer jaxrj")
        for name, value in settings.items():
            self.require(name, value)

    def _refuse(self, reason: str) -> ValueError:
        return ValueError(
            f"checkpoint {self._path} {reason}. It is left as it is: give another path, or delete it."
        )

    def require(self, name: str, value: Any) -> None:
        """Note a setting, and refuse a file in which it was something else."""
        now = fingerprint(value) if self._path else None
        if now and (was := self._settings.setdefault(name, now)) != now and _stated(was) != _stated(now):
            raise self._refuse(f"belongs to a study that differs in its {name}")

    def require_same_options(self, name: str, value: Any) -> None:
        """Refuse a file from a release in which this setting had other options, even if they are left out."""
        if self._path and self._settings[name] != fingerprint(value):
            raise self._refuse(
                f"can't be extended, as its {name} had other defaults in the jaxrj that began it"
            )

    def add(self, key: str, result: Any) -> None:
        self.results[key] = result
        if self._path and not jax.process_index():
            saved = {"format": FORMAT, "settings": self._settings, "results": self.results}
            with atomic.replacing(self._path, repeated=True) as file:
                file.write(json.dumps(saved).encode())
