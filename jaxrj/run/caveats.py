"""What a reader of a fit must know before trusting it."""

from typing import NamedTuple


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
