"""Ctrl-C at the command line. It is in force before the commands load, so this file imports little."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any

INTERRUPTED = 130
_received: list[int] = []


def was_interrupted() -> bool:
    return bool(_received)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C ends quietly, whatever error an extension module turns it into. A second one ends at once."""

    def interrupt(number: int, _: Any) -> None:
        _received.append(number)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        raise KeyboardInterrupt

    def swallowed(event: Any) -> None:
        """JAX runs code in garbage collections, where Python can only print an exception and go on."""
        if event.exc_type is not KeyboardInterrupt:
            return hook(event)
        os._exit(INTERRUPTED)

    handler, hook = signal.getsignal(signal.SIGINT), sys.unraisablehook
    if handler is signal.default_int_handler:  # a job in the background ignores the signal
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = swallowed
    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        if isinstance(error, KeyboardInterrupt) or _received:
            raise SystemExit(INTERRUPTED) from None
        raise
    finally:
        sys.unraisablehook = hook
        if handler is signal.default_int_handler:
            _received.clear()
            signal.signal(signal.SIGINT, handler)
