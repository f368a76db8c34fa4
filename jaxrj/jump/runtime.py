"""What all work in JAX needs of its thread and its process."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import jax

_started_in: int | None = None  # the process that JAX's threads belong to, noted when it forks


def _before_fork() -> None:
    from jax._src.xla_bridge import backends_are_initialized  # every public way to ask would start them

    global _started_in
    if _started_in is None and backends_are_initialized():
        _started_in = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)


@contextlib.contextmanager
def double_precision(device: Any = None) -> Iterator[None]:
    """JAX's settings are per thread, so a worker thread passes the `device` that it is to use by default."""
    if _started_in not in (None, os.getpid()):
        raise RuntimeError(
            "This process was forked after JAX had started, and JAX would hang in it. Start the pool from "
            'multiprocessing.get_context("spawn"), or use jaxrj.sample_many, which runs on every core.'
        )
    with jax.enable_x64(True), jax.default_device(device or jax.default_device.value):
        yield
