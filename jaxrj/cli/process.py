"""A command as a process: its streams, its exit status, and the settings that are the whole process's."""

import contextlib
import functools
import gc
import glob
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import typer

from jaxrj.cli.interrupts import interruptible

DONE, BAD_INPUT, NOT_CONVERGED = 0, 2, 3
_UNREADABLE = "Error reading persistent compilation cache"


def say(text: str, stream: TextIO | None = None) -> bool:
    """Print plain text. A failure doesn't stop files from being written, and returns False, unless it is only
    that the reader has gone, as `head` does."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            say(f"Error: the output can't be written: {error.strerror}.", sys.stderr)
            return False
    return True


def warn(message: Any, *_: Any, **__: Any) -> None:
    if damaged := re.match(_UNREADABLE + r" entry for '([^']+)'", str(message)):
        _forget(damaged[1])
    else:
        say(f"Warning: {message}", sys.stderr)


def _forget(program: str) -> None:
    """JAX never replaces an entry of its cache, even one that it can't read. It names only the program, so
    all of that program's entries go, and the one in hand is then written afresh."""
    import jax

    for entry in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{glob.escape(program)}-*-cache"):
        with contextlib.suppress(OSError):
            entry.unlink()


def guarded(command: Callable[..., int]) -> Callable[..., None]:
    """Turn what a command returns or raises into an exit status, and its warnings into single lines."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with interruptible(), warnings.catch_warnings():
                warnings.showwarning = warn
                warnings.filterwarnings("always", _UNREADABLE)
                warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
                logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it complains of a read-only home
                status = command(**arguments)
        except (ValueError, OSError, MemoryError) as error:
            say(f"Error: {str(error) or 'out of memory. Try fewer --chains.'}", sys.stderr)
            status = BAD_INPUT
        raise typer.Exit(status)

    return run


def cache_folder() -> Path | None:
    """Where compiled programs are kept, if the user has a place that can be written to."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(base, "jaxrj")
    if not folder.is_absolute():
        return None
    with contextlib.suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


def start_jax() -> None:
    """Load JAX, keeping every compiled program for the next command."""
    gc.set_threshold(100_000)  # importing and tracing make many objects and little garbage
    import jax

    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR") or cache_folder()
    if folder:
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)
    gc.freeze()
