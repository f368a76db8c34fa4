"""What a reader of a fit must know before trusting it."""

import abc
from typing import Any, NamedTuple


class Caveat(NamedTuple):
    """A short `code` for programs, and a `message` for people, which ends with the remedy."""

    code: str
    message: str


def noted(code: str, finding: str, python: str = "", command: str | None = None) -> dict[str, str]:
    """A caveat as a fit's notes keep it, with a remedy for Python and one for the command line."""
    return {
        "code": code,
        "finding": finding,
        "python": python,
        "command": python if command is None else command,
    }


class Qualified(abc.ABC):
    """A result that has caveats. Those found as it was made are in its `notes`."""

    notes: dict[str, Any]

    @abc.abstractmethod
    def _findings(self) -> list[dict[str, str]]:
        """The caveats that follow from the result itself, as `noted` gives them."""

    @property
    def caveats(self) -> list[Caveat]:
        """All that a reader must know before trusting the result."""
        return self.caveats_for("python")

    def caveats_for(self, interface: str) -> list[Caveat]:
        """With remedies for "python" or for the "command" line."""
        found = *self.notes.get("caveats", ()), *self._findings()
        return [Caveat(c["code"], f"{c['finding']} {c[interface]}".strip()) for c in found]

    def describe_caveats(self, interface: str = "python") -> list[str]:
        """For a summary, whose verdict speaks of convergence."""
        return [f"Caveat: {c.message}" for c in self.caveats_for(interface) if c.code != "not converged"]
