"""The progress bar, on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator

Report = Callable[[str, int, int], None]


@contextlib.contextmanager
def progress_bar(show: bool | None) -> Iterator[Report]:
    """Yields `report(stage, done, total)`. With `show=None` the bar appears only on a terminal."""
    if not (sys.stderr.isatty() if show is None else show):
        yield lambda stage, done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=not show, redirect_stdout=False) as bar:
        task = bar.add_task("Compiling", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)
