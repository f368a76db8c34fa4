"""Each move alone leaves the posterior as it is, and the same test fails once the move's ratio is broken.

Chains start from independent draws of the exact posterior, so after any number of steps every statistic must
keep its mean. Pairing each chain with its own start cancels most of the noise.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrj
from jaxrj import families, priors
from jaxrj.changepoints.sampler import collapsed, green
from jaxrj.changepoints.sampler.local_moves import LOCAL_MOVES
from jaxrj.changepoints.sampler.location_proposal import LocationProposal
from jaxrj.jump import walk
from jaxrj.jump.padded import widen
from tests.changepoints import oracle

CHAINS = 8192
LIMIT = 5.0  # standard errors: about one false alarm in a thousand over all the statistics of this file
Y = oracle.steps([1.0, 1.6, 0.7, 1.2], 3, seed=5)
FIXED = families.Exponential(1.5, 0.8, origin=0.0)
LEARNT = families.Exponential(priors.Gamma(3, 2), priors.LogUniform(0.2, 5), origin=0.0)
PRIORS = [
    {"count": priors.Poisson(3)},
    {"count": priors.UniformCount(1), "k_max": 4, "spacing": "uniform", "min_length": 2},
]


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def compile_steps(sampler):
    def chain(key, state, data, tuning, inverse_temperature, steps):
        def step(index, state):
            return sampler.step(jax.random.fold_in(key, index), state, data, tuning, inverse_temperature)[0]

        return jax.lax.fori_loop(0, steps, step, state)

    return jax.jit(jax.vmap(chain, (0, 0, None, None, None, None)))


compiled_once = functools.cache(compile_steps)


class Trial:
    """A sampler on `Y`, with very uneven proposals so that their odds matter."""

    def __init__(self, family, prior, sampler="collapsed", schedule=None, compiler=compiled_once, **fields):
        self.model = jaxrj.Changepoints(family, moves=sampler, **prior)
        rng = np.random.default_rng(0)
        self.ensemble = start = self.model.bind(Y).start(rng, 16)
        self.data, self.tuning = start.data, start.tuning
        self._steps = compiler(dataclasses.replace(start.sampler, **fields))
        if schedule is not None:
            uneven = {
                name: LocationProposal.of(rng.random(len(Y)) ** 3, len(proposal.before) - 1)
                for name, proposal in self.tuning._asdict().items()
                if isinstance(proposal, LocationProposal)
            }
            schedule = widen(np.array(schedule, np.int32), len(self.tuning.schedule), -1)
            self.tuning = self.tuning._replace(schedule=schedule, **uneven)

    def run(self, states, inverse_temperature, steps):
        keys = jax.random.split(jax.random.key(1), CHAINS)
        return jax.tree.map(
            np.asarray, self._steps(keys, states, self.data, self.tuning, inverse_temperature, steps)
        )

    def exact_states(self):
        draws = {name: a[0] for name, a in exact_draws(self.model).items()}
        like = self.ensemble.states
        ends = widen(draws["locations"], like.ends.shape[1], -1)
        free = [prior.unconstrain(draws[name]) for name, prior in self.model.family.learnt().items()]
        states = like._replace(
            ends=np.where(ends < 0, len(Y), ends).astype(like.ends.dtype),
            k=draws["k"].astype(like.k.dtype),
            free=np.reshape(free, (-1, CHAINS)).T,
        )
        if like.heights is None:
            return states
        return states._replace(heights=widen(np.nan_to_num(draws["heights"], nan=1.0), ends.shape[1], 1.0))

    def drift(self, steps=8):
        """The largest shift of a statistic's mean, in standard errors."""
        before = self.exact_states()
        change = statistics(self.run(before, 1.0, steps)) - statistics(before)
        assert change.any(axis=1).mean() > 0.05, "the move hardly moves, so its test says nothing"
        change = change[:, change.any(axis=0)]
        return np.abs(change.sum(axis=0) / np.sqrt((change**2).sum(axis=0))).max()


@functools.cache
def exact_draws(model):
    return jaxrj.exact(model, Y, draws=CHAINS).draws


def statistics(states):
    n = len(Y)
    changes = (states.ends[:, :, None] == np.arange(1, n)).any(axis=1)
    lengths = np.diff(states.ends, prepend=0)
    columns = [states.k, states.k[:, None] == np.arange(n), changes, states.free, states.free**2]
    columns += [(lengths == length).sum(axis=1) for length in (1, 2, 3)] + [lengths.max(axis=1)]
    if states.heights is not None:
        columns += [states.heights[:, 0], np.log(states.heights).mean(axis=1, where=lengths > 0)]
    return np.column_stack(columns).astype(float)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("kind", range(len(LOCAL_MOVES)), ids=[move.name for move in LOCAL_MOVES])
def test_each_local_move_keeps_the_posterior(kind, prior):
    assert Trial(FIXED, prior, schedule=[kind], relocates=False).drift() < LIMIT


