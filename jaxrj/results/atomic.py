"""Writing a file so that it is either whole and new, or as it was."""

import contextlib
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def destination(path: str | os.PathLike[str]) -> Path:
    """The file that `path` names, through any links."""
    target = Path(path).expanduser().resolve()
    if (target.exists() and not target.is_file()) or not target.parent.is_dir():
        raise ValueError(f"Can't save to {path}: give a file name in a folder that exists.")
    return target


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], repeated: bool = False) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path`, with its owner and permissions, once it is whole and on
    the disk. One that is `repeated`, as a checkpoint is, also clears away what a kill left behind."""
    target = destination(path)
    label = uuid.uuid5(uuid.NAMESPACE_URL, ascii(target.name)) if repeated else uuid.uuid4()
    partial = target.with_name(f".{label.hex}.partial")
    try:
        partial.unlink(missing_ok=True)
        if old := target.stat() if target.exists() else None:
            target.open("ab").close()  # a file that may not be written may not be replaced either
        mode = 0o600 if old else 0o666
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old:
                _imitate(partial, old)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _imitate(path: Path, old: os.stat_result) -> None:
    """As far as this user and this file system allow."""
    for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
        with contextlib.suppress(OSError):
            os.chown(path, *owner)
    with contextlib.suppress(OSError):
        path.chmod(stat.S_IMODE(old.st_mode))
