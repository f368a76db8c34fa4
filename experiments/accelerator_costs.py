"""What bounds each model's default run on an accelerator, counted on any machine.

    python experiments/accelerator_costs.py [NAME ...]

An accelerator pays a few microseconds for each loop iteration, however many chains share it, and waits for
whatever the host does. So this gives the loop iterations in series, the bytes that go to the host, and the
host's own seconds. The kernels are those that an accelerator gets; here they run on the device at hand, with
its own default number of chains, and a run's bytes grow in proportion to that.
"""

import sys
import time
import warnings
from unittest import mock

import jax
import numpy as np
from measure import header, row
from serial_depth import serial_depth
from workloads import steps

import jaxrj
from jaxrj import components, families
from jaxrj.jump import compiled
from jaxrj.run import rounds
from jaxrj.run.machine import Machine

CHAINS = 64  # that share a step's loops when they are counted


def cases():
    import pulses

    rng = np.random.default_rng(0)
    x = rng.random(500)
    mixed = np.where(
        rng.random(500) < np.exp(-2 * x), x + 0.1 * rng.normal(size=500), x**4 + 0.2 * rng.normal(size=500)
    )
    returns = rng.normal(size=500) * np.exp(np.cumsum(rng.normal(0, 0.08, 500)))
    monthly = 5 * np.sin(np.arange(240) * np.pi / 6) + steps(240, 2, "gaussian")[0]
    return {
        "changepoints": (jaxrj.Changepoints(families.Gaussian()), steps(10_000, 20, "gaussian")[0]),
        "structural": (jaxrj.Changepoints(), monthly),
        "regression": (jaxrj.DensityRegression(), mixed, x),
        "volatility": (jaxrj.DensityRegression(component=components.Volatility()), returns),
        "own": (pulses.MODEL, *pulses.posterior.data()),
    }


def default_run(model, *data):
    """The fit, its seconds in all and in rounds of steps, the bytes of those rounds, and its chains."""
    seen = {"seconds": 0.0, "bytes": 0}
    run_calls, advance = Machine.map, rounds.advance

    def counted(machine, function, calls):
        began, results = time.perf_counter(), run_calls(machine, function, calls)
        seen["seconds"] += time.perf_counter() - began
        seen["bytes"] += sum(whole(leaf).nbytes for leaf in jax.tree.leaves(results))
        return results

    def whole(array):
        """The buffer that came from the device, of which `array` may be only a part."""
        return whole(array.base) if isinstance(array.base, np.ndarray) else array

    def kept(*arguments):
        (seen["chains"],) = advanced = advance(*arguments)
        return advanced

    jaxrj.sample(model, *data, warmup=64, draws=1, seed=1, progress=False)
    with mock.patch.object(Machine, "map", counted), mock.patch.object(rounds, "advance", kept):
        began, fit = time.perf_counter(), jaxrj.sample(model, *data, progress=False)
    return fit, time.perf_counter() - began, seen["seconds"], seen["bytes"], seen["chains"]


def depth_of_a_step(run):
    with jax.enable_x64(True), mock.patch.object(compiled, "on_cpu", return_value=False):
        ensemble = run.ensemble
        sampler = run.problem.start(np.random.default_rng(0), 2).sampler
        step = getattr(sampler, "step_chains", None) or jax.vmap(sampler.step, (0, 0, None, None, None))
        states = jax.tree.map(lambda x: x[np.arange(CHAINS) % len(x)], ensemble.states)
        given = (
            jax.random.split(jax.random.key(0), CHAINS),
            states,
            *jax.device_get((ensemble.data, ensemble.tuning)),
        )
        jax.clear_caches()  # of traces made for this machine
        return serial_depth(step, *given, np.float64(1))


def main(names):
    warnings.simplefilter("ignore", jaxrj.ConvergenceWarning)
    header(
        "model",
        "chains",
        "steps",
        "iterations a step",
        "iterations in all",
        "MB to the host",
        "host s",
        "all s",
    )
    for name, case in cases().items():
        if name in names or not names:
            fit, seconds, stepping, moved, run = default_run(*case)
            found, depth = fit.diagnostics, depth_of_a_step(run)
            count = found.warmup + found.draws
            cells = (f"{each:,}" for each in (found.chains, count, depth, depth * count))
            row(name, *cells, f"{moved / 1e6:.0f}", f"{seconds - stepping:.2f}", f"{seconds:.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
