"""An accelerator's code, run on a CPU through `sample` and `sample_many`, against exact answers.

Each check has a process of its own, with two devices, in which `on_cpu` is false. So a run has thousands of
chains in one block on each device, under `shard_map`; series are a `vmap` axis; and no loop is one kernel.
"""

import functools
import os
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxrj
from jaxrj import components, families, kernels, marginals, priors
from jaxrj.jump import compiled
from jaxrj.run import chunk
from tests.changepoints import oracle

LIMIT = 5.0  # standard errors: under one false alarm in a thousand over all the comparisons of this file
RUN = chunk.run_chunk
SCRIPT = """
import sys, jax
from jaxrj.jump import compiled
from jaxrj.run import chunk
jax.config.update("jax_num_cpu_devices", 2)
compiled.on_cpu, run, calls = lambda: False, chunk.run_chunk, set()
def watched(program, blocks, *inputs):
    output = run(program, blocks, *inputs)
    calls.add((program.in_turn, len(output.overflow.devices())))
    return output
from tests.run import test_accelerator
chunk.run_chunk = watched
getattr(test_accelerator, sys.argv[1])()
assert calls == {(False, 2)}, calls
"""


def assert_mean(values, expected):
    """Of `(chains, draws, ...)`. Rare events may be missed by every chain, so the error has a floor."""
    means = values.mean(axis=1)
    error = np.maximum(means.std(axis=0, ddof=1) / np.sqrt(len(means)), 1 / len(means))
    assert (np.abs(means.mean(axis=0) - expected) < LIMIT * error).all()


def assert_exact(fit, model, y):
    exact = jaxrj.exact(model, y)
    assert fit.converged
    assert_mean(fit.draws["k"][..., None] == np.arange(len(exact.k_probability)), exact.k_probability)
    assert_mean(
        (fit.draws["locations"][..., None] == np.arange(len(y))).any(axis=2), exact.change_probability
    )
    assert (
        np.abs(fit.change_probability - exact.change_probability).max()
        < LIMIT * fit.diagnostics.probability_error
    )


def one_series():
    model, y = jaxrj.Changepoints(families.Exponential(), k_max=6), oracle.steps([1.0, 1.8, 0.7], 10, seed=1)
    fit = jaxrj.sample(model, y)
    assert fit.diagnostics.chains == 8192
    assert_exact(fit, model, y)


def many_series():
    """Of several lengths, so that some finish while others go on."""
    model, rng = jaxrj.Changepoints(families.Gaussian(), k_max=6), np.random.default_rng(0)
    ys = [rng.normal(size=n) + 2.0 * (np.arange(n) >= n // 3) for n in range(12, 40, 4)]
    for fit, y in zip(jaxrj.sample_many(model, ys, chains=256), ys, strict=True):
        assert_exact(fit, model, y)


def density():
    """Two observations at one x share an atom with prior probability 1 / (mass + 1)."""
    component, y, mass = components.Normal(0.0, 0.2, 3.0, 1.0, origin=0.0), np.array([0.3, 0.9]), 2.0
    model = jaxrj.DensityRegression(kernels.OrnsteinUhlenbeck(0.5), marginals.Dirichlet(mass), component)
    statistics = np.array(component.statistics(y, [np.zeros(2)]))
    with jax.enable_x64(True):
        apart = sum(component.log_evidence(each) for each in statistics.T)
        odds = float(np.exp(component.log_evidence(statistics.sum(axis=1)) - apart)) / mass
    fit = jaxrj.sample(model, y, [0.0, 0.0], warmup=100, draws=50)
    assert fit.diagnostics.chains == 2048
    assert_mean(fit.draws["k"], 2 - odds / (1 + odds))


def general_model():
    """It has no exact answer, so its draws must be those of a CPU's code, which its own tests hold to the
    joint distribution. There are too few steps for rounding to tell."""
    rng, model = np.random.default_rng(0), jaxrj.Changepoints(families.Structural(), period=())
    ys = [rng.normal(size=n) + 3.0 * (np.arange(n) >= 12) for n in (30, 36, 40, 44)]
    with warnings.catch_warnings(action="ignore", category=jaxrj.ConvergenceWarning):
        run = functools.partial(jaxrj.sample_many, model, ys, chains=8, warmup=0, draws=3)
        found = run()
        with (
            mock.patch.object(compiled, "on_cpu", return_value=True),
            mock.patch.object(chunk, "run_chunk", RUN),
        ):
            expected = run()
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one.draws["locations"], other.draws["locations"])
        np.testing.assert_allclose(one.draws["noise"], other.draws["noise"], rtol=1e-3)


def own_model():
    """One observation of the sum of k standard normal items, under unit noise."""

    def loglikelihood(items, active, shared, y, x):
        return -0.5 * ((y - (items["height"] * active).sum()) ** 2).mean()

    model = jaxrj.Model(
        loglikelihood, item={"height": priors.Normal(0, 1)}, count=priors.UniformCount(), k_max=5
    )
    fit, k = jaxrj.sample(model, [3.0, 3.0]), np.arange(6)
    assert fit.diagnostics.chains >= 2048
    assert_mean(fit.draws["k"][..., None] == k, special.softmax(stats.norm.logpdf(3.0, 0, np.sqrt(1 + k))))


@pytest.mark.parametrize(
    "check",
    [
        "one_series",
        "many_series",
        *(
            pytest.param(name, marks=pytest.mark.thorough)
            for name in ("density", "general_model", "own_model")
        ),
    ],
)
def test_an_accelerators_code_gives_exact_answers(check):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    subprocess.run(
        [sys.executable, "-c", SCRIPT, check],
        cwd=Path(__file__).parents[2],
        env=environment,
        check=True,
        timeout=600,
    )
