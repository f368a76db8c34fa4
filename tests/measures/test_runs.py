"""The smoother under the driver: growth of its arrays, tuning and tempering."""

import numpy as np
import pytest
from scipy import stats

import jaxrj
from jaxrj import components, kernels, marginals, priors
from jaxrj.measures.sampler import problem

pytestmark = pytest.mark.filterwarnings("ignore::jaxrj.ConvergenceWarning")

MODEL = jaxrj.DensityRegression(
    kernels.OrnsteinUhlenbeck(0.5), marginals.Dirichlet(1.5), components.Volatility(1.0, 0.3)
)


@pytest.mark.thorough
def test_a_full_array_grows_and_changes_no_draw(monkeypatch):
    def fit(capacity):
        monkeypatch.setattr(problem, "bucket", lambda *_: capacity)
        return jaxrj.sample(
            MODEL, [0.1, -2.0, 3.0, 0.2], [0.0, 1.0, 9.0, 20.0], chains=4, warmup=16, draws=64
        )

    grown, roomy = fit(32), fit(64)
    np.testing.assert_array_equal(grown.draws["k"], roomy.draws["k"])
    np.testing.assert_allclose(grown.draws["log_jumps"], roomy.draws["log_jumps"], atol=1e-8)
    assert np.isfinite(grown.draws["log_jumps"]).sum(axis=2).max() > 32


@pytest.mark.thorough
def test_tempered_chains_tie_two_observations_as_often_as_they_should():
    """At one x, they share an atom with prior odds of one to the mass."""
    y, variances = np.array([0.05, 3.0]), np.geomspace(1e-4, 1e3, 2000)
    weights = stats.invgauss(1 / 0.3, scale=0.3).pdf(variances) * variances
    densities = stats.norm.pdf(y[:, None], scale=variances**0.5)
    together, apart = np.average(densities.prod(axis=0), weights=weights), densities @ weights / weights.sum()
    odds = together / apart.prod() / 1.5
    fit = jaxrj.sample(MODEL, y, [0.0, 0.0], chains=16, warmup=64, draws=200, tempering=True)
    ties = (fit.draws["k"] == 1).mean(axis=1)
    assert abs(ties.mean() - odds / (1 + odds)) < 4 * stats.sem(ties)
    assert 1 / 2.5 - ties.mean() > 8 * stats.sem(ties)  # so the prior's own share would be caught
    assert not fit.mean(0.0, average=False).any()  # exactly, or calibration would rank rounding errors


@pytest.mark.thorough
def test_a_tight_prior_on_the_mass_leaves_the_decay_free():
    """Two points far apart say nothing of the decay, so it must cover its prior."""
    decay, mass = priors.LogUniform(0.5, 2), priors.Uniform(0.9999, 1.0001)
    model = jaxrj.DensityRegression(
        kernels.OrnsteinUhlenbeck(decay), marginals.Dirichlet(mass), MODEL.component
    )
    fit = jaxrj.sample(model, [0.5, -1.0], [0.0, 30.0])
    assert fit.converged
    assert np.log(fit.draws["decay"]).std(axis=1) == pytest.approx(np.log(4) / 12**0.5, rel=0.15)
