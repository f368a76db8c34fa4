"""A CPU runs the built-in samplers as one kernel, without which they are several times slower."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from jaxrj.jump import compiled

SCRIPT = """
import sys, jax, numpy, jaxrj
from jaxrj.jump import compiled

def sorts(x):
    return jax.lax.fori_loop(0, x[0].astype(int), lambda _, x: jax.numpy.sort(-x), x)

jaxrj.sample(jaxrj.Changepoints(jaxrj.families.Exponential()), numpy.arange(1.0, 30), draws=1, warmup=1)
print("then one that can't be", file=sys.stderr, flush=True)
compiled.jit(compiled.as_one_kernel(sorts), one_kernel=True)(numpy.arange(5.0))
"""


def test_xla_does_not_fall_back_to_tasks():
    """XLA says so only in its log. The second program shows that the log is being read."""
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "thunk_emitter=3"}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    sampler, other = done.stderr.split("then one that can't be")
    assert "as a call thunk" not in sampler
    assert "as a call thunk" in other


def test_threads_that_start_together_share_one_device():
    with ThreadPoolExecutor(8) as threads:
        assert len(set(map(id, threads.map(lambda _: compiled.serial_device(), range(8))))) == 1
