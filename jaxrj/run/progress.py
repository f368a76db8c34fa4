"""Progress on standard error: a bar on a terminal, and elsewhere a line now and then."""

import contextlib
import datetime
import sys
import threading
import time
from collections.abc import Callable, Iterator

Report = Callable[[str, int, int], None]

_FIRST_LINE, _LONGEST_SILENCE = 20.0, 300.0  # seconds; the silences double from one to the other


def silent(stage: str, done: int, total: int) -> None:
    pass


@contextlib.contextmanager
def _lines() -> Iterator[Report]:
    """From a thread of their own, so that a long compilation or one slow series isn't silent."""
    began, finished, latest = time.monotonic(), threading.Event(), ["Starting"]

    def log() -> None:
        silence = _FIRST_LINE
        while not finished.wait(silence):
            elapsed = time.monotonic() - began
            with contextlib.suppress(OSError):
                line = f"jaxrj: {datetime.timedelta(seconds=round(elapsed))} {latest[0]}"
                print(line, file=sys.stderr, flush=True)
            silence = min(elapsed, _LONGEST_SILENCE)

    def report(stage: str, done: int, total: int) -> None:
        latest[0] = f"{stage} {done:,}/{total:,}"

    threading.Thread(target=log, daemon=True).start()
    try:
        yield report
    finally:
        finished.set()


@contextlib.contextmanager
def _bar(stays: bool) -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=not stays, redirect_stdout=False) as bar:
        task = bar.add_task("Compiling", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)


@contextlib.contextmanager
def progress_bar(show: bool | None) -> Iterator[Report]:
    """Yields `report(stage, done, total)`. With `show=None` the bar appears only on a terminal."""
    wanted, terminal = show is None or show, sys.stderr is not None and sys.stderr.isatty()
    displays = [_bar(bool(show))] if show or (wanted and terminal) else []
    displays += [_lines()] if wanted and not terminal else []
    with contextlib.ExitStack() as stack:
        reports = [stack.enter_context(display) for display in displays]

        def report(stage: str, done: int, total: int) -> None:
            for each in reports:
                each(stage, done, total)

        yield report
