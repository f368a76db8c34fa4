"""Geweke's test: from an exact draw of the prior, redrawing y and sweeping in turn must keep the prior.

One program holds the sampler and, behind a switch in the data, each of its ratios broken on purpose.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrj
from experiments.density_joint import CAPACITY, Experiment, cases, redraw, sweep
from jaxrj import components, kernels, marginals, priors
from jaxrj.measures.sampler import allocations, atom_updates, parameters
from jaxrj.measures.sampler.smoother import Smoother
from jaxrj.priors.settings import settings

LIMIT = 4.0  # standard errors; about 70 comparisons are made, so a right sampler fails once in 200
FAULTS = ["birth", "jump", "anchors", "bandwidth", "sharpen", "slide", "kept", "evidence"]


@settings
class Faulty(marginals.NGG):
    fault: float = -1.0


def is_broken(target, fault):
    return getattr(target.marginal, "fault", -1) == FAULTS.index(fault)


@pytest.fixture(scope="module", autouse=True)
def faults():
    birth, jump, fresh = atom_updates.birth_odds, atom_updates.jump_odds, atom_updates._fresh
    bandwidth, slide, kept = parameters.bandwidth_move, parameters.slide, parameters.log_prior
    sharpen, evidence = parameters.sharpen, allocations._log_posterior

    def without(fault, target, result):
        """Drops the terms of the ratio that follow the candidate."""
        return result[0], *(jnp.where(is_broken(target, fault), 0.0, term) for term in result[1:])

    with pytest.MonkeyPatch.context() as patch:
        for module, name, broken in [
            (atom_updates, "birth_odds", lambda m, *a: birth(m, *a) + 0.3 * is_broken(m.target, "birth")),
            (atom_updates, "jump_odds", lambda m, *a: jump(m, *a) * (1 - is_broken(m.target, "jump"))),
            (atom_updates, "_fresh", lambda s, m, *a: without("anchors", m.target, fresh(s, m, *a))),
            (parameters, "bandwidth_move", lambda s, t, *a: without("bandwidth", t, bandwidth(s, t, *a))),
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


@pytest.fixture(scope="module")
def plane():
    """Every kind of parameter is learnt."""
    kernel, marginal = kernels.Gaussian(), Faulty(priors.Gamma(8, 16), priors.Beta(4, 24))
    x = np.random.default_rng(0).uniform(0, 1.2, (6, 2))
    return Experiment(jaxrj.DensityRegression(kernel, marginal, components.Linear()), x)


def test_the_prior_is_kept_in_the_plane(plane):
    errors = plane.errors(16)
    assert max(errors.values()) < LIMIT, errors


@pytest.mark.thorough
def test_the_prior_is_kept_with_the_likelihood_off(plane):
    errors = plane.errors(8, power=0.0)
    assert max(errors.values()) < LIMIT, errors


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.thorough
def test_a_broken_ratio_is_caught(plane, fault):
    errors = plane.errors(8, fault=float(FAULTS.index(fault)))
    assert max(errors.values()) > LIMIT, errors


@pytest.fixture(scope="module")
def series():
    """Atoms reach only some of the tiles, and masses are small enough for sums to cancel."""
    kernel, marginal = kernels.OrnsteinUhlenbeck(priors.Gamma(8, 8)), marginals.Dirichlet(priors.Gamma(6, 24))
    model = jaxrj.DensityRegression(kernel, marginal, components.Volatility(1.0, priors.Gamma(4, 8)))
    return Experiment(model, np.arange(64.0))


@pytest.mark.thorough
def test_the_prior_is_kept_in_a_series(series):
    errors = series.errors(24)
    assert max(errors.values()) < LIMIT, errors


@pytest.mark.thorough
def test_the_prior_is_kept_under_a_box():
    errors = Experiment(*cases()["Box-1-Dirichlet"]).errors(16)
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
