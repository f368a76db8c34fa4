"""What `Model` refuses, what it finds out about a likelihood, and what it simulates."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxrj
from jaxrj import priors

ITEM = {"centre": priors.Uniform(0, 1), "height": priors.Gamma(2, 1)}
X = np.linspace(0, 1, 300)


def signal(items, active, x):
    return jnp.sum(active * items["height"] * jnp.exp(-50 * (x[:, None] - items["centre"]) ** 2), axis=1)


def pulses(items, active, shared, y, x):
    return -0.5 * jnp.sum((y - signal(items, active, x)) ** 2)


def start(loglikelihood, y=X, k_max=3):
    with jax.enable_x64(True):
        problem = jaxrj.Model(loglikelihood, ITEM, k_max=k_max).bind(y, X)
        return problem.start(np.random.default_rng(0), 16)


@pytest.mark.parametrize(
    ("loglikelihood", "message"),
    [
        (lambda items, active, shared, y, x: y * items["height"][0], r"scalar.*shape \(300,\)"),
        (lambda items, active, shared, y, x: None, "one number"),
        (lambda items, active, shared, y, x: np.exp(items["height"]).sum(), "can't be traced"),
        (lambda items, active, shared, y, x: items["height"][active].sum(), "can't be traced"),
        (lambda items, active, shared, y, x: items["width"].sum(), "KeyError: 'width'"),
        (lambda items, active, shared, y, x: active.sum() / active.sum(), "NaN.*at k = 0"),
        (lambda items, active, shared, y, x: -jnp.inf, "no chain can start"),
        (lambda items, active, shared, y, x: -items["height"].sum(), "inactive slots"),
    ],
)
def test_a_faulty_likelihood_is_named(loglikelihood, message):
    with pytest.raises(ValueError, match=message):
        start(loglikelihood)


def test_a_gap_in_the_data_is_blamed_for_a_nan():
    with pytest.raises(ValueError, match=r"NaN.*y\[7\] is NaN"):
        start(pulses, np.where(np.arange(300) == 7, np.nan, X))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"item": {}}, "item needs a field"),
        ({"item": priors.Normal(0, 1)}, "item must be a dict"),
        ({"item": {"a": "wide"}}, r"item\['a'\] must be a prior"),
        ({"item": {"a": [priors.Normal(0, 1), priors.Poisson(1)]}}, r"item\['a'\]\[1\] must be a prior"),
        ({"item": {"a": lambda shared: priors.Normal(shared["b"], 1)}}, "function in item failed"),
        ({"item": {"k": priors.Normal(0, 1)}}, "'k'.*is taken"),
        ({"shared": {"height": 1.0}}, "'height'.*is taken"),
        ({"shared": {"noise": np.nan}}, r"shared\['noise'\] must be a finite number"),
        ({"shared": {"noise": lambda shared: priors.Normal(0, 1)}}, "Only an item's priors"),
        ({"count": 3}, "count must be a prior"),
        ({"count": priors.UniformCount(5), "k_max": 4}, "Raise k_max"),
        ({"k_max": 0}, "k_max must be an integer"),
    ],
)
def test_a_faulty_model_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        jaxrj.Model(pulses, **{"item": ITEM} | arguments)


def test_data_reach_the_likelihood_as_given():
    model = jaxrj.Model(lambda *_: 0.0, ITEM)
    with jax.enable_x64(True):
        dated = model.bind(pd.Series([3, 4], pd.to_datetime(["1970-01-02", "1970-01-04"]))).data
        nested = model.bind({"a": [[1, 2], [3, 4]], "b": (np.ones(3), [0.5, None])}).data
    np.testing.assert_array_equal(dated.y, np.array([3, 4]), strict=True)
    np.testing.assert_array_equal(dated.x, [1.0, 3.0])
    np.testing.assert_array_equal(nested.y["b"][1], [0.5, np.nan])
    assert (nested.y["a"].shape, nested.x) == ((2, 2), None)


def test_starts_lie_apart_and_the_added_field_is_found():
    ensemble = start(pulses, k_max=8)
    assert len(set(ensemble.states.position.k)) == 9
    assert list(ensemble.tuning.splits.is_mass) == [False, True]
    assert ensemble.sampler.target.widths == (4,)


@pytest.mark.parametrize(
    "extra",
    [lambda active: jnp.sum(active * np.arange(8)), lambda active: jnp.mean(active)],
    ids=["shape", "value"],
)
def test_a_likelihood_that_needs_k_max_slots_gets_them(extra):
    assert start(lambda *given: pulses(*given) + extra(given[1]), k_max=8).sampler.target.widths == ()


SIMULATED = jaxrj.Model(
    pulses,
    item={"centre": priors.Uniform(0, 1), "height": lambda shared: priors.Normal(shared["level"], 1)},
    shared={"level": priors.Normal(5, 2), "noise": 0.5},
    count=priors.Poisson(2),
    k_max=4,
    simulate=lambda key, items, active, shared, x: (
        signal(items, active, x) + shared["noise"] * jax.random.normal(key, x.shape)
    ),
)


def test_simulation_follows_the_prior():
    truth = jaxrj.simulate(SIMULATED, X[:5] + 9, replicates=2000)
    drawn, weights = truth.parameters, stats.poisson.pmf(np.arange(5), 2)
    assert stats.chisquare(np.bincount(drawn["k"]), 2000 * weights / weights.sum()).pvalue > 1e-4
    assert stats.kstest((drawn["height"][:, 0] - drawn["level"])[drawn["k"] > 0], "norm").pvalue > 1e-4
    assert stats.kstest(truth.y.ravel() / 0.5, "norm").pvalue > 1e-4  # no pulse reaches so far


def test_simulation_takes_given_values():
    truth = jaxrj.simulate(
        SIMULATED, [0.3, 9.0], given={"centre": [0.3, np.nan], "height": [100], "level": 1}
    )
    assert (truth.parameters["k"], truth.parameters["level"]) == (1, 1.0)
    np.testing.assert_allclose(truth.y, [100, 0], atol=3)
    with pytest.raises(ValueError, match="disagrees"):
        jaxrj.simulate(SIMULATED, 5, given={"k": 2, "centre": [0.3]})
    with pytest.raises(ValueError, match="simulate="):
        jaxrj.simulate(jaxrj.Model(pulses, ITEM), 5)
