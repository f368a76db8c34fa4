"""The files that a command writes, checked before any work is done."""

import contextlib
import dataclasses
import io
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from jaxrj.cli.process import say, warn
from jaxrj.results.atomic import replacing

_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".eps")


@dataclasses.dataclass(frozen=True)
class Outputs:
    source: str
    plot: str | None = None
    save: str | None = None

    def __post_init__(self) -> None:
        paths = {
            name: path for name, path in (("--plot", self.plot), ("--save", self.save)) if path is not None
        }
        for name, path in paths.items():
            _check(name, path, self.source)
        if len({_full(path) for path in paths.values()}) < len(paths):
            raise ValueError("--plot and --save name the same file. Give each its own.")
        if self.plot and Path(self.plot).suffix.lower() not in _FORMATS:
            raise ValueError(f"--plot {self.plot} must end in one of {', '.join(_FORMATS)}.")

    def for_groups(self, labels: Iterable[str]) -> dict[str, "Outputs"]:
        """fit.png becomes fit-a.png, fit-b.png, …, with labels made safe and distinct as file names."""
        each, used = {}, set()
        for label in labels:
            tag = safe = re.sub(r"[^\w.-]+", "_", label)[:50]
            copy = 1
            while tag.casefold() in used:
                copy += 1
                tag = f"{safe}-{copy}"
            used.add(tag.casefold())
            paths = [p and str(Path(p).with_stem(f"{Path(p).stem}-{tag}")) for p in (self.plot, self.save)]
            each[label] = Outputs(self.source, *paths)
        return each

    def write(self, fit: Any, draw: Callable[[], Any], quiet: bool, replace: bool = True) -> bool:
        """Returns whether all went well. One that fails is named, and doesn't stop the other."""
        whole = True
        for path, write in (self.save, fit.save), (self.plot, lambda path: _write_figure(draw, path)):
            if not path:
                continue
            if not replace and _full(path).exists():
                warn(f"{path} is left as it was, since the run was interrupted.")
                continue
            try:
                write(path)
            except (OSError, ValueError, MemoryError) as error:
                cause = getattr(error, "strerror", None) or str(error).rstrip(".") or "out of memory"
                say(f"Error: {path} can't be written: {cause}. Any earlier file is as it was.", sys.stderr)
                whole = False
            else:
                whole &= quiet or say(f"Wrote {path}.")
        return whole


def _write_figure(draw: Callable[[], Any], path: str) -> None:
    import matplotlib

    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    figure, picture = draw(), io.BytesIO()
    figure.savefig(picture, format=Path(path).suffix[1:].lower(), dpi=130)
    plt.close(figure)
    with replacing(path) as file:
        file.write(picture.getbuffer())


def _full(path: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _is_source(target: Path, source: str) -> bool:
    """Under any name: through a link, or redirected to standard input."""
    with contextlib.suppress(OSError):
        return os.path.samestat(
            target.stat(), os.stat(sys.stdin.fileno() if source == "-" else _full(source))
        )
    return False


def _check(option: str, path: str, source: str) -> None:
    target = _full(path)
    if path == "-" or path.endswith(os.sep) or (target.exists() and not target.is_file()):
        raise ValueError(f"{option} needs the name of a file, and {path!r} is not one.")
    if _is_source(target, source):
        raise ValueError(f"{option} {path} would overwrite the input. Choose another name.")
    if not target.parent.is_dir():
        raise ValueError(f"{option} {path}: there is no folder {Path(path).parent}. Create it first.")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
        if target.exists():
            target.open("ab").close()
    except OSError as error:
        raise ValueError(
            f"{option} {path} can't be written: {error.strerror}. Choose another place."
        ) from None
