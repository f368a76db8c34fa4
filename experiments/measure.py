"""Clocks and tables shared by the benchmarks."""

import json
import os
import resource
import subprocess
import sys
import time
from typing import Any, NamedTuple


class Timed(NamedTuple):
    result: Any
    wall: float
    cpu: float  # over all threads


def timed(function, *arguments, **options):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return Timed(result, time.perf_counter() - wall, time.process_time() - cpu)


def peak_gigabytes():
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def in_new_process(script, *arguments, cores=None):
    """The JSON that `script` prints last, run on its own so that memory and compilation are its own."""
    pin = cores and (lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores]))
    output = subprocess.check_output(
        [sys.executable, script, *map(str, arguments)], preexec_fn=pin, text=True
    )
    return json.loads(output.splitlines()[-1])


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
