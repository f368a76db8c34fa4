"""`jaxrj.algorithm` under `shard_map`, `vmap` and `scan`, beside `jaxrj.sample`, for the costlier models.

    python experiments/own_loop.py [NAME ...]

For each entry of `fit.draws` it compares the mean rank of a draw's sum. Right samplers are a few standard
errors apart at most. On a CPU, set JAX_NUM_CPU_DEVICES=2 for two devices.
"""

import sys

import jax
import numpy as np
from measure import header, row
from scipy import stats

import jaxrj
from jaxrj import families

CHAINS = 32


def cases():
    rng, t = np.random.default_rng(0), np.arange(80)
    y = rng.normal(size=80) + 3 * (t > 50)
    y[4] = np.nan
    price = rng.normal(size=80)
    sales = np.exp(0.3 * (y + price + 2 * np.sin(t * np.pi / 4))) * (rng.random(80) < 0.8)
    plain = families.Structural(None, False, False, False, 1, False, 0)
    return {
        "structural": (jaxrj.Changepoints(period=8), sales, {"covariates": {"price": price}}, 200),
        "columns": (jaxrj.Changepoints(plain, period=()), np.c_[y, price], None, 200),
        "density": (jaxrj.DensityRegression(), y[::4], None, 1500),
    }


def totals(draws):
    return np.nansum(np.asarray(draws, float).reshape(*draws.shape[:2], -1), axis=2)


def own_draws(algorithm, steps):
    def chain(key):
        def step(state, key):
            state, info = algorithm.step(key, state)
            return state, (state.position, info.overflow)

        first, rest = jax.random.split(key)
        return jax.lax.scan(step, algorithm.init(None, first), jax.random.split(rest, steps))[1]

    mesh, split = jax.sharding.Mesh(jax.devices(), ("chains",)), jax.P("chains")
    run = jax.jit(jax.shard_map(jax.vmap(chain), mesh=mesh, in_specs=split, out_specs=split))
    draws, overflow = jax.device_get(run(jax.random.split(jax.random.key(0), CHAINS)))
    assert not overflow.any()
    return {name: values[:, steps // 4 :] for name, values in draws.items()}


def main(names):
    header("model", "entry", "standard errors apart")
    for name, (model, y, data, steps) in cases().items():
        if name in names or not names:
            fit = jaxrj.sample(model, y, data=data, chains=CHAINS, draws=steps, seed=1, progress=False)
            with jax.enable_x64(True):
                ours = own_draws(jaxrj.algorithm(model, y, data=data), steps)
            assert ours.keys() == fit.draws.keys()
            for entry in ours:
                pair = [totals(each[entry] + (entry == "locations")) for each in (ours, fit.draws)]
                ranks = np.split(
                    stats.rankdata(np.concatenate(pair, axis=1)).reshape(CHAINS, -1), [pair[0].shape[1]], 1
                )
                row(
                    name,
                    entry,
                    f"{stats.ttest_ind(*(r.mean(axis=1) for r in ranks), equal_var=False).statistic:+.1f}",
                )


if __name__ == "__main__":
    main(sys.argv[1:])
