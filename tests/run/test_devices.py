"""The same fits on one device, on several, and in two processes."""

import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import jaxrj
from tests.run.toy import Walk, same

SCRIPT = """
import pickle, sys, jax
out, rank, address = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", 1 + 2 * int(rank) if address else 3)  # hosts need not be alike
if address:
    jax.distributed.initialize(
        address, 2, int(rank), coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
from tests.run.test_devices import fits
with open(f"{out}/{rank}.pickle", "wb") as file:
    pickle.dump((jax.device_count(), fits(f"{out}/run.checkpoint")), file)
"""


def fits(checkpoint=None):
    one = jaxrj.sample(Walk(capacity=4), [5.0, 7.0], chains=80, checkpoint=checkpoint)
    return [one, *jaxrj.sample_many(Walk(), [[1.0, 2.0], [3.0, 4.0], [8.0, 9.0]], chains=16)]


@pytest.mark.parametrize(("processes", "devices"), [(1, 3), (2, 4)])
def test_the_split_of_the_work_changes_nothing(tmp_path, processes, devices):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}" if processes > 1 else ""
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    jobs = [
        subprocess.Popen(
            [sys.executable, "-c", SCRIPT, str(tmp_path), str(rank), address],
            cwd=Path(__file__).parents[2],
            env=environment | {"JAX_PLATFORMS": "cpu"},
        )
        for rank in range(processes)
    ]
    try:
        assert [job.wait(240) for job in jobs] == [0] * processes
    finally:
        for job in jobs:
            job.kill()
    expected = fits()
    for rank in range(processes):
        count, found = pickle.loads((tmp_path / f"{rank}.pickle").read_bytes())
        assert count == devices
        for one, other in zip(expected, found, strict=True):
            same(one, other)


CHOSEN = """
import jax, jaxrj
from jaxrj.run import chunk
from tests.run.toy import Walk
jax.config.update("jax_num_cpu_devices", 2)
used, run = set(), chunk.run_chunk
def watched(*arguments):
    output = run(*arguments)
    used.update(output.states.devices(), [jax.numpy.zeros(1).device])
    return output
chunk.run_chunk = watched
with jax.default_device(chosen := jax.devices()[1]):
    jaxrj.sample(Walk(), [5.0, 7.0])
    jaxrj.sample_many(Walk(), [[5.0, 7.0]] * 3)
assert used == {chosen}, used
"""

FORKED = """
import multiprocessing, jaxrj
from tests.run.toy import Walk
def converged(_):
    return jaxrj.sample(Walk(), [5.0, 7.0]).converged
def in_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.map_async(converged, [0]).get(100)
jaxrj.sample
assert in_pool() == [True]
converged(0)
try:
    in_pool()
except RuntimeError as error:
    assert '"spawn"' in str(error)
else:
    raise AssertionError("the fork went unnoticed")
assert converged(0)
"""


@pytest.mark.parametrize("script", [CHOSEN, FORKED], ids=["the default device", "a fork"])
def test_workers_respect(script):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        env=environment,
        check=True,
        timeout=240,
    )
