import jax
import numpy as np
import pytest
from scipy import stats

from jaxrj import priors

EACH = pytest.mark.parametrize(
    ("prior", "law"),
    [
        (priors.Gamma(2.5, 4), stats.gamma(2.5, scale=1 / 4)),
        (priors.Gamma(0.3, 0.01), stats.gamma(0.3, scale=100)),
        (priors.Normal(-3, 2), stats.norm(-3, 2)),
        (priors.Beta(0.7, 3), stats.beta(0.7, 3)),
        (priors.Uniform(-1, 4), stats.uniform(-1, 5)),
        (priors.LogUniform(1e-6, 1e6), stats.loguniform(1e-6, 1e6)),
        (priors.PowerLaw(2, 40, -0.5), stats.truncpareto(0.5, 20, scale=2)),
    ],
)
P = np.array([0.001, 0.2, 0.5, 0.9, 0.999])


@EACH
def test_quantiles_and_support(prior, law):
    np.testing.assert_allclose(prior.quantile(P), law.ppf(P), rtol=1e-9)
    assert prior.support == pytest.approx(law.support())


@EACH
def test_the_unconstrained_density_holds_the_jacobian(prior, law):
    values = law.ppf(P)
    free = prior.unconstrain(values)
    np.testing.assert_allclose(prior.constrain(free), values, rtol=1e-9)
    slope = (prior.constrain(free + 1e-5) - prior.constrain(free - 1e-5)) / 2e-5
    wanted = law.logpdf(values) + np.log(slope)
    np.testing.assert_allclose(prior.free_logdensity(free), wanted, atol=1e-6)
    with jax.enable_x64(True):
        on_device = jax.jit(lambda prior, free: prior.free_logdensity(free))(prior, free)
    np.testing.assert_allclose(on_device, wanted, atol=1e-6)


@EACH
def test_draws_follow_the_law(prior, law):
    assert stats.kstest(prior.sample(np.random.default_rng(0), 4000), law.cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("kind", "arguments", "name"),
    [
        (priors.Gamma, (0, 1), "shape"),
        (priors.Gamma, (1, np.nan), "rate"),
        (priors.Normal, ("0", 1), "mean"),
        (priors.Normal, (0, -1), "sd"),
        (priors.Beta, (1, 0), "b"),
        (priors.Uniform, (2, 2), "high"),
        (priors.LogUniform, (0, 1), "low"),
        (priors.LogUniform, (1, np.inf), "high"),
    ],
)
def test_bad_parameters_are_named(kind, arguments, name):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        kind(*arguments)
