"""The calls that left the files in release/, as a user would repeat them. Add to them; never change one."""

import random
import statistics
import types

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxrj
from jaxrj import components, families, kernels, marginals, priors
from jaxrj.priors.settings import settings

RUN = {"chains": 4, "warmup": 8, "draws": 8}


def noise(n, seed):
    """Standard normal. Python promises to keep this stream, and NumPy makes no such promise."""
    stream = random.Random(seed)
    return np.round([statistics.NormalDist().inv_cdf(stream.random()) for _ in range(n)], 3)


def steps(levels, seed, each=10, sd=0.3):
    return np.round(np.repeat(levels, each) + sd * noise(each * len(levels), seed), 3)


def with_gaps(y, *places):
    y = np.array(y, float)
    y[list(places)] = np.nan
    return y


def call(model, y, x=None, **options):
    return {"model": model, "y": y, "x": x} | RUN | options


@settings
class Stretched(kernels.Kernel):
    decay: object = None

    def log_profile(self, squared):
        return -(squared**0.75)

    def reach(self, depth):
        return depth ** (2 / 3)


@settings
class OwnMarginal(marginals.NGG):
    pass


@settings
class OwnComponent(components.Volatility):
    pass


class HalfNormal:
    support = (0.0, np.inf)

    def log_prob(self, value):
        return 0.5 * np.log(2 / np.pi) - 0.5 * value**2

    def sample(self, key):
        return jnp.abs(jax.random.normal(key))


def total(items, active, shared):
    return jnp.where(active, items["height"], 0).sum()


def sum_loglikelihood(items, active, shared, y, x):
    return -0.5 * jnp.sum((y - total(items, active, shared)) ** 2)


def pulse_loglikelihood(items, active, shared, y, x):
    offsets = (x["place"][:, None] - items["centre"]) / items["width"][:, None]
    signal = jnp.where(active, items["height"] * jnp.exp(-0.5 * (offsets**2).sum(axis=-1)), 0).sum(axis=1)
    residuals = (y["level"] - shared["gain"] * signal - shared["base"].sum()) / shared["noise"]
    return -0.5 * jnp.sum(residuals**2) - len(residuals) * jnp.log(shared["noise"])


def green():
    wide = priors.LogUniform(1e-3, 1e3)
    family = families.Exponential(noise_rate=wide, height_rate=wide, origin=0.0)
    model = jaxrj.Changepoints(family, priors.Binomial(priors.Beta(1, 1)), k_max=5, moves="green")
    return call(model, np.round(np.repeat([2.0, 6.0, 3.0], 10) + 0.3 * noise(30, 1) ** 2, 3), warmup=200)


def exponential_tempered():
    family = families.Exponential(shared_noise=False)
    model = jaxrj.Changepoints(family, priors.Poisson(priors.Gamma(2, 1)), spacing="uniform", min_length=3)
    y = with_gaps(np.round(np.repeat([20.0, 25.0, 22.0], 10) + 0.5 * noise(30, 2) ** 2, 3), 0, 10, 11, 29)
    hours = pd.date_range("2025-03-29 12:00", periods=30, freq="h", tz="Europe/Paris")  # the clocks change
    return call(model, pd.Series(y, hours, name="latency"), tempering=True)


def gaussian():
    family = families.Gaussian(
        "both",
        autocorrelated=True,
        noise=priors.PowerLaw(0.01, 5, -0.5),
        correlation=priors.Uniform(-0.5, 0.9),
        level=priors.Normal(0, 10),
    )
    days = np.datetime64("1600-02-20") + np.arange(30, dtype="m8[D]")  # beyond the reach of nanoseconds
    return call(jaxrj.Changepoints(family, priors.Geometric(0.3)), steps([0, 6, 1], 3).round(1), days)


def poisson():
    model = jaxrj.Changepoints(families.Poisson(priors.Gamma(2, 0.1), overdispersed=True), priors.Poisson(2))
    exposure = np.tile([1.0, 2.5, 0.5], 10)
    y = with_gaps(np.round(exposure * steps([4, 40, 12], 4, sd=1.5)), 7)
    return call(model, y, np.arange(30) * np.timedelta64(90, "m"), data={"exposure": exposure})


def robust():
    y = steps([20, 26, 21], 5, each=15)
    y[[6, 33]] += 500
    return call(jaxrj.Changepoints(families.Robust()), y, chains=1)


