"""The updates keep exact draws exact, even when their approximation is off centre and too narrow."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxrj.jump import walk
from jaxrj.jump.stream import Stream

UPDATES = {"update": lambda *a: walk.update(*a)[0], "wander": lambda *a: walk.wander(*a, 12)}


@pytest.mark.parametrize("name", UPDATES)
def test_a_standard_normal_is_kept(name):
    rng = np.random.default_rng(0)
    approximation = walk.GaussianApproximation.of(np.array([0.7, -0.4]), np.diag([0.3, 0.6]))
    before, seeds = rng.standard_normal((20_000, 2)), rng.integers(2**63, size=20_000, dtype=np.uint64)

    def move(seed, position):
        return UPDATES[name](Stream(seed), position, lambda z: -0.5 * jnp.sum(z * z), approximation)

    with jax.enable_x64(True):
        after = np.asarray(jax.jit(jax.vmap(move))(seeds, before))
    assert (after != before).mean() > 0.2
    for column in after.T:
        assert stats.kstest(column, "norm").pvalue > 1e-3
