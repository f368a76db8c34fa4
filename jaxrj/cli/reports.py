"""A fit's answers as text, JSON and a figure."""

import dataclasses
import json
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import jaxrj
from jaxrj.cli.interrupts import INTERRUPTED, was_interrupted
from jaxrj.cli.outputs import Outputs
from jaxrj.cli.process import BAD_INPUT, DONE, NOT_CONVERGED, say


@dataclasses.dataclass(frozen=True)
class Report:
    fit: Any
    lines: list[str]
    fields: dict[str, Any]
    draw: Callable[[], Any]

    def text(self) -> str:
        return "\n".join([*filter(None, [self.fit.notes.get("read")]), *self.lines])

    def record(self) -> dict[str, Any]:
        return {"read": self.fit.notes.get("read")} | self.fields

    def write(self, outputs: Outputs, quiet: bool = False) -> int:
        """Write the files, and return the exit status."""
        interrupted = was_interrupted()
        if not outputs.write(self.fit, self.draw, quiet, replace=not interrupted):
            return BAD_INPUT
        return INTERRUPTED if interrupted else DONE if self.fields.get("converged", True) else NOT_CONVERGED

    def deliver(self, outputs: Outputs, as_json: bool = False) -> int:
        """Print, and then `write`."""
        printed = say(to_json(self.record()) if as_json else self.text())
        status = self.write(outputs, quiet=as_json)
        return status if printed else BAD_INPUT


def until_interrupted(sample: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """What `sample` returns, or on Ctrl-C what it had drawn, if anything."""
    try:
        return sample(*arguments, **options)
    except jaxrj.Interrupted as interrupt:
        if not interrupt.has_draws:
            raise
        say("Interrupted. The draws so far follow; Ctrl-C again ends at once.", sys.stderr)
        return interrupt.fit


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple) or np.ndim(value):
        return [_plain(item) for item in value]
    if isinstance(value, np.datetime64):
        return str(value)
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any) -> str:
    """Strict JSON: dates are ISO text, durations are seconds, and a number that isn't finite is null."""
    return json.dumps(_plain(value), indent=2, allow_nan=False)


def refuse_group(label: str, why: Any) -> None:
    say(f"Error: group {label!r} can't be fitted: {why}", sys.stderr)
