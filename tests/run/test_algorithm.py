"""`jaxrj.algorithm` under the caller's own transformations, against exact answers."""

import os
import subprocess
import sys
from pathlib import Path

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxrj
from jaxrj import families, priors
from jaxrj.changepoints.target import State
from jaxrj.jump.stream import Stream
from tests.custom import test_model

Y = np.random.default_rng(0).normal(size=30) + 1.5 * (np.arange(30) >= 17)
Y[[0, 9]] = np.nan
GAUSSIAN = jaxrj.Changepoints(families.Gaussian())


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64(True):
        yield


def last_states(algorithm, steps):
    """A function from each chain's key to its last position, and whether it ever overflowed."""

    def chain(key):
        first, *keys = jax.random.split(key, 2)
        state, infos = jax.lax.scan(
            lambda state, key: algorithm.step(key, state),
            algorithm.init(None, first),
            jax.random.split(keys[0], steps),
        )
        return state.position, infos.overflow.any()

    return jax.vmap(chain)


def keys(count):
    return jax.random.split(jax.random.key(0), count)


def assert_means(draws, expected, reference_error=0.0):
    error = np.sqrt(np.var(draws, axis=0) / len(draws) + reference_error**2)
    np.testing.assert_array_less(np.abs(np.mean(draws, axis=0) - expected), 4.5 * error + 5 / len(draws))


def assert_exact(position, overflow):
    exact, position = jaxrj.exact(GAUSSIAN, Y, draws=40_000), jax.tree.map(np.asarray, position)
    assert position.keys() == exact.draws.keys()
    assert not overflow.any()
    assert_means(position["k"][:, None] == np.arange(8), exact.k_probability[:8])
    assert_means((position["locations"][..., None] == np.arange(30)).any(axis=1), exact.change_probability)
    np.testing.assert_array_equal(np.isfinite(position["heights"]).sum(axis=1), position["k"] + 1)
    for name in "noise", "count_p", "heights":
        ours, theirs = (
            draws.reshape(len(draws), -1)[:, 0] for draws in (position[name], exact.draws[name][0])
        )
        assert stats.ks_2samp(ours, theirs).pvalue > 1e-4, name


def test_wrong_calls_are_named():
    algorithm = jaxrj.algorithm(GAUSSIAN, Y)
    assert isinstance(algorithm, blackjax.SamplingAlgorithm)
    with pytest.raises(ValueError, match=r"init\(None, key\)"):
        algorithm.init({"k": 1}, jax.random.key(0))
    with jax.enable_x64(False), pytest.raises(ValueError, match="enable_x64"):
        algorithm.init(None, jax.random.key(0))


def on_two_devices():
    run = last_states(jaxrj.algorithm(GAUSSIAN, Y), 30)
    mesh, split = jax.sharding.Mesh(jax.devices(), ("chains",)), jax.P("chains")
    assert_exact(*jax.jit(jax.shard_map(run, mesh=mesh, in_specs=split, out_specs=split))(keys(4000)))


def test_changepoints_under_jit_shard_map_vmap_and_scan():
    script = "from tests.run.test_algorithm import on_two_devices; on_two_devices()"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2", "JAX_ENABLE_X64": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], env=environment, check=True)


@pytest.mark.parametrize(
    ("family", "count"),
    [
        pytest.param(
            families.Exponential(shared_noise=False),
            priors.Poisson(priors.LogUniform(0.1, 5)),
            marks=pytest.mark.thorough,
        ),
        (families.Linear(), priors.Poisson(priors.Gamma(2, 1))),
        (families.Robust(), priors.Binomial(priors.Uniform(0, 0.5))),
        (families.Columns([families.Poisson(overdispersed=True)] * 2), None),
    ],
    ids=lambda part: type(part).__name__,
)
def test_a_position_is_drawn_as_a_fit_draws_it(family, count):
    """Given one state, the traced draws of the integrated-out parameters against the host's."""
    y = np.round(5 + 2 * Y)
    y, size = np.c_[y, y] if isinstance(family, families.Columns) else y, 2000
    problem = jaxrj.Changepoints(family, count, k_max=6).bind(y, None, None)
    start = problem.start(rng := np.random.default_rng(0), 1)
    ends = np.array([15] + [len(y)] * 63, np.int32)
    state, data = jax.tree.map(jnp.asarray, (State(ends, np.int32(1), start.states.free[0]), start.data))
    seen = start.sampler.observe(state, data)
    ours = jax.jit(jax.vmap(lambda key: problem.position(Stream.from_key(key), seen, data)))(keys(size))
    scalars, snapshots = jax.tree.map(lambda x: np.broadcast_to(x, (1, size, *x.shape)), seen[:2])
    theirs = problem.fit(rng, scalars, snapshots, np.arange(size), None, np.zeros(problem.n)).draws
    assert ours.keys() == theirs.keys()
    for name, draws in theirs.items():
        own = np.asarray(ours[name])[tuple(map(slice, draws.shape[1:]))].reshape(size, -1)
        draws = draws.reshape(size, -1)
        for weights in *np.eye(own.shape[1]), (-1) ** np.arange(own.shape[1]):
            pair = (np.float32(each @ weights) for each in (own, draws))
            assert stats.ks_2samp(*pair).pvalue > 1e-5, name


@pytest.mark.thorough
def test_a_model_of_ones_own():
    model, y = test_model.SUM, test_model.Y
    position, overflow = jax.jit(last_states(jaxrj.algorithm(model, y), 15))(keys(1000))
    assert position.keys() == {"k", "offset", "count_mean", "height", "tag"}
    log_weights, means, _ = test_model.exact(y)
    assert not overflow.any()
    assert_means(np.asarray(position["k"])[:, None] == np.arange(7), special.softmax(log_weights))
    assert_means(
        position["offset"] + np.nansum(position["height"], axis=1), special.softmax(log_weights) @ means
    )
