"""Geweke's test of the smoother, for each valid pair of kernel and marginal with its parameters learnt.

    python experiments/density_joint.py [NAME ...]

From an exact draw of the prior, redrawing y and sweeping in turn must keep the prior. Chains are independent,
so standard errors are exact. A NAME may hold wildcards, as in "Box-*".
"""

import dataclasses
import fnmatch
import sys

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

import jaxrj
from jaxrj import components, kernels, marginals, priors
from jaxrj.jump import compiled
from jaxrj.jump.stream import Stream, key_of
from jaxrj.measures.kept_draws import weight
from jaxrj.measures.sampler.smoother import Smoother
from jaxrj.measures.sampler.target import State
from jaxrj.priors.settings import replace

CAPACITY = 128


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
            # Many long bandwidth moves, so that a fault in them has its effect within a few sweeps.
            bold = {
                "bandwidth_moves": np.int32(6),
                "kernel": 0.6 * np.eye(len(tuning.kernel)),
                "sharpening": 0.4,
            }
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

    def errors(self, sweeps, power=1.0, **marginal):
        """Each feature's change in standard errors. `marginal` sets fields that only the sampler sees."""
        rng, states = np.random.default_rng(1), self.start
        target = self.target._replace(marginal=replace(self.target.marginal, **marginal))
        with jax.enable_x64(True):
            for _ in range(sweeps):
                for_y, for_sweep = rng.integers(2**63, size=(2, self.chains), dtype=np.uint64)
                ys = redraw(for_y, target, states)
                ys = ys if power else np.zeros(ys.shape) + self.target.y  # must not depend on the state
                states, info = sweep(
                    Smoother(True), for_sweep, states, ys, target, self.tuning, np.float64(power)
                )
                assert marginal or not info.overflow.any()
        before, after = self.features(self.start), self.features(jax.tree.map(np.asarray, states))
        return {name: abs(stats.ttest_rel(after[name], before[name]).statistic) for name in before}


def cases():
    scale, mass = priors.Gamma(16, 16), priors.Gamma(8, 16)
    laws = {"Dirichlet": marginals.Dirichlet(mass), "NGG": marginals.NGG(mass, priors.Beta(4, 36))}
    shapes = [("OrnsteinUhlenbeck", 1), ("Laplace", 1), ("Gaussian", 1), ("Gaussian", 2)]
    x = np.random.default_rng(0).uniform(0, 1, (6, 3))
    return {
        f"{kernel}-{d}-{name}": (
            jaxrj.DensityRegression(getattr(kernels, kernel)(scale), law, components.Normal(0, 0.3, 3, 1)),
            x[:, :d] * 3 / d**2,
        )
        for kernel, d in shapes + [("Box", d) for d in (1, 2, 3)]
        for name, law in laws.items()
    }


if __name__ == "__main__":
    print("| case | features | largest change in standard errors |\n|---|---|---|")
    for name, case in cases().items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in sys.argv[1:] or "*"):
            errors = Experiment(*case, chains=2000).errors(12)
            worst = max(errors, key=errors.get)
            print(f"| {name} | {len(errors)} | {errors[worst]:.1f} ({worst}) |", flush=True)