def test_each_local_move_fails_with_its_odds_broken(monkeypatch):
    for move in LOCAL_MOVES:
        monkeypatch.setattr(move, "odds", lambda *sides, odds=move.odds: odds(*sides) ** 0.8)
    compiler = functools.cache(compile_steps)
    for kind, move in enumerate(LOCAL_MOVES):
        trial = Trial(FIXED, PRIORS[0], schedule=[kind], compiler=compiler, relocates=False)
        assert trial.drift() > LIMIT, move.name


@pytest.mark.parametrize("prior", PRIORS)
def test_relocation_and_the_parameters_update_keep_the_posterior(prior):
    assert Trial(LEARNT, prior, schedule=[], relocates=True).drift() < LIMIT


def test_relocation_fails_without_its_proposal_ratio(monkeypatch):
    monkeypatch.setattr(collapsed, "log", jnp.zeros_like)
    assert Trial(FIXED, PRIORS[0], schedule=[], compiler=compile_steps, relocates=True).drift() > LIMIT


def test_the_parameters_update_fails_without_its_proposal_ratio(monkeypatch):
    monkeypatch.setattr(walk, "_log_heavy_tailed", lambda z: 0.0)
    assert Trial(LEARNT, PRIORS[0], "green", compiler=compile_steps, moves=()).drift() > LIMIT


def height_without_its_ratio(stream, state, target, inverse_temperature):
    proposal = green.height(stream, state, target, inverse_temperature)
    step = jnp.log(proposal.position.heights / state.heights).sum()
    return proposal._replace(log_ratio=proposal.log_ratio - step)


def location_without_the_spacing_prior(stream, state, target, inverse_temperature):
    return green.location(
        stream, state, target._replace(log_length=jnp.zeros_like(target.log_length)), inverse_temperature
    )


def birth_that_miscounts_the_changes(stream, state, target, inverse_temperature):
    proposal = green.birth_or_death(stream, state, target, inverse_temperature)
    more = jnp.maximum(proposal.position.k, state.k)
    slip = (proposal.position.k - state.k) * jnp.log(more / (more + 1.0))
    return proposal._replace(log_ratio=proposal.log_ratio + slip)


@pytest.mark.parametrize(
    ("move", "broken"),
    [
        (green.height, height_without_its_ratio),
        (green.location, location_without_the_spacing_prior),
        (green.birth_or_death, birth_that_miscounts_the_changes),
    ],
)
def test_each_of_greens_moves_keeps_the_posterior_until_it_is_broken(move, broken):
    for prior in PRIORS:
        assert Trial(FIXED, prior, "green", moves=(move,), repeats=8).drift(3) < LIMIT
    assert Trial(FIXED, PRIORS[0], "green", moves=(broken,), repeats=8).drift(3) > LIMIT


def test_greens_whole_step_keeps_the_posterior_with_learnt_rates():
    assert Trial(LEARNT, PRIORS[0], "green").drift(4) < LIMIT


@pytest.mark.parametrize("moves", ["collapsed", "green"])
@pytest.mark.parametrize(
    ("prior", "count"),
    [
        (PRIORS[0], stats.poisson.pmf(np.arange(12), 3)),
        pytest.param(PRIORS[1], [0, 1, 1, 1, 1], marks=pytest.mark.thorough),
    ],
)
def test_the_prior_is_recovered_with_the_likelihood_off(moves, prior, count):
    trial = Trial(LEARNT, prior, moves, **({"relocates": True} if moves == "collapsed" else {}))
    # The starts' proposals suit the posterior, so the parameters get some that suit the prior.
    wide = walk.GaussianApproximation.of(np.array([0.0, 0.9]), np.diag([3.0, 0.4]))
    trial.tuning = wide if moves == "green" else trial.tuning._replace(approximation=wide)
    start = jax.tree.map(lambda x: np.asarray(x)[np.zeros(CHAINS, int)], trial.ensemble.states)
    states = trial.run(start, 0.0, 40)

    truth = oracle.Enumeration(Y, lambda _: 0.0, count, trial.model.spacing, trial.model.min_length)
    wanted = np.concatenate([widen(truth.k_probability, len(Y), 0.0), truth.change_probability[1:]])
    seen = statistics(states)[:, 1 : 1 + len(wanted)].sum(axis=0)
    tails = stats.binom.cdf(seen, CHAINS, wanted), stats.binom.sf(seen - 1, CHAINS, wanted)
    assert np.min(tails) > stats.norm.sf(LIMIT)
    values = LEARNT.values(states.free)
    assert stats.kstest(values["noise_rate"], stats.gamma(3, scale=1 / 2).cdf).pvalue > 1e-5
    assert stats.kstest(values["height_rate"], stats.loguniform(0.2, 5).cdf).pvalue > 1e-5
    if moves == "green":
        assert stats.kstest(states.heights[:, 0] * values["height_rate"], "expon").pvalue > 1e-5
