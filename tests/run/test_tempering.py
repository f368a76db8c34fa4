import dataclasses
import types

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import jaxrj
from jaxrj import families, priors
from jaxrj.jump.accept import Proposal, transition
from jaxrj.jump.stream import Stream
from jaxrj.jump.tempering import first_ladder, respace
from jaxrj.run.protocol import Ensemble, Observation, Plan, StepInfo


@dataclasses.dataclass(frozen=True)
class Wells:
    """A standard normal prior, and a likelihood with wells of mass 1/4 and 3/4 that a walk can't cross."""

    one_kernel = False

    def loglikelihood(self, state, data):
        return jnp.logaddexp(-200 * (state + 1) ** 2, jnp.log(3.0) - 200 * (state - 1) ** 2)

    def step(self, key, state, data, tuning, inverse_temperature):
        stream = Stream.from_key(key)
        candidate = state + (stream.uniform() - 0.5) * jnp.minimum(0.3 / jnp.sqrt(inverse_temperature), 4.0)
        gain = self.loglikelihood(candidate, data) - self.loglikelihood(state, data)
        proposal = Proposal(candidate, inverse_temperature * gain + (state**2 - candidate**2) / 2)
        state, jump = transition(stream.uniform(), state, proposal)
        return state, StepInfo.of("walk", jump)

    def observe(self, state, data):
        return Observation({"k": (state > 0).astype(jnp.int32)}, {"place": state})

    def event_count(self, data):
        return 0


class WellsModel:
    plan = Plan(block=16, work=2.0**13, tempers=True)

    def bind(self, y, x, data):
        return self

    def start(self, rng, superchains):
        return Ensemble(Wells(), np.zeros(1), np.zeros(1), np.resize([-1.0, 1.0], superchains))

    def adapt(self, ensemble, record):
        return ensemble

    def finish(self, rng, ensemble, record, diagnostics):
        fit = types.SimpleNamespace(k=record.scalars["k"], results={}, notes={}, diagnostics=diagnostics)
        fit.converged, fit.verdict = diagnostics.converged, lambda: "; ".join(diagnostics.problems)
        return fit


def test_plain_chains_stay_in_their_wells_and_say_so():
    with pytest.warns(jaxrj.ConvergenceWarning, match="R-hat"):
        jaxrj.sample(WellsModel(), None, tempering=False)


@pytest.mark.parametrize("tempering", [True, None])
def test_tempering_weighs_the_wells(tempering):
    fit = jaxrj.sample(WellsModel(), None, tempering=tempering)
    shares = fit.k.mean(axis=1)
    assert fit.converged
    assert abs(shares.mean() - 0.75) < 4.5 * shares.std(ddof=1) / len(shares) ** 0.5
    swaps = fit.results["swap_acceptance"]
    assert swaps.min() > np.median(swaps) - 0.1, "one pair is a bottleneck"


@pytest.mark.parametrize("dimension", [2, 50, 2000])
def test_the_ladder_settles_to_equal_swap_rates(dimension):
    def acceptance(ladder):  # of a normal likelihood, a hundred times as precise as its normal prior
        precision = 0.01 + ladder
        return 2 * special.betainc(
            dimension / 2, dimension / 2, precision[1:] / (precision[1:] + precision[:-1])
        )

    ladder = first_ladder(12)
    for _ in range(6):
        ladder = respace(ladder, acceptance(ladder))
    assert ladder[0] == 1
    assert np.ptp(acceptance(ladder)) < 0.03
    assert acceptance(ladder).min() > 0.3
    assert ladder[-1] < 0.002 or acceptance(ladder).max() < 0.4  # it reaches the prior, or as far as it can


def test_tempered_changepoints_match_enumeration():
    family = families.Exponential(noise_rate=1.3, height_rate=1.3, origin=0.0)
    model = jaxrj.Changepoints(family, count=priors.UniformCount(), k_max=4)
    fit = jaxrj.sample(model, [2.3, 2.1, 2.9, 4.4, 4.1, 5.6, 1.2, 1.9, 1.3], tempering=True, draws=400)
    shares = (fit.draws["k"][..., None] == np.arange(5)).mean(axis=1)
    errors = shares.mean(axis=0) - [0.006036, 0.073064, 0.396709, 0.320044, 0.204147]
    np.testing.assert_array_less(np.abs(errors), 4.5 * shares.std(axis=0, ddof=1) / len(shares) ** 0.5)
    assert fit.diagnostics.acceptance["swap"] > 0.3
