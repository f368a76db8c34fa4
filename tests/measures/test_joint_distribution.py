"""Geweke's test: from an exact draw of the prior, redrawing y and sweeping in turn must keep the prior.

Chains are independent, so standard errors are exact. One program holds the sampler and, behind a switch in
the data, each of its ratios broken on purpose.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrj
from jaxrj import components, kernels, marginals, priors
from jaxrj.jump import compiled
from jaxrj.jump.stream import Stream, key_of
from jaxrj.measures import allocations, parameters, visits
from jaxrj.measures.predictive import weight
from jaxrj.measures.smoother import Smoother
from jaxrj.measures.target import State
from jaxrj.priors.settings import replace, settings

LIMIT = 4.0  # standard errors; about 50 comparisons are made, so a right sampler fails once in 300
FAULTS = ["birth", "jump", "hints", "stretch", "sharpen", "slide", "kept", "evidence"]
CAPACITY = 128


@settings
class Faulty(marginals.NGG):
    fault: float = -1.0


def is_broken(target, fault):
    return getattr(target.marginal, "fault", -1) == FAULTS.index(fault)


@pytest.fixture(scope="module", autouse=True)
def faults():
    birth, jump, fresh = visits.birth_odds, visits.jump_odds, visits._fresh
    stretch, slide, kept = parameters.stretch, parameters.slide, parameters.log_prior
    sharpen, evidence = parameters.sharpen, allocations._log_posterior

    def without(fault, target, result):
        """Drops the terms of the ratio that follow the candidate."""
        return result[0], *(jnp.where(is_broken(target, fault), 0.0, term) for term in result[1:])

    with pytest.MonkeyPatch.context() as patch:
        for module, name, broken in [
            (visits, "birth_odds", lambda m, *a: birth(m, *a) + 0.3 * is_broken(m.target, "birth")),
            (visits, "jump_odds", lambda m, *a: jump(m, *a) * (1 - is_broken(m.target, "jump"))),
            (visits, "_fresh", lambda s, m, *a: without("hints", m.target, fresh(s, m, *a))),
            (parameters, "stretch", lambda s, t, *a: without("stretch", t, stretch(s, t, *a))),
            (parameters, "sharpen", lambda s, t, *a: without("sharpen", t, sharpen(s, t, *a))),
            (parameters, "slide", lambda s, t, *a: without("slide", t, slide(s, t, *a))),
            (parameters, "log_prior", lambda t, *a: kept(t, *a[:-1], a[-1] & (1 - is_broken(t, "kept") > 0))),
            (
                allocations,
                "_log_posterior",
                lambda m, *a: evidence(m, *a) * (1 - is_broken(m.target, "evidence") / 2),
            ),
        ]:
            patch.setattr(module, name, broken)
        yield


def draw_prior(target, rng, chains):
    """Parameters, and the sites of atoms, by thinning a process on a box that holds them all."""
    priors_ = [prior for part in target[:3] for prior in part.priors()]
    free = np.array([prior.unconstrain(prior.sample(rng, chains)) for prior in priors_])
    sites, counts = np.zeros((chains, CAPACITY, len(target.x) + 1)), np.zeros(chains, np.int32)
    process = target.process(free)
    margin, tail = (
        process.reach(np.full(chains, 3.5)),
        np.exp(process.jumps.log_tail(process.row, process.cutoff)),
    )
    totals = rng.poisson(process.mass * process.volume(margin) * tail)
    for turn in range(totals.max()):
        log_jump = process.jumps.invert_tail(process.row, np.log(tail * rng.random(chains)))
        place = process.scatter(rng.random((len(target.x), chains)), margin)
        joins = np.flatnonzero((turn < totals) & (process.peak(place, log_jump) > process.cutoff))
        sites[joins, counts[joins]] = np.column_stack([*place, log_jump])[joins]
        counts[joins] += 1
    return free.T, sites, counts


def draw_y(stream, target, state):
    process, component = target.process(state.free), target.component.at(target.split(state.free)[2])
    x, d = [column.reshape(-1)[:64] for column in target.x], len(target.x)
    weights = weight(process, state.atoms.T[:, :, None], x) * (jnp.arange(CAPACITY) < state.count)[:, None]
    totals = jnp.cumsum(weights, axis=0)
    chosen = (totals < (stream.uniform((64,)) * (totals[-1] + process.dust))[None]).sum(axis=0)
    dust = stream.fork()
    new = jax.vmap(lambda i: component.draw(dust.at(i), component.no_statistics(d)))(jnp.arange(64))
    own = jnp.where((chosen < CAPACITY)[:, None], state.atoms[chosen, d + 1 :], new).T
    y = component.location(own, x) + jnp.exp(own[-1] / 2) * stream.normal((64,))
    return jnp.resize(y, target.y.shape)


@jax.jit
def redraw(seeds, target, states):
    return jax.vmap(lambda seed, state: draw_y(Stream(seed), target, state))(seeds, states)


@jax.jit
def draw_components(seeds, target, free):
    def one(seed, free):
        component = target.component.at(target.split(free)[2])
        return component.draw(Stream(seed), component.no_statistics(len(target.x)))

    return jax.vmap(jax.vmap(one, (0, None)))(seeds, free)


def _sweep(sampler, seeds, states, ys, target, tuning, power):
    def one(seed, state, y):
        return sampler.step(key_of(seed, 0), state, target._replace(y=y), tuning, power)

    run = compiled.as_one_kernel(jax.vmap(one)) if sampler.one_kernel else jax.vmap(one)
    return run(seeds, states, ys)


sweep = compiled.jit(_sweep, one_kernel=True, static_argnums=0)


@dataclasses.dataclass
class Experiment:
    model: jaxrj.DensityRegression
    x: np.ndarray
    chains: int = 800

    def __post_init__(self):
        rng = np.random.default_rng(0)
        problem = self.model.for_simulation(self.x).bind(np.linspace(-1, 1, len(self.x)), self.x)
        self.target = target = problem.target
        with jax.enable_x64(True):
            tuning = problem.start(rng, 4).tuning
            # Many long stretches, so that a fault in them has its effect within a few sweeps.
            bold = {"stretches": np.int32(6), "kernel": 0.6 * np.eye(len(tuning.kernel)), "sharpening": 0.4}
            self.tuning = tuning._replace(needed=np.arange(1, 7, dtype=np.int32), rounds=np.int32(2), **bold)
            free, sites, counts = draw_prior(target, rng, self.chains)
            own = draw_components(rng.integers(2**63, size=sites.shape[:2], dtype=np.uint64), target, free)
        self.start = State(np.concatenate([sites, own], axis=2), counts, free, counts, counts, 0.0 * counts)

    def features(self, states):
        """Each has the same law before and after."""
        process, held = self.target.process(states.free.T), np.arange(CAPACITY)[:, None] < states.count
        places, log_jumps, own = self.target.fields(states.atoms.T)
        expected, peaks = process.expected(process.cutoff), process.peak(places, log_jumps)
        found = {f"parameter {i}": column for i, column in enumerate(states.free.T)}
        found |= {
            f"spread {i}": np.abs(c - np.median(self.start.free[:, i])) for i, c in enumerate(states.free.T)
        }
        found |= {
            "count": (states.count - expected) / np.sqrt(expected),
            "peak": np.where(held, peaks, -99).max(0),
        }
        sums = {"jumps": np.exp(log_jumps), "variances": own[-1], "levels": np.abs(own[0])}
        return found | {
            name: (values * held).sum(0) / np.maximum(states.count, 1) for name, values in sums.items()
        }

    def errors(self, sweeps, fault=None, power=1.0):
        rng, target, states = np.random.default_rng(1), self.target, self.start
        if fault:
            target = target._replace(marginal=replace(target.marginal, fault=float(FAULTS.index(fault))))
        with jax.enable_x64(True):
            for _ in range(sweeps):
                for_y, for_sweep = rng.integers(2**63, size=(2, self.chains), dtype=np.uint64)
                ys = redraw(for_y, target, states)
                ys = ys if power else np.zeros(ys.shape) + self.target.y  # must not depend on the state
                states, info = sweep(
                    Smoother(True), for_sweep, states, ys, target, self.tuning, np.float64(power)
                )
                assert fault or not info.overflow.any()
        before, after = self.features(self.start), self.features(jax.tree.map(np.asarray, states))
        return {name: abs(stats.ttest_rel(after[name], before[name]).statistic) for name in before}


@pytest.fixture(scope="module")
def plane():
    """Every kind of parameter is learnt."""
    kernel, marginal = kernels.Gaussian(), Faulty(priors.Gamma(8, 16), priors.Beta(4, 24))
    x = np.random.default_rng(0).uniform(0, 1.2, (6, 2))
    return Experiment(jaxrj.DensityRegression(kernel, marginal, components.Linear()), x)


def test_the_prior_is_kept_in_the_plane(plane):
    errors = plane.errors(16)
    assert max(errors.values()) < LIMIT, errors


def test_the_prior_is_kept_with_the_likelihood_off(plane):
    errors = plane.errors(8, power=0.0)
    assert max(errors.values()) < LIMIT, errors


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_ratio_is_caught(plane, fault):
    errors = plane.errors(8, fault)
    assert max(errors.values()) > LIMIT, errors


@pytest.fixture(scope="module")
def series():
    """Atoms reach only some of the tiles, and masses are small enough for sums to cancel."""
    kernel, marginal = kernels.OrnsteinUhlenbeck(priors.Gamma(8, 8)), marginals.Dirichlet(priors.Gamma(6, 24))
    model = jaxrj.DensityRegression(kernel, marginal, components.Volatility(1.0, priors.Gamma(4, 8)))
    return Experiment(model, np.arange(64.0))


def test_the_prior_is_kept_in_a_series(series):
    errors = series.errors(24)
    assert max(errors.values()) < LIMIT, errors


def test_chains_in_step_and_with_more_capacity_make_the_same_draws(series):
    """As on an accelerator. The running log likelihood must also be that of fresh sums."""
    seeds, target, power = np.arange(series.chains, dtype=np.uint64), series.target, np.float64(1)
    with jax.enable_x64(True):
        ys = np.asarray(redraw(seeds, target, series.start))
        alone, _ = sweep(Smoother(True), seeds + 1000, series.start, ys, target, series.tuning, power)
        few = jax.tree.map(lambda array: array[:24], series.start)
        wider = few._replace(atoms=np.tile(few.atoms, (1, 2, 1)))
        together, _ = sweep(Smoother(False), seeds[:24] + 1000, wider, ys[:24], target, series.tuning, power)
        fresh = jax.jit(jax.vmap(lambda state, y: Smoother(True).loglikelihood(state, target._replace(y=y))))
        np.testing.assert_allclose(alone.loglikelihood, fresh(alone, ys), atol=1e-4)
    alone, together = jax.tree.map(lambda array: np.asarray(array)[:24], (alone, together))
    held = np.arange(CAPACITY) < alone.count[:, None]
    np.testing.assert_array_equal(together.count, alone.count)
    np.testing.assert_allclose(together.atoms[:, :CAPACITY][held], alone.atoms[held], atol=1e-8)
    np.testing.assert_allclose(together.free, alone.free, atol=1e-8)