def linear_columns():
    family = families.Linear(autocorrelated=True, shared_noise=False, correlation=0.2)
    x = np.cumsum(np.tile([0.5, 1.0, 2.25], 10))
    y = {"north": steps([0, 9], 6, each=15) + x / 4, "süd": with_gaps(steps([5, -5], 7, each=15) - x / 2, 4)}
    return call(jaxrj.Changepoints(family, priors.UniformCount(1), k_max=4), pd.DataFrame(y, x))


def default_outline():
    y = np.round(np.cumsum(np.cumsum(noise(60, 8))), 3)
    return call(jaxrj.Changepoints(), pd.Series(y, pd.period_range("2019-01", periods=60, freq="M")))


def default_converged():
    return {"model": jaxrj.Changepoints(), "y": steps([0, 4], 9, each=15).tolist(), "chains": 8}


def _curve(n, seed):
    x = np.round(np.arange(n) / n + 0.01 * noise(n, seed), 3)
    return np.round(2.0 * (x > 0.5) + 0.3 * noise(n, seed + 1), 3), x


def density_tempered():
    model = jaxrj.DensityRegression(
        kernels.Laplace(priors.Gamma(4, 2)), marginals.NGG(), components.Normal(shared_variance=True)
    )
    y, x = _curve(12, 10)
    return call(model, with_gaps(y, 3), x, chains=2, draws=4, tempering=True)


def density_box():
    model = jaxrj.DensityRegression(
        kernels.Box((0.8, 0.9, 1.0)), marginals.Dirichlet(0.5), components.Normal(0.0, 0.2, 3.0, 1.0)
    )
    y, x = _curve(12, 12)
    return call(model, y, np.column_stack([x, x[::-1] ** 2, np.roll(x, 5)]).round(3), chains=2, draws=4)


def own_tempered():
    model = jaxrj.Model(sum_loglikelihood, {"height": priors.Gamma(2, 1)}, k_max=3)
    return call(model, steps([4], 14, each=5), tempering=True)


def own_pulses():
    model = jaxrj.Model(
        pulse_loglikelihood,
        item={
            "centre": [priors.Uniform(0, 1)] * 2,
            "height": lambda shared: priors.Gamma(2, shared["rate"]),
            "width": 0.2,
        },
        shared={
            "noise": HalfNormal(),
            "rate": priors.LogUniform(0.5, 2),
            "base": [priors.Normal(0, 1), priors.Beta(2, 2)],
            "gain": 1.5,
        },
        count=priors.Poisson(2),
        k_max=4,
    )
    y, x = _curve(12, 15)
    where = {
        "place": np.column_stack([x, x[::-1]]),
        "day": np.datetime64("2024-02-25") + np.arange(12, dtype="m8[D]"),
    }
    return call(model, {"level": y, "seen": y > 0}, where)


# Each left NAME.nc and NAME.checkpoint.
FINISHED = {
    case.__name__.replace("_", "-"): case
    for case in (
        *(green, exponential_tempered, gaussian, poisson, robust, linear_columns, default_outline),
        *(default_converged, density_tempered, density_box, own_tempered, own_pulses),
    )
}
# Each was stopped by Ctrl-C in its warm-up, and left NAME-warming.checkpoint.
WARMING = ("gaussian", "poisson", "density-box", "own-pulses")


def many():
    """For `sample_many`, whose folder of checkpoints held many-0.checkpoint and many-1.checkpoint."""
    ys = {"a": steps([1, 5], 20, sd=0.1), "b": steps([9, 2, 6], 21, each=8, sd=0.1)}
    return {"model": jaxrj.Changepoints(families.Gamma(), priors.Binomial(0.3), k_max=4), "ys": ys} | RUN


def _generate(seed, jump):
    parameters = {"k": 1, "locations": np.array([10])}
    return types.SimpleNamespace(y=steps([0, jump], seed), parameters=parameters)


def study():
    models = {"plain": jaxrj.Changepoints(families.Gaussian(), k_max=3), "default": jaxrj.Changepoints()}
    return {"generate": _generate, "models": models, "grid": {"jump": [0.5, 3]}, "replicates": 3} | RUN


def calibration():
    model = jaxrj.Changepoints(families.Gaussian(), k_max=3)
    return {"model": model, "x": 20, "replicates": 4} | RUN | {"draws": 16}
