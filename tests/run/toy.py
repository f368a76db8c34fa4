"""The smallest model that the driver can run: k is Poisson, and walks in an array that must grow."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import poisson

from jaxrj.jump.accept import decide
from jaxrj.jump.padded import widen
from jaxrj.jump.stream import Stream
from jaxrj.priors.settings import settings
from jaxrj.results.fit import Fit
from jaxrj.run import inputs
from jaxrj.run.protocol import Ensemble, Observation, Plan, StepInfo


@dataclasses.dataclass(frozen=True)
class Walker:
    frozen: bool
    one_kernel = False

    def step(self, key, state, data, tuning, inverse_temperature):
        stream, k = Stream.from_key(key), state.sum(dtype=jnp.int32)
        new = k + stream.below(2 * tuning + 1) - tuning
        ratio = jnp.where(
            (new < 0) | self.frozen, -jnp.inf, poisson.logpmf(new, data) - poisson.logpmf(k, data)
        )
        info = decide(stream.uniform(), ratio, new <= len(state))
        return jnp.arange(len(state)) < jnp.where(info.is_accepted, new, k), StepInfo.of("walk", info)

    def loglikelihood(self, state, data):
        return poisson.logpmf(state.sum(), data)

    def observe(self, state, data):
        k = state.sum(dtype=jnp.int32)
        return Observation({"k": k}, {"filled": state}, (k % 2)[None, None])

    def event_count(self, data):
        return 2


class WalkFit(Fit):
    kind = "walk"

    def summary(self):
        return self.verdict()

    def plot(self):
        raise NotImplementedError


@dataclasses.dataclass
class WalkProblem:
    model: "Walk"
    mean: float
    plan = Plan(block=16, padding={"filled": False}, work=2.0**14)

    def start(self, rng, superchains):
        states = np.arange(self.model.capacity) < (np.arange(superchains) % 4)[:, None]
        return Ensemble(Walker(self.model.frozen), np.float64(self.mean), np.int32(1), states)

    def adapt(self, ensemble, record):
        return dataclasses.replace(ensemble, tuning=np.int32(1 + 3 * record.scalars["k"].std()))

    def grow(self, ensemble):
        return dataclasses.replace(ensemble, states=widen(ensemble.states, 64, False))

    def finish(self, rng, ensemble, record, diagnostics):
        results = {"parity": record.event_probability(2), "noise": rng.random(1)}
        return WalkFit(self.model, {}, record.scalars, record.snapshots(), record.kept, diagnostics, results)


@settings
class Walk:
    """k is Poisson with the mean of y."""

    capacity: int = 64
    frozen: bool = False

    def bind(self, y, x, data):
        return WalkProblem(self, inputs.observations(y).mean())


def same(first, second):
    np.testing.assert_equal(first.draws, second.draws)
    np.testing.assert_equal(first.results, second.results)
    assert first.diagnostics == second.diagnostics
