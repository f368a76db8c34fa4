import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jaxrj.jump import elementary
from jaxrj.jump.stream import Stream


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def test_functions_match_scipy():
    x = np.concatenate([np.geomspace(1e-300, 1e300, 2001), np.linspace(0.001, 20, 2001)])
    np.testing.assert_allclose(elementary.log(jnp.asarray(x)), np.log(x), rtol=1e-14, atol=1e-15)
    np.testing.assert_allclose(jax.jit(elementary.log_gamma)(x), special.gammaln(x), rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(jax.jit(elementary.mean_decay)(x), special.exprel(-x), rtol=1e-13)
    edges = jnp.array([0.0, np.inf, -1.0, np.nan])
    np.testing.assert_array_equal(elementary.log(edges), [-np.inf, np.inf, np.nan, np.nan])


def test_exp_matches_numpy():
    x = np.concatenate([np.linspace(-707, 709, 20001), np.linspace(-1, 1, 2001)])
    np.testing.assert_allclose(elementary.exp(jnp.asarray(x)), np.exp(x), rtol=2e-13)
    edges = jnp.array([0.0, -np.inf, -1e300, -750.0, 710.0, np.inf, np.nan])
    np.testing.assert_array_equal(elementary.exp(edges), [1, 0, 0, 0, np.inf, np.inf, np.nan])
    assert jax.grad(elementary.exp)(2.0) == pytest.approx(np.exp(2))


def draws(stream):
    return stream.uniform((2,)), stream.fork().at(3).uniform(), stream.normal()


def test_streams_are_the_same_on_the_host_and_the_device():
    seeds = np.arange(5, dtype=np.uint64)
    device = jax.jit(jax.vmap(lambda seed: draws(Stream(seed))))(seeds)
    for one, other in zip(draws(Stream(seeds)), device, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-13)


def test_neighbouring_seeds_give_independent_uniforms():
    count = 100_000
    values = Stream(np.arange(count, dtype=np.uint64)).uniform((4,))
    assert stats.kstest(values.ravel(), "uniform").pvalue > 1e-4
    correlations = np.corrcoef(np.hstack([values[1:], values[:-1]]).T) - np.eye(8)
    assert np.abs(correlations).max() < 4.5 / np.sqrt(count)
